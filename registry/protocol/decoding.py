"""Lenient JSON decoding into values that every database and encoder accepts."""

import json
import math
import re
from typing import Any

import orjson

from registry.protocol.messages import MessageCode
from registry.protocol.result import ErrorCode, RequestError

MAX_DEPTH = 64
# Greater than MAX_DEPTH, so that `is_nested_too_deeply` still detects a value truncated at this depth.
MAX_PARSED_DEPTH = 2 * MAX_DEPTH
MAX_PARSED_BYTES = 100 * 2**20
STRING_OR_BRACKET = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{}]', re.DOTALL)


def decode_json(payload: bytes) -> tuple[Any, bool]:
    """Return `(value, is_repaired)`. Raise ValueError if `payload` cannot be repaired."""
    if len(payload) > 2**19 and estimate_parsed_size(payload) > MAX_PARSED_BYTES:
        raise RequestError(ErrorCode.TOO_LARGE, MessageCode.TOO_MANY_VALUES())
    try:
        return orjson.loads(payload), False
    except orjson.JSONDecodeError:
        # Byte order mark, invalid UTF-8, control characters, NaN, lone surrogate, integer overflow or deep nesting.
        text = payload.decode("utf-8-sig", "replace")
    try:
        return orjson.loads(_normalize_json(text)), True
    except (RecursionError, orjson.JSONDecodeError):
        return orjson.loads(_normalize_json(_truncate_nesting(text))), True


def estimate_parsed_size(payload: bytes) -> int:
    """Estimate the bytes of memory that parsing `payload` allocates: `[{},{},…]` grows thirtyfold."""
    return 200 * (payload.count(b"{") + payload.count(b"[")) + 80 * payload.count(b",")


def _normalize_json(text: str) -> bytes:
    value = json.loads(text, strict=False, parse_constant=_parse_float, parse_float=_parse_float, parse_int=_parse_int)
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def _parse_float(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


def _parse_int(text: str) -> int | float | None:
    return int(text) if len(text) < 21 else _parse_float(text)


def _truncate_nesting(text: str) -> str:
    """Replace the values nested deeper than `MAX_PARSED_DEPTH` with null."""
    parts, depth, start = [], 0, 0
    for token in STRING_OR_BRACKET.finditer(text):
        first_character = text[token.start()]
        if first_character in "[{":
            depth += 1
            if depth == MAX_PARSED_DEPTH:
                parts += [text[start : token.start()], "null"]
        elif first_character in "]}":
            if depth == MAX_PARSED_DEPTH:
                start = token.end()
            depth -= 1
    if depth:
        raise ValueError(f"Unbalanced brackets: the JSON text ends at depth {depth}")
    return "".join([*parts, text[start:]])


def is_nested_too_deeply(value: Any, max_depth: int = MAX_DEPTH) -> bool:
    level = [value]
    for _ in range(max_depth):
        containers = (item for item in level if isinstance(item, dict | list))
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
        if not level:
            return False
    return True
