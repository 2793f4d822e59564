"""A secret with an unknown value is represented in a string by its variable name between two NULs.

A marker cannot be forged, because no argument, variable or header may contain a NUL.
"""

import re
from collections.abc import Callable

_SECRET_MARKER = re.compile("\0([A-Z0-9_]+)\0")


def create_secret_marker(variable: str) -> str:
    return f"\0{variable}\0"


def find_secret_variables(text: str) -> list[str]:
    return _SECRET_MARKER.findall(text)


def replace_secret_markers(text: str, replacement: Callable[[str], str]) -> str:
    return _SECRET_MARKER.sub(lambda match: replacement(match[1]), text) if "\0" in text else text


def match_secret_marker(text: str, prefix: str = "") -> str:
    """Return the variable name if `text` consists of `prefix` and one marker, and otherwise ""."""
    match = _SECRET_MARKER.fullmatch(text, len(prefix)) if text.startswith(prefix) else None
    return match[1] if match else ""
