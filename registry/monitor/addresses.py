"""Endpoint addresses and their hostnames."""

from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from registry.protocol.http.ip_allowlist import is_public_address, parse_address
from registry.text import to_single_line

LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".home.arpa")
MAX_ADDRESS_BYTES = 2000  # Close to PostgreSQL's limit for an index entry.


def normalize_address(address: str) -> str:
    encoded = to_single_line(address).encode()
    return encoded.decode() if len(encoded) <= MAX_ADDRESS_BYTES else encoded[:200].decode(errors="ignore") + "…"


def build_package_address(registry_type: str, identifier: str) -> str:
    return normalize_address(f"{registry_type.lower()}:{identifier}")


def get_hostname(url: str) -> str:
    """Return the hostname that rate limits apply to, or "" if `url` has none."""
    try:
        return (urlsplit(url).hostname or "").rstrip(".")[:255]
    except ValueError:
        return ""


def get_origin(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("The URL must start with http:// or https:// and have a hostname.")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"{parts.scheme}://{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


@lru_cache(maxsize=4096)
def is_dns_name(host: str) -> bool:
    with suppress(ValueError):
        return not parse_address(host)
    return True


@lru_cache(maxsize=4096)
def is_public_host(host: str) -> bool:
    """Return True for a public IP address, or for a qualified name without a local suffix. It does no DNS lookup."""
    with suppress(ValueError):
        return is_public_address(parse_address(host))
    return "." in host and not host.endswith(LOCAL_SUFFIXES)
