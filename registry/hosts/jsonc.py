"""Parses JSON with comments and trailing commas, and locates the members of an object."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# An unclosed string or comment runs to the end of its line or the text, so that no position is scanned twice.
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z))")
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*+,|(,)(?=\s*+[\]}}])")
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


class Member(NamedTuple):
    """The offsets of one `"key": value` member. `end` is just past the value, and `comma` is the comma after it."""

    key: str
    start: int
    value_start: int
    end: int
    comma: int | None


def parse_jsonc(text: str) -> Any:
    """Raise `json.JSONDecodeError`, whose `lineno` is a line of `text`."""
    try:
        try:
            return json.loads(text)
        except json.JSONDecodeError:
            return json.loads(mask_trailing_commas(mask_comments(text)))
    except RecursionError:
        raise json.JSONDecodeError("Nested too deeply", text, 0) from None


def strip_code_fence(text: str) -> str:
    return re.sub(r"\A\s*```\w*|```\s*\Z", "", text)


def mask_comments(text: str) -> str:
    """Replace comments and the byte order mark with spaces, preserving all offsets."""

    def mask_comment(match: re.Match[str]) -> str:
        comment = match[1]
        if comment is None:
            return match[0]
        if comment.startswith("/*") and not comment[2:].endswith("*/"):
            raise json.JSONDecodeError("Unterminated comment", text, match.start())
        return re.sub(r"[^\r\n]", " ", comment)

    return _COMMENT.sub(mask_comment, " " + text[1:] if text.startswith("\ufeff") else text)


def find_comments(text: str) -> Iterator[str]:
    return (match[1] for match in _COMMENT.finditer(text) if match[1])


def mask_trailing_commas(text: str) -> str:
    """Replace trailing commas with spaces. `text` must have no comments."""
    return _TRAILING_COMMA.sub(lambda match: " " if match[1] else match[0], text)


def skip_whitespace(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position


def iter_members(text: str, strict_text: str, brace_offset: int) -> Iterator[Member]:
    """`text` is a valid document with masked comments. In `strict_text`, trailing commas are masked too."""
    start = skip_whitespace(text, brace_offset + 1)
    while text[start] != "}":
        key, key_end = _DECODER.raw_decode(strict_text, start)
        value_start = skip_whitespace(text, skip_whitespace(text, key_end) + 1)
        _, end = _DECODER.raw_decode(strict_text, value_start)
        next_position = skip_whitespace(text, end)
        comma = next_position if text[next_position] == "," else None
        yield Member(key, start, value_start, end, comma)
        start = next_position if comma is None else skip_whitespace(text, comma + 1)
