"""Finds where a JSON value ends without decoding it. Comments and trailing commas are allowed."""

import re
from enum import Enum, auto

STRING_CONTENT = r'(?:[^"\\\n]++|\\.)*+'
COMMENT = r"//[^\n]*+|/\*(?:[^*]++|\*(?!/))*+\*/"
SPACE = rf"(?:\s++|{COMMENT})*+"
# Checking what follows a string detects a missing quote early.
SCALAR = rf'"{STRING_CONTENT}"(?=\s*+(?:[,:\]}}/]|\Z))|[0-9.eE+-]++|true|false|null|NaN|Infinity'

_UNTIL_BRACKET = re.compile(rf"(?:\s++|{SCALAR}|{COMMENT}|[:,](?!{SPACE}[{{\[]))*+(?:([:,]){SPACE})?")
_INCOMPLETE_TOKEN = re.compile(rf'(?:"{STRING_CONTENT}\\?|/|/\*(?s:.*)|[A-Za-z]{{1,8}})?\Z')
_CLOSING_BRACKETS = {"{": "}", "[": "]"}


class ScanResult(Enum):
    BALANCED = auto()
    INVALID = auto()
    INCOMPLETE = auto()  # More text may complete the value.


def scan_container(text: str, start: int) -> tuple[ScanResult, int]:
    """Scan the object or array at `text[start]`. Return the result, and the index at which the scan stopped."""
    expected_brackets = [_CLOSING_BRACKETS[text[start]]]
    index = start + 1
    while expected_brackets:
        match = _UNTIL_BRACKET.match(text, index)
        assert match
        follows_array_start, index = text[index - 1] == "[", match.end()
        character = text[index : index + 1]
        if character == expected_brackets[-1]:
            expected_brackets.pop()
        elif character in _CLOSING_BRACKETS:
            if not (follows_array_start or match[1] == (":" if expected_brackets[-1] == "}" else ",")):
                return ScanResult.INVALID, index
            expected_brackets.append(_CLOSING_BRACKETS[character])
        elif _INCOMPLETE_TOKEN.match(text, index):
            return ScanResult.INCOMPLETE, len(text)
        else:
            return ScanResult.INVALID, index
        index += 1
    return ScanResult.BALANCED, index
