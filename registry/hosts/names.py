"""Short names that every host accepts, derived from a server's name."""

import base64
import hashlib
import re
from collections.abc import Container

GATEWAY_KEY = "plaza"
# Some hosts truncate the combined server and tool name at 60 characters.
_MAX_KEY_LENGTH = 24
_STOP_WORDS = {"mcp", "server", "mcpserver", "remote", "api"}
_RESERVED_KEYS = {GATEWAY_KEY, "workspace"}  # Claude Code ignores a server named "workspace".


def compute_fingerprint(text: str, length: int) -> str:
    digest = hashlib.sha256(text.encode(errors="replace")).digest()
    return base64.b32encode(digest).decode()[:length].lower()


def _split_words(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", text.lower())


def _join_slug(words: list[str]) -> str:
    return "-".join(words)[:_MAX_KEY_LENGTH].rstrip("-")


def derive_entry_key(name: str, used_keys: Container[str] = ()) -> str:
    """Map `io.github.acme/weather-mcp` to `weather`, or `acme-weather` if that is in use. Store the result."""
    namespace, _, short_name = name.rpartition("/")
    labels = namespace.split(".")
    owner = _split_words(labels[-1] if labels[:2] == ["io", "github"] or len(labels) < 2 else labels[1])
    words = [word for word in _split_words(short_name) if word not in _STOP_WORDS]
    slug = _join_slug(words or owner) or "server"
    candidates = [slug, _join_slug(owner + words), f"{slug[:17].rstrip('-')}-{compute_fingerprint(name, 6)}"]
    available = (key for key in candidates if key and key not in used_keys and key not in _RESERVED_KEYS)
    return next(available, f"server-{compute_fingerprint(name, 16)}")


def derive_variable_prefix(name: str) -> str:
    """The fingerprint prevents another server with the same key from reading these environment variables."""
    return f"MCP_{derive_entry_key(name)}_{compute_fingerprint(name, 10)}_".replace("-", "_").upper()
