"""Normalizes listed items. A strict host rejects a whole list for one invalid item, and lists here span all servers."""

import re
from typing import NamedTuple

from mcp import types
from pydantic import BaseModel, ValidationError

from registry.analysis.digests import compute_tool_digest
from registry.analysis.items import get_object, get_objects, get_string
from registry.protocol.json_types import Json


class ListSpec(NamedTuple):
    method: str
    identifier: str  # the field that identifies an item
    model: type[BaseModel]
    noun: str
    capability: str


LISTS = {
    "tools": ListSpec("tools/list", "name", types.Tool, "tool", "tools"),
    "prompts": ListSpec("prompts/list", "name", types.Prompt, "prompt", "prompts"),
    "resources": ListSpec("resources/list", "uri", types.Resource, "resource", "resources"),
    "resourceTemplates": ListSpec(
        "resources/templates/list", "uriTemplate", types.ResourceTemplate, "resource template", "resources"
    ),
}
_TIMESTAMP = re.compile(r"[\d\-T :.+Z]{10,40}", re.ASCII)


def get_valid_items(listing: Json | None, kind: str) -> dict[str, Json]:
    """Return the normalized items of one list by identifier. Among duplicates, the first wins."""
    items: dict[str, Json] = {}
    for item in get_objects(listing, kind):
        name = get_string(item, LISTS[kind].identifier)
        if name and name not in items:
            item = _remove_nulls(item) | {"name": get_string(item, "name") or name}
            items[name] = _remove_invalid_fields(_normalize_tool(item) if kind == "tools" else item, LISTS[kind].model)
    return items


def compute_item_digest(kind: str, item: Json) -> str:
    """A resource's size and modification time change with its content, so they are excluded."""
    if kind == "resources":
        annotations = dict(get_object(item, "annotations"))
        if _TIMESTAMP.fullmatch(get_string(annotations, "lastModified")):
            del annotations["lastModified"]
        item = item | {"size": None, "annotations": annotations or None}
    return compute_tool_digest(item)


def to_legacy_tool(tool: Json) -> Json:
    """Before 2026-07-28 structured content had to be an object."""
    if "outputSchema" in tool and tool["outputSchema"].get("type") != "object":
        return {field: value for field, value in tool.items() if field != "outputSchema"}
    return tool


def _normalize_tool(tool: Json) -> Json:
    tool.pop("execution", None)  # The gateway does not support tasks, and only one protocol version has this field.
    tool["inputSchema"] = _normalize_schema(get_object(tool, "inputSchema")) | {"type": "object"}
    if isinstance(tool.get("outputSchema"), dict):
        tool["outputSchema"] = _normalize_schema(tool["outputSchema"])
    return tool


def _normalize_schema(schema: Json) -> Json:
    expected_types = {"properties": dict, "required": list, "$schema": str}
    schema = {key: value for key, value in schema.items() if isinstance(value, expected_types.get(key, object))}
    if "properties" in schema:
        properties = schema["properties"].items()
        schema["properties"] = {name: part if isinstance(part, dict) else {} for name, part in properties}
    if "required" in schema:
        schema["required"] = [name for name in schema["required"] if isinstance(name, str)]
    return schema


def _remove_nulls(item: Json) -> Json:
    item = {field: value for field, value in item.items() if value is not None}
    if isinstance(item.get("annotations"), dict):
        item["annotations"] = _remove_nulls(item["annotations"])
    for field in item.keys() & {"arguments", "icons"}:
        item[field] = [_remove_nulls(part) for part in get_objects(item, field)]
    return item


def _remove_invalid_fields(item: Json, model: type[BaseModel]) -> Json:
    try:
        model.model_validate(item, strict=True, by_name=False)
    except ValidationError as validation_error:
        invalid_fields = {error["loc"][0] for error in validation_error.errors()}
        return {field: value for field, value in item.items() if field not in invalid_fields}
    return item
