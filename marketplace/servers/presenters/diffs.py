"""Template contexts of bounded size for diffs and probe transcripts."""

from contextlib import suppress
from itertools import groupby
from typing import Any

import orjson

from marketplace.servers.presenters.labels import CHANGES, KINDS, PARTS
from registry.analysis.diffs import Difference, select_most_severe
from registry.analysis.text import diff_words, format_single_line
from registry.text import escape_invisible

CONTEXT_LENGTH = 120  # The unchanged characters shown on each side of a change.
MAX_SPAN_LENGTH = 8_000
MAX_DIFF_LENGTH = 100_000
SPAN_OVERHEAD = 20  # Added to the length of each span, because even a short one takes time to compute and render.
MAX_BODY_LENGTH = 3_000


def build_diff_context(differences: list[Difference], limit: int) -> dict[str, Any]:
    rows, length = [], 0
    for difference in select_most_severe(differences, limit):
        if length < MAX_DIFF_LENGTH:
            rows.append(_build_row(difference))
            length += sum(SPAN_OVERHEAD + len(text) for _, text in rows[-1]["spans"])
    groups = [_build_group(list(group)) for _, group in groupby(rows, key=lambda row: row["group_key"])]
    return {"groups": groups, "omitted_count": len(differences) - len(rows)}


def _build_group(rows: list[dict[str, Any]]) -> dict[str, Any]:
    kind, name = rows[0]["group_key"]
    change = CHANGES["changed"] if rows[0]["is_nested"] else rows[0]["change"]
    breaking = any(row["breaking"] for row in rows)
    return {"kind": KINDS[kind], "name": format_single_line(name), "change": change, "breaking": breaking, "rows": rows}


def _build_row(difference: Difference) -> dict[str, Any]:
    return {
        "group_key": (difference.kind, difference.name),
        "is_nested": bool(difference.part or difference.field),
        "change": CHANGES[difference.change],
        "part": PARTS.get(difference.part),
        "item": format_single_line(difference.item),
        "field": format_single_line(difference.field),
        "breaking": difference.breaking,
        "spans": [(kind, _truncate_span(kind, text)) for kind, text in diff_words(difference.before, difference.after)],
    }


def _truncate_span(kind: str, text: str) -> str:
    if kind == "same" and len(text) > 3 * CONTEXT_LENGTH:
        text = f"{text[:CONTEXT_LENGTH]} […] {text[-CONTEXT_LENGTH:]}"
    return _truncate_and_escape(text, MAX_SPAN_LENGTH)


def _truncate_and_escape(text: str, max_length: int) -> str:
    return escape_invisible(text[:max_length]) + (f"… (+{len(text) - max_length})" if len(text) > max_length else "")


def build_transcript_rows(transcript: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add each step's position on a timeline, in percent, and format its bodies."""
    total_ms = max((step["started_ms"] + step["duration_ms"] for step in transcript), default=0) or 1
    return [
        {
            **step,
            # Strings, because the template would localize a number's decimal separator.
            "x": f"{min(step['started_ms'] / total_ms * 100, 99):.1f}",
            "width": f"{max(step['duration_ms'] / total_ms * 100, 1):.1f}",
            "sent": _format_body(step["sent"]),
            "received": _format_body(step["received"]),
        }
        for step in transcript
    ]


def _format_body(body: str) -> str:
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):  # The body may be truncated, or not JSON.
        body = orjson.dumps(orjson.loads(body), option=orjson.OPT_INDENT_2).decode()
    return _truncate_and_escape(body, MAX_BODY_LENGTH)
