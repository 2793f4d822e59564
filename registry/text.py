"""Filters for control and invisible characters in untrusted text."""

import re

# Controls except tab and line feed, Unicode line separators, bidirectional overrides, surrogates, noncharacters.
_CONTROL_RANGES = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff"
_CONTROL_CHARACTER = re.compile(f"[{_CONTROL_RANGES}]")
_LINE_BREAKING_RUN = re.compile(f"[\t\n{_CONTROL_RANGES}]+")
# These can hide or reorder text on a page. Joiners and variation selectors are excluded: scripts and emoji need them.
_HIDING_CHARACTER = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]"
)
# Controls, separators, surrogates, and Unicode's default-ignorable code points except the emoji selectors.
INVISIBLE_CHARACTER = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u2028-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0d\ufeff\uffa0\ufff0-\ufffb"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_JOINERS = "\u200c\u200d"


def has_control_characters(text: str) -> bool:
    """Tabs and line feeds are allowed."""
    return bool(_CONTROL_CHARACTER.search(text))


def replace_control_characters(text: str, replacement: str) -> str:
    """Tabs and line feeds are kept. The result is valid in XML."""
    return _CONTROL_CHARACTER.sub(replacement, text)


def is_single_line(text: str) -> bool:
    """Return True if `text` has no control character, tab or line feed."""
    return not _LINE_BREAKING_RUN.search(text)


def to_single_line(text: str) -> str:
    """Replace each run of control characters, tabs and line feeds with a space, for a database column or a terminal."""
    return _LINE_BREAKING_RUN.sub(" ", text).strip()


def replace_unprintable(text: str, replacement: str = "", allowed: str = "") -> str:
    """Replace each character that `str.isprintable` rejects, unless it is in `allowed`."""
    return "".join(char if char.isprintable() or char in allowed else replacement for char in text)


def mask_hiding_characters(text: str) -> str:
    """Replace with U+FFFD the characters that could make a page show other text than a model reads."""
    return _HIDING_CHARACTER.sub("\ufffd", text)


def escape_invisible(text: str) -> str:
    """Write each invisible character as `<U+XXXX>`, for text that a user reviews."""
    return INVISIBLE_CHARACTER.sub(lambda match: f"<U+{ord(match[0]):04X}>", text)


def escape_for_terminal(value: object) -> str:
    """Return `str(value)` on one line, with unprintable characters written as backslash escapes."""
    text = str(value)
    return text if text.isprintable() else "".join(map(_escape_character, text))


def _escape_character(char: str) -> str:
    if char.isprintable() or char in _JOINERS:
        return char
    return " " if char.isspace() else char.encode("unicode_escape").decode()
