"""Validates each tool, prompt and resource separately, so that one invalid item does not discard the list."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from registry.protocol.decoding import MAX_DEPTH, is_nested_too_deeply
from registry.protocol.http.session import HEADER_NAME
from registry.protocol.json_types import Json
from registry.protocol.messages import MessageCode, gettext_noop
from registry.protocol.spool import IDENTIFIER_BY_LIST
from registry.protocol.transcript import ProbeTranscript

ITEM_NOUNS = {
    "tools": gettext_noop("tool"),
    "prompts": gettext_noop("prompt"),
    "resources": gettext_noop("resource"),
    "resourceTemplates": gettext_noop("resource template"),
}
FIELD_TYPES = {
    **dict.fromkeys(("name", "title", "description", "mimeType"), str),
    **dict.fromkeys(("inputSchema", "outputSchema", "annotations", "_meta"), dict),
    **dict.fromkeys(("arguments", "icons"), list),
}


class ItemValidator:
    """Validates and deduplicates the items of one list across its pages."""

    def __init__(self, key: str, transcript: ProbeTranscript, checks_header_annotations: bool) -> None:
        self.noun, self.identifier = ITEM_NOUNS[key], IDENTIFIER_BY_LIST[key]
        self.transcript = transcript
        self.checks_header_annotations = checks_header_annotations
        self.name_hashes: set[int] = set()  # A name can be as large as a page.

    def serialize_page(self, page: list[Any]) -> bytes:
        return b"[%s]" % b",".join(filter(None, map(self._serialize_item, page)))

    def has_new_item(self, page: list[Any]) -> bool:
        return any(name and hash(name) not in self.name_hashes for name in map(self._get_name, page))

    def _get_name(self, item: Any) -> str:
        name = item.get(self.identifier) if isinstance(item, dict) else None
        return name if isinstance(name, str) else ""

    def _serialize_item(self, item: Any) -> bytes | None:
        if not (name := self._get_name(item)):
            self.transcript.add_warning(MessageCode.ITEM_UNNAMED(item_type=self.noun, field=self.identifier))
            return None
        if hash(name) in self.name_hashes:
            self._warn_about_item(name, MessageCode.ITEM_DUPLICATE)
            return None
        self.name_hashes.add(hash(name))
        for field in [field for field, value in item.items() if not isinstance(value, FIELD_TYPES.get(field, object))]:
            if item.pop(field) is not None:
                self._warn_about_item(name, MessageCode.ITEM_WRONG_TYPE, field=field)
        serialized = self._serialize_within_depth(item, name)
        if self.noun == "tool":
            schema = item.get("inputSchema", {})
            if schema.get("type") != "object":
                self._warn_about_item(name, MessageCode.ITEM_NO_SCHEMA)
            needs_check = self.checks_header_annotations and b"x-mcp-header" in serialized
            if needs_check and not has_valid_header_annotations(schema):
                self._warn_about_item(name, MessageCode.ITEM_INVALID_HEADER)
                return None
        redactor = self.transcript.redactor
        return orjson.dumps(redactor.redact_value(item)) if redactor.has_secrets else serialized

    def _serialize_within_depth(self, item: Json, name: str) -> bytes:
        with suppress(orjson.JSONEncodeError):
            serialized = orjson.dumps(item)
            if serialized.count(b"{") + serialized.count(b"[") < MAX_DEPTH:  # The usual case needs no traversal.
                return serialized
        for field in [field for field, value in item.items() if is_nested_too_deeply(value)]:
            del item[field]
            self._warn_about_item(name, MessageCode.ITEM_TOO_DEEP, limit=MAX_DEPTH)
        return orjson.dumps(item)

    def _warn_about_item(self, name: str, code: MessageCode, **params: object) -> None:
        self.transcript.add_warning(code(item_type=self.noun, name=self.transcript.sanitize_text(name, 80), **params))


def has_valid_header_annotations(schema: Json) -> bool:
    """Each `x-mcp-header` must name a distinct header, on a primitive property reached only through `properties`."""
    names = set()
    for property_schema, is_reachable in _iter_header_annotations(schema, is_reachable=True):
        name = property_schema["x-mcp-header"]
        is_valid_name = isinstance(name, str) and HEADER_NAME.fullmatch(name) and name.lower() not in names
        if not (is_reachable and is_valid_name and property_schema.get("type") in ("string", "integer", "boolean")):
            return False
        names.add(name.lower())
    return True


def _iter_header_annotations(schema: Any, is_reachable: bool) -> Iterator[tuple[Json, bool]]:
    if isinstance(schema, list):
        for subschema in schema:
            yield from _iter_header_annotations(subschema, is_reachable=False)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            if keyword == "x-mcp-header":
                yield schema, is_reachable
            elif keyword == "properties" and isinstance(value, dict):
                for subschema in value.values():
                    yield from _iter_header_annotations(subschema, is_reachable)
            elif keyword not in ("const", "default", "enum", "examples"):
                yield from _iter_header_annotations(value, is_reachable=False)
