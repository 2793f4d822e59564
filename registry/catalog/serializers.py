"""Parses and serializes records. A record is a server.json with registry metadata: `{"server": …, "_meta": …}`."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson

from registry.catalog import json_stream, readmes, server_json
from registry.catalog.categories import Category
from registry.catalog.models import LIST_NAMES, Lifecycle, Origin, Release, Server
from registry.catalog.server_json import InvalidRecordError, coerce_value
from registry.protocol.decoding import MAX_DEPTH, is_nested_too_deeply
from registry.protocol.json_types import Json
from registry.text import to_single_line

OFFICIAL_META_KEY = "io.modelcontextprotocol.registry/official"
OBSERVED_META_KEY = "local.plaza/observed"
CATALOG_META_KEY = "local.plaza/catalog"

META_SCHEMA: Json = {
    OFFICIAL_META_KEY: dict.fromkeys(("status", "statusMessage", "statusChangedAt", "publishedAt", "updatedAt"), str),
    OBSERVED_META_KEY: {
        **dict.fromkeys(("observedAt", "source", "instructions"), str),
        **dict.fromkeys(LIST_NAMES, [dict]),  # noqa: RUF024 - Never mutated.
    },
    CATALOG_META_KEY: {
        **dict.fromkeys(("category", "readme", "title", "description"), str),
        **dict.fromkeys(("hidden", "starter", "withheld"), bool),
        "tags": [str],
    },
}
MAX_TAGS = 20
MAX_TAG_LENGTH = 40
TOOL_DEPTH = 5  # The nesting level of a tool in a record. A probe accepts `MAX_DEPTH` levels in each of its fields.
UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Record:
    document: Json
    status: str
    status_message: str
    published_at: datetime | None
    updated_at: datetime | None
    status_changed_at: datetime | None
    capabilities: Json | None
    observed_at: datetime | None
    observed_by: str
    catalog_metadata: Json
    readme: readmes.RenderedReadme | None
    size_bytes: int
    warnings: list[str]  # Describe the values that were dropped or changed.

    @property
    def name(self) -> str:
        return self.document["name"]

    @property
    def version(self) -> str:
        return self.document["version"]


def parse_record(raw: Any) -> Record:
    """Parse a bare or wrapped server.json of any schema version. Raises `InvalidRecordError`."""
    if not isinstance(raw, dict):
        raise InvalidRecordError("The record is not a JSON object.")
    if is_nested_too_deeply(raw, MAX_DEPTH + TOOL_DEPTH):
        raise InvalidRecordError(f"The record is nested more than {MAX_DEPTH} levels deep.")
    raw, size_bytes = _make_storable(raw)
    if size_bytes > json_stream.MAX_RECORD_BYTES:
        raise InvalidRecordError(json_stream.describe_size_limit())
    is_wrapped = isinstance(raw.get("server"), dict)
    raw_document = raw["server"] if is_wrapped else raw
    document = server_json.parse_document(raw_document)
    # Until 2025-09-29, the registry's metadata was inside the document.
    meta = {key: document["_meta"].pop(key) for key in META_SCHEMA if key in document.get("_meta", ())}
    if meta and not document["_meta"]:
        del document["_meta"]
    outer_meta = coerce_value(raw.get("_meta") or {}, dict, "_meta") if is_wrapped else {}
    meta = coerce_value(meta | outer_meta, META_SCHEMA, "_meta")
    official, observed, catalog_meta = (meta.get(key, {}) for key in META_SCHEMA)

    status = str(official.get("status") or raw_document.get("status") or Lifecycle.ACTIVE).lower()
    if status not in Lifecycle.values:
        raise InvalidRecordError(f"Field status must be one of: {', '.join(Lifecycle.values)}.")
    if len(catalog_meta.get("readme", "")) > readmes.MAX_LENGTH:
        raise InvalidRecordError(f"The README is longer than {readmes.MAX_LENGTH:,} characters.")
    readme = readmes.render_readme(catalog_meta["readme"]) if "readme" in catalog_meta else None
    warnings = _normalize_metadata(catalog_meta, readme)
    return Record(
        document=document,
        status=status,
        status_message=to_single_line(official.get("statusMessage", "")),
        published_at=_parse_timestamp(official, "publishedAt"),
        updated_at=_parse_timestamp(official, "updatedAt"),
        status_changed_at=_parse_timestamp(official, "statusChangedAt"),
        capabilities=_parse_capabilities(observed),
        observed_at=_parse_timestamp(observed, "observedAt"),
        observed_by=to_single_line(observed.get("source", ""))[:300],
        catalog_metadata=catalog_meta,
        readme=readme,
        size_bytes=size_bytes,
        warnings=warnings,
    )


def _normalize_metadata(catalog_meta: Json, readme: readmes.RenderedReadme | None) -> list[str]:
    """Convert the values of `catalog_meta` to their stored form, and return a warning for each loss."""
    warnings = []
    if readme:
        catalog_meta["readme"] = readme.source
        if readme.error:
            warnings.append("The README is too complex to render as Markdown, and is shown as plain text.")
    if category := catalog_meta.get("category"):
        catalog_meta["category"] = category.strip().lower()
        if catalog_meta["category"] not in Category.values:
            del catalog_meta["category"]
            warnings.append(f"The category {category[:100]!r} is unknown, and was ignored.")
    if tags := catalog_meta.get("tags"):
        catalog_meta["tags"] = normalize_tags(tags)
        if {to_single_line(tag).lower() for tag in tags} - {"", *catalog_meta["tags"]}:
            warnings.append(f"The tags were truncated to {MAX_TAGS} of {MAX_TAG_LENGTH} characters.")
    return warnings


def normalize_tags(tags: Iterable[str]) -> list[str]:
    normalized = (to_single_line(tag).lower()[:MAX_TAG_LENGTH].rstrip() for tag in tags)
    return list(dict.fromkeys(filter(None, normalized)))[:MAX_TAGS]


def serialize_metadata(server: Server) -> Json:
    """Return the editable metadata of `server`, with the keys of a record. An unset value is empty."""
    category = server.category if server.is_category_manual else ""
    return {"category": category, "tags": server.tags, "readme": server.readme, "hidden": server.hidden}


def build_official_meta(release: Release, is_latest: bool) -> Json:
    return {
        "status": release.status,
        **({"statusMessage": release.status_message} if release.status_message else {}),
        "statusChangedAt": release.status_changed_at,
        "publishedAt": release.published_at,
        "updatedAt": release.updated_at,
        "isLatest": is_latest,
    }


def serialize_record(release: Release, server: Server, with_observed: bool = True) -> bytes:
    """The inverse of `parse_record()`. Only the latest release carries the server's metadata and snapshot.

    `with_observed=False` is the format for mirrors, in which an empty value tells the mirror to clear its copy.
    """
    is_latest = server.latest_id == release.pk
    meta: Json = {OFFICIAL_META_KEY: build_official_meta(release, is_latest)}
    catalog_meta: Json = _drop_empty_values({"starter": server.origin == Origin.SEED})
    if is_latest:
        server_metadata = serialize_metadata(server)
        catalog_meta |= _drop_empty_values(server_metadata) if with_observed else server_metadata
        catalog_meta |= _drop_empty_values({"title": server.default_title, "description": server.default_description})
        if with_observed and server.snapshot:
            observed = {"observedAt": server.observed_at, "source": server.snapshot_source, **server.snapshot.data}
            meta[OBSERVED_META_KEY] = _drop_empty_values(observed) | {"tools": observed["tools"]}
        if with_observed and server.checked_at:
            health = {"status": server.status, "checkedAt": server.checked_at, "uptime": server.uptime}
            meta.setdefault(OBSERVED_META_KEY, {}).update(health)
    if catalog_meta:
        meta[CATALOG_META_KEY] = catalog_meta
    return orjson.dumps({"server": orjson.Fragment(release.document), "_meta": meta}, option=orjson.OPT_UTC_Z)


def _drop_empty_values(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def _make_storable(raw: Json) -> tuple[Json, int]:
    """Return `raw` and its size in bytes. An unpaired surrogate, left by truncation, becomes a question mark."""
    try:
        return raw, len(orjson.dumps(raw))
    except orjson.JSONEncodeError:
        text = json.dumps(raw, ensure_ascii=False, separators=(",", ":"))
    if UNDECODED_BYTE.search(text):
        raise InvalidRecordError("The record is not UTF-8 text. Save the file as UTF-8.")
    encoded = text.encode(errors="replace")
    try:
        return orjson.loads(encoded), len(encoded)
    except orjson.JSONDecodeError as error:
        raise InvalidRecordError(f"The record is not valid JSON: {error.msg}.") from error


def _parse_capabilities(observed: Json) -> Json | None:
    if "tools" not in observed:
        return None
    if not all(isinstance(tool.get("name"), str) for tool in observed["tools"]):
        raise InvalidRecordError(f"Each tool in {OBSERVED_META_KEY} must have a name.")
    return {key: observed[key] for key in (*LIST_NAMES, "instructions") if key in observed}


def _parse_timestamp(fields: Json, key: str) -> datetime | None:
    if not fields.get(key):
        return None
    try:
        timestamp = datetime.fromisoformat(fields[key].upper())
        timestamp = timestamp.replace(tzinfo=timestamp.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidRecordError(f"Field {key} must be a timestamp such as 2026-01-31T12:00:00Z.") from None
    return timestamp if timestamp.year >= 1970 else None  # Go writes an unset time as the year 1.
