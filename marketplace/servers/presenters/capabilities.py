"""Tools, prompts and resources as rows, truncated to fit a page's size limit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.utils.translation import gettext_lazy as _

from marketplace.servers.presenters.schema_parameters import Parameter, iter_parameters
from registry.analysis.items import encode_canonical_json, get_object, get_objects, get_string, is_stub_tool
from registry.analysis.token_count import estimate_tool_tokens
from registry.catalog.models import Server
from registry.catalog.snapshot_cache import CachedItem, get_cached_snapshot
from registry.text import mask_hiding_characters

KINDS = {"tools": _("Tools"), "prompts": _("Prompts"), "resources": _("Resources")}
LISTS_BY_KIND = {"tools": ["tools"], "prompts": ["prompts"], "resources": ["resources", "resourceTemplates"]}
# On the overview page: the number of full rows, their size in bytes, and the number of further items listed by name.
OVERVIEW_LIMITS = {"tools": (30, 100_000, 1000), "prompts": (8, 12_000, 50), "resources": (8, 8_000, 50)}
MAX_NAME_LIST_BYTES = 30_000
MAX_NAME_LENGTH = 200
MAX_SUMMARY_LENGTH = 170
PARAMETER_MARKUP_LENGTH = 40  # Counted for each parameter, so that empty parameters also exhaust the size limit.


@dataclass(slots=True)
class CapabilityRow:
    name: str
    title: str
    summary: str
    description: str
    uri: str
    media_type: str
    token_cost: int | None
    is_read_only: bool
    is_destructive: bool
    is_truncated: bool
    parameters: list[Parameter] = field(default_factory=list)

    @property
    def is_summary_partial(self) -> bool:
        return self.summary != self.description

    @property
    def has_details(self) -> bool:
        return bool(self.parameters) or self.is_truncated or self.is_summary_partial


def get_items(server: Server, kind: str) -> list[CachedItem]:
    snapshot = get_cached_snapshot(server.snapshot)
    return [item for key in LISTS_BY_KIND[kind] for item in snapshot.items[key]]


def has_only_tool_names(capabilities: dict | None) -> bool:
    """Return True if the tools were imported without descriptions or schemas, as in the seed catalog."""
    return {key for tool in get_objects(capabilities, "tools") for key in tool} == {"name"}


def truncate_text(text: str, max_length: int = MAX_NAME_LENGTH) -> str:
    return mask_hiding_characters(text if len(text) <= max_length else f"{text[:max_length].rstrip()}…")


def build_overview_section(server: Server, kind: str) -> dict[str, Any]:
    max_rows, max_bytes, max_names = OVERVIEW_LIMITS[kind]
    items = get_items(server, kind)
    names, size_bytes = [], 0
    for item in items[max_rows : max_rows + max_names]:
        if size_bytes < MAX_NAME_LIST_BYTES:
            names.append(truncate_text(item.name))
            size_bytes += len(names[-1].encode())
    rows = build_rows([item.parse_content() for item in items[:max_rows]], kind, max_bytes)
    return {"kind": kind, "heading": KINDS[kind], "count": len(items), "rows": rows, "names": names}


def build_rows(items: Sequence[dict], kind: str, max_bytes: int) -> list[CapabilityRow]:
    """Each item gets an equal share of `max_bytes`."""
    return [_build_row(item, kind, max_bytes // len(items)) for item in items]


def _build_row(item: dict, kind: str, max_bytes: int) -> CapabilityRow:
    encoded = encode_canonical_json(item)
    max_length = max_bytes * len(encoded.decode()) // len(encoded)  # A Chinese character takes three bytes.
    description, annotations = get_string(item, "description").strip(), get_object(item, "annotations")
    row = CapabilityRow(
        name=_get_name(item),
        title=truncate_text(get_string(item, "title") or get_string(annotations, "title"), 80),
        summary=_summarize_description(description),
        description=truncate_text(description, max_length // 2),
        uri=truncate_text(_get_uri(item)),
        media_type=truncate_text(get_string(item, "mimeType"), 60),
        token_cost=None if is_stub_tool(item) else estimate_tool_tokens(item),
        is_read_only=annotations.get("readOnlyHint") is True,
        is_destructive=annotations.get("destructiveHint") is True and annotations.get("readOnlyHint") is not True,
        is_truncated=len(description) > max_length // 2,
    )
    length = len(row.description)
    for parameter in _iter_arguments(item) if kind == "prompts" else iter_parameters(get_object(item, "inputSchema")):
        length += parameter.length + PARAMETER_MARKUP_LENGTH
        if length > max_length:
            row.is_truncated = True
            break
        row.parameters.append(parameter)
    return row


def _summarize_description(description: str) -> str:
    """Truncate at a word boundary, if the text has spaces."""
    line = " ".join(description[: MAX_SUMMARY_LENGTH * 10].split())
    space_index = line.rfind(" ", MAX_SUMMARY_LENGTH - 20, MAX_SUMMARY_LENGTH + 1)
    has_boundary = len(line) > MAX_SUMMARY_LENGTH and space_index > 0
    return truncate_text(line, space_index if has_boundary else MAX_SUMMARY_LENGTH)


def _iter_arguments(prompt: dict) -> Iterator[Parameter]:
    for item in get_objects(prompt, "arguments"):
        yield Parameter(_get_name(item), "string", item.get("required") is True, get_string(item, "description"))


def _get_name(item: dict) -> str:
    return truncate_text(get_string(item, "name") or _get_uri(item))


def _get_uri(item: dict) -> str:
    return get_string(item, "uri") or get_string(item, "uriTemplate")
