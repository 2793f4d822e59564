"""The text and JSON output of `plaza probe`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields

from registry.protocol.items import ITEM_NOUNS
from registry.protocol.json_types import Json
from registry.protocol.result import ProbeResult, TranscriptStep
from registry.protocol.spool import IDENTIFIER_BY_LIST, PackedCapabilities
from registry.text import to_single_line

MAX_NAME_WIDTH = 32
JSON_KEY_BY_FIELD = {
    "error_message": "reason",
    "error_code": "cause",
    "ip_address": "address",
    "protocol_variant": "era",
    "auth_type": "auth",
    "incomplete_lists": "unread",
}


def serialize_result(result: ProbeResult) -> Json:
    names = [field.name for field in fields(result) if field.name != "packed_capabilities"]
    data = {JSON_KEY_BY_FIELD.get(name, name): getattr(result, name) for name in names}
    capabilities = result.capabilities or PackedCapabilities().to_dict()
    return data | capabilities | {"transcript": [asdict(step) for step in result.transcript]}


def format_result(result: ProbeResult, width: int, show_transcript: bool) -> Iterator[str]:
    info = result.server_info
    summary = {
        "Status": result.status,
        "Reason": result.error_message,
        "Server": f"{info.get('title') or info.get('name', '')} {info.get('version', '')}".strip(),
        "Protocol": f"{result.protocol_version} over {result.transport}".strip() if result.transport else "",
        "Auth": result.auth_type,
        "Latency": f"{result.latency_ms:.0f} ms" if result.latency_ms is not None else "",
        "Retry in": f"{result.retry_after:.0f} s" if result.retry_after else "",
    }
    yield from (f"{label:<9} {value}" for label, value in summary.items() if value)
    if capabilities := result.capabilities:
        for key, identifier in IDENTIFIER_BY_LIST.items():
            title = f"{ITEM_NOUNS[key].capitalize()}s ({len(capabilities[key])})"
            yield from _format_section(title, list(_format_table(capabilities[key], identifier, width)))
        if not capabilities["tools"]:
            yield from ("", "The server has no tools.")
    yield from _format_section("Warnings", result.warnings)
    if result.error_code:
        yield from _format_section("End of standard error", result.stderr.splitlines())
    if show_transcript:
        yield from _format_section("Transcript", [line for step in result.transcript for line in _format_step(step)])


def _format_section(title: str, lines: Sequence[str]) -> list[str]:
    return ["", title, *(f"  {line}" for line in lines)] if lines else []


def _format_table(items: list[Json], identifier: str, width: int) -> Iterator[str]:
    names = [to_single_line(item[identifier][:200]) for item in items]
    name_width = min(max(map(len, names), default=0), MAX_NAME_WIDTH)
    description_width = max(width - name_width - 4, 20)
    for name, item in zip(names, items, strict=True):
        text = to_single_line(item.get("description", "")[: description_width + 1])
        if len(text) > description_width:
            text = text[: description_width - 1] + "…"
        yield f"{name:<{name_width}}  {text}".rstrip()


def _format_step(step: TranscriptStep) -> Iterator[str]:
    status = step.error or step.http_status or ""
    yield f"{step.started_ms:7.0f} ms  {step.request}  {status}  ({step.duration_ms:.0f} ms)"
    yield from (f"{'':12}{arrow} {text}" for arrow, text in ((">", step.sent), ("<", step.received)) if text)
