from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import get_language, gettext

from marketplace.core import labels
from marketplace.core.templatetags.ui import format_percent
from marketplace.servers.presenters.charts import Bar
from registry.monitor.selectors.history import DailyUptime

register = template.Library()


@register.simple_tag
def uptime_bars(daily_uptimes: Sequence[DailyUptime]) -> SafeString:
    language = get_language()
    return SafeString("".join(_render_bar(row.day, row.status, row.uptime, language) for row in daily_uptimes))


@lru_cache(maxsize=4096)
def _render_bar(day: date, status: str, uptime: float | None, language: str) -> str:
    """Cached, because most servers have the same status and uptime on a given day."""
    title = f"{format_percent(uptime)} · {labels.STATUSES[status]}" if status else gettext("Not observed")
    return format_html('<i class="status-{}" title="{}: {}"></i>', status or "unknown", str(day), title)


@register.inclusion_tag("servers/bar_chart.html")
def bar_chart(bars: Sequence[Bar]) -> dict[str, Any]:
    max_count = max((bar.count for bar in bars), default=0) or 1
    return {"bars": [(bar, f"{max(bar.count / max_count, 0.006):.1%}") for bar in bars if bar.count]}
