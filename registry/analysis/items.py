"""Accessors for untrusted JSON, such as capabilities and server.json. A value of the wrong type is treated as empty."""

import json
from typing import Any

import orjson


def get_objects(container: Any, key: str) -> list[dict]:
    """Return the objects in the array `container[key]`."""
    value = container.get(key) if isinstance(container, dict) else None
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def get_object(container: Any, key: str) -> dict:
    value = container.get(key) if isinstance(container, dict) else None
    return value if isinstance(value, dict) else {}


def get_string(container: Any, key: str) -> str:
    value = container.get(key) if isinstance(container, dict) else None
    return value if isinstance(value, str) else ""


def is_stub_tool(tool: dict) -> bool:
    """Return True if `tool` has no `inputSchema`, as in imports that give only a name or a description."""
    return not isinstance(tool.get("inputSchema"), dict)


def has_stub_tools(capabilities: Any) -> bool:
    """Return True if any tool is a stub, in which case the token cost is unknown."""
    return any(map(is_stub_tool, get_objects(capabilities, "tools")))


def encode_canonical_json(value: Any) -> bytes:
    """Return compact UTF-8 with sorted keys, so that equal values give equal bytes."""
    try:
        # Copied, because orjson's result keeps a buffer of kilobytes, and callers hold one for each item of a list.
        return bytes(memoryview(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)))
    except orjson.JSONEncodeError:  # Valid JSON that orjson rejects: lone surrogates, huge integers, deep nesting.
        return json.dumps(value, separators=(",", ":"), sort_keys=True).encode()
