"""The names under which tools and prompts are exposed. A name does not depend on the rest of the profile."""

import re

from registry.hosts.names import compute_fingerprint

# Models accept 64 characters, and hosts add a prefix of up to 12, such as `mcp__plaza__`.
MAX_NAME_LENGTH = 52
_FINGERPRINT_LENGTH = 8
_MIN_KEY_LENGTH = 8
_INVALID_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")


def build_exposed_name(key: str, name: str) -> str:
    """Return `weather__forecast`, or `weather_b4kq7mzd__get_forecast` if `name` had to be altered.

    Keys contain no underscore, so a plain name cannot collide with another server's fingerprinted name.
    """
    prefix = key if key[0].isalpha() else f"_{key}"
    plain_name = f"{prefix}__{name}"
    if len(plain_name) <= MAX_NAME_LENGTH and not _INVALID_CHARACTER.search(name):
        return plain_name
    available_length = MAX_NAME_LENGTH - _FINGERPRINT_LENGTH - len("___")
    suffix = _INVALID_CHARACTER.sub("_", name)[: available_length - len(prefix[:_MIN_KEY_LENGTH])]
    fingerprint = compute_fingerprint(f"{key} {name}", _FINGERPRINT_LENGTH)
    return f"{prefix[: available_length - len(suffix)]}_{fingerprint}__{suffix}"


def matches_key_prefix(key: str, exposed_name: str) -> bool:
    return key.startswith(exposed_name.removeprefix("_").partition("_")[0] or "_")
