"""Selects the forward proxy for a URL, from HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY in either case."""

import os
import re
import sys
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_network
from urllib.parse import unquote_to_bytes, urlsplit

from registry.protocol.http.ip_allowlist import parse_address

DEFAULT_PORTS = {"http": 80, "https": 443}


class InvalidProxyError(ValueError):
    """The message names the variable and omits its value, which may contain a password."""

    def __init__(self, variable: str) -> None:
        super().__init__(f"{variable} must be an http:// or https:// URL")
        self.variable = variable


@dataclass(frozen=True)
class Proxy:
    scheme: str
    host: str
    port: int
    authorization: str = field(default="", repr=False)

    @property
    def url(self) -> str:
        """The URL without credentials."""
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    @property
    def headers(self) -> dict[str, str]:
        return {"Proxy-Authorization": self.authorization} if self.authorization else {}

    def can_reach(self, host: str) -> bool:
        """A proxy on another machine would connect to its own loopback interface instead of ours."""
        return not is_loopback_host(host) or is_loopback_host(self.host)


def select_proxy(url: str) -> Proxy | None:
    """Return the proxy for an HTTP or HTTPS `url`, or None for a direct connection. Raises `InvalidProxyError`."""
    scheme = url.partition(":")[0].lower()
    variable, value = _read_variable(f"{scheme}_proxy", "all_proxy")
    if not value and sys.platform in ("darwin", "win32"):
        value = _read_system_proxy(scheme, url)
    if not value:
        return None
    target = urlsplit(url)
    host, port = (target.hostname or "").rstrip("."), target.port or DEFAULT_PORTS.get(scheme)
    if any(_matches_exclusion(entry, host, port) for entry in re.findall(r"[^\s,;]+", _read_variable("no_proxy")[1])):
        return None
    if proxy := _parse_proxy(value):
        return proxy if proxy.can_reach(host) else None
    if is_loopback_host(host) or not variable:
        return None
    raise InvalidProxyError(variable)


def is_loopback_host(host: str) -> bool:
    with suppress(ValueError):
        return parse_address(host).is_loopback
    return host == "localhost" or host.endswith(".localhost")


def _read_variable(*names: str) -> tuple[str, str]:
    """Return the name and value of the first variable that is set. Lower case takes precedence, as in curl."""
    for name in names:
        for spelling in (name, name.upper()):
            if value := os.environ.get(spelling, "").strip():
                return spelling, value
    return "", ""


def _read_system_proxy(scheme: str, url: str) -> str:
    from urllib.request import getproxies, proxy_bypass

    value = getproxies().get(scheme, "")
    return value if value and not proxy_bypass(urlsplit(url).hostname or "") else ""


@lru_cache(maxsize=8)
def _parse_proxy(value: str) -> Proxy | None:
    scheme, _, authority = value.partition("://") if "://" in value else ("http", "", value)
    # Split first, because passwords often contain an unescaped `#`, `/` or `@`.
    credentials, _, authority = authority.rpartition("@")
    username, _, password = credentials.partition(":")
    authorization = credentials and f"Basic {b64encode(unquote_to_bytes(f'{username}:{password}')).decode()}"
    with suppress(ValueError):
        parts = urlsplit(f"{scheme}://{authority}")
        if parts.scheme in DEFAULT_PORTS and parts.hostname and re.fullmatch(r"[\w.:-]+", parts.hostname):
            return Proxy(parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme], authorization)
    return None


def _matches_exclusion(entry: str, host: str, port: int | None) -> bool:
    """A NO_PROXY `entry` is `*`, a CIDR range, an IP address, or a domain with its subdomains; a port is optional."""
    with suppress(ValueError):
        return parse_address(host) in ip_network(entry, strict=False)
    with suppress(ValueError):
        parts = urlsplit(entry if "://" in entry else f"//{entry}")
        domain = (parts.hostname or "").lstrip("*").strip(".")
        return parts.port in (None, port) and (parts.hostname == "*" or f".{host}".endswith(f".{domain}"))
    return False
