"""Findings, diffs and probe transcripts."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django import template
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.translation import get_language

from marketplace.servers import selectors
from marketplace.servers.presenters import diffs, findings
from marketplace.servers.presenters.capabilities import has_only_tool_names
from marketplace.servers.result_cache import ResultCache
from registry.analysis.diffs import Difference
from registry.catalog.models import Server
from registry.monitor.selectors import history

register = template.Library()

RECENT_CHANGE_PERIOD = timedelta(days=7)

_fragment_cache = ResultCache(max_bytes=32 * 2**20)


def _render_cached(key: str, render: Callable[[], str]) -> str:
    """`key` must cover everything that `render` shows, because entries do not expire."""
    return _fragment_cache.get_or_compute(f"{get_language()}/{key}", render)


@register.simple_tag
def findings_section(server: Server) -> str:
    def render() -> str:
        groups = findings.get_finding_groups(server)
        has_only_names = server.snapshot and has_only_tool_names(server.snapshot.data)
        context = {"groups": groups, "has_capabilities": bool(server.snapshot), "has_only_tool_names": has_only_names}
        return render_to_string("servers/findings/section.html", context) if groups or server.snapshot else ""

    return _render_cached(f"findings/{findings.build_cache_key(server)}", render)


@register.simple_tag
def findings_alert(server: Server) -> str:
    """Render the `alarm` findings, for display above the install panel."""

    def render() -> str:
        groups = [group for group in findings.get_finding_groups(server) if group.level == "alarm"]
        return render_to_string("servers/findings/alert.html", {"groups": groups}) if groups else ""

    return _render_cached(f"alert/{findings.build_cache_key(server)}", render)


@register.simple_tag
def render_diff(differences: list[Difference], limit: int = 200) -> str:
    return render_to_string("servers/history/diff.html", diffs.build_diff_context(differences, limit))


@register.simple_tag
def render_change(change: selectors.Change, limit: int = 200) -> str:
    return _render_cached(f"diff/{change.cache_key}/{limit}", lambda: render_diff(change.compute_differences(), limit))


@register.simple_tag
def latest_change(server: Server) -> str:
    changes = selectors.list_changes(server) if server.snapshot_id else []
    if len(changes) < 2:
        return ""
    is_recent = changes[0].changed_at > timezone.now() - RECENT_CHANGE_PERIOD
    context = {"server": server, "change": changes[0], "is_recent": is_recent}
    return render_to_string("servers/history/latest_change.html", context)


@register.simple_tag
def probe_report(server: Server) -> str:
    report = history.get_last_report(server)
    return render_to_string("servers/probe/report.html", {"server": server, "report": report}) if report else ""


@register.simple_tag
def probe_transcript(transcript: list[dict[str, Any]]) -> str:
    def render() -> str:
        return render_to_string("servers/probe/transcript.html", {"steps": diffs.build_transcript_rows(transcript)})

    return _render_cached(f"transcript/{hash(repr(transcript))}", render) if transcript else ""
