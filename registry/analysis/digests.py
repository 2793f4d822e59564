"""Normalization and digests of tool definitions, and tool name collisions between servers."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from registry.analysis.items import encode_canonical_json, get_objects, get_string

# JSON Schema keywords, grouped by the type of their value.
_VALUE_SETS = {"required", "enum", "type"}
_SUBSCHEMA_SETS = {"anyOf", "oneOf", "allOf"}
_SUBSCHEMA_MAPS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_SUBSCHEMAS = {"items", "prefixItems", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else"}
MAX_DEPTH = 32  # Deeper subschemas are not normalized, so reordering them is a change.


def normalize_schema(schema: Any, depth: int = 0) -> Any:
    """Sort the arrays that represent sets. Literal values such as `default` keep their order."""
    if depth > MAX_DEPTH:
        return schema
    if isinstance(schema, list):
        return [normalize_schema(subschema, depth + 1) for subschema in schema]
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    for key, value in schema.items():
        if key in _VALUE_SETS and isinstance(value, list):
            result[key] = sorted(value, key=encode_canonical_json)
        elif key in _SUBSCHEMA_SETS and isinstance(value, list):
            result[key] = sorted(normalize_schema(value, depth), key=encode_canonical_json)
        elif key in _SUBSCHEMA_MAPS and isinstance(value, dict):
            result[key] = {name: normalize_schema(subschema, depth + 1) for name, subschema in value.items()}
        elif key in _SUBSCHEMAS:
            result[key] = normalize_schema(value, depth + 1)
    return result


def normalize_item(item: dict) -> dict:
    """Sort the sets in a tool, prompt or resource, and drop the null fields that some SDKs send for absent ones."""
    result = {key: value for key, value in item.items() if value is not None}
    for key in result.keys() & {"inputSchema", "outputSchema"}:
        result[key] = normalize_schema(result[key])
    if isinstance(result.get("arguments"), list):
        result["arguments"] = sorted(result["arguments"], key=encode_canonical_json)
    return result


def compute_tool_digest(tool: dict) -> str:
    """The digest changes if and only if `diff_capabilities` reports a difference for `tool`."""
    return hashlib.sha256(encode_canonical_json(normalize_item(tool))).hexdigest()


def find_tool_name_collisions(capabilities_by_server: Mapping[str, dict]) -> dict[str, list[str]]:
    """Map each tool name that occurs in more than one server to those servers."""
    servers_by_tool = defaultdict(set)
    for server, capabilities in capabilities_by_server.items():
        for tool in get_objects(capabilities, "tools"):
            servers_by_tool[get_string(tool, "name")].add(server)
    return {name: sorted(servers) for name, servers in sorted(servers_by_tool.items()) if name and len(servers) > 1}
