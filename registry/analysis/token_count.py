"""Estimates the size of tool definitions in o200k tokens, without a tokenizer vocabulary.

A tokenizer splits text where the character class changes, so a weighted count of classes approximates its result.
`python -m benchmarks.token_cost` fits the weights.
"""

import string

from registry.analysis.items import encode_canonical_json, get_objects, has_stub_tools

_BYTE_CLASSES = {
    b"a": string.ascii_lowercase.encode(),
    b"A": string.ascii_uppercase.encode(),
    b"0": string.digits.encode(),
    b" ": b" ",
    b"\\": b"\\",
    b"_": b"_",
    # Other characters are classified by their first UTF-8 byte.
    b"g": bytes(range(0xC0, 0xE1)),  # accented Latin, Greek, Cyrillic, Arabic, Indic scripts and Thai
    b"c": bytes(range(0xE1, 0xF0)),  # Chinese, Japanese, Korean and symbols
    b"e": bytes(range(0xF0, 0x100)),  # emoji
    b"-": bytes(range(0x80, 0xC0)),  # continuation bytes
}
_BYTE_CLASS_TABLE = b"".join(
    next((kind for kind, members in _BYTE_CLASSES.items() if byte in members), b".") for byte in range(256)
)

# Tokens per occurrence of each sequence of classes; "." is punctuation.
WEIGHTS = {
    b"a": 0.052,
    b"A": 0.431,
    b"0": 0.764,
    b" ": 0.695,
    b".": 0.324,
    b"_": 0.805,
    b"\\": 1.048,
    b"c": 0.706,
    b"a.": 0.811,
    b"  ": -1.078,
    b".0": 0.71,
    b"g": 0.17,
    b"e": 1.7,
}


def classify_bytes(tool: dict) -> bytes:
    return encode_canonical_json(tool).translate(_BYTE_CLASS_TABLE)


def estimate_tool_tokens(tool: dict) -> int:
    count = classify_bytes(tool).count
    return round(sum([weight * count(sequence) for sequence, weight in WEIGHTS.items()]))


def sum_tool_tokens(capabilities: dict) -> int:
    """Hosts send all tools with every request. Prompts and resources are excluded, because they load on demand."""
    return sum(map(estimate_tool_tokens, get_objects(capabilities, "tools")))


def estimate_token_cost(capabilities: dict) -> int | None:
    """Return `sum_tool_tokens(capabilities)`, or None if any tool has no input schema."""
    return None if has_stub_tools(capabilities) else sum_tool_tokens(capabilities)
