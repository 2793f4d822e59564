"""SVG badges for a server's README. They are always in English, and contain no text from the publisher."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import translation
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from marketplace.core.labels import STATUSES
from marketplace.core.templatetags.ui import format_percent
from registry.catalog.models import Server
from registry.catalog.selectors import get_visible_server

GREEN, BLUE, AMBER, RED, GREY = "#1a7f37", "#0b63c5", "#9a6700", "#cf222e", "#656d76"
STATUS_COLOURS = {"up": GREEN, "auth_required": BLUE, "degraded": AMBER, "down": RED}
CHARACTER_WIDTH, PADDING = 6.5, 6


@require_safe
@cache_control(max_age=300)
def serve_badge(request: HttpRequest, name: str, kind: str) -> HttpResponse:
    if not (server := get_visible_server(name)):
        raise Http404
    label, (value, colour) = f"MCP {kind}", _get_value_and_colour(server, kind)
    label_width, value_width = (round(len(text) * CHARACTER_WIDTH) + 2 * PADDING for text in (label, value))
    parts = [
        {"text": text, "x": x, "width": width, "text_x": x + PADDING, "text_width": width - 2 * PADDING, "fill": fill}
        for text, x, width, fill in ((label, 0, label_width, "#444c56"), (value, label_width, value_width, colour))
    ]
    context = {"parts": parts, "width": label_width + value_width, "title": f"{label}: {value}"}
    return render(request, "servers/badge.svg", context, content_type="image/svg+xml")


def _get_value_and_colour(server: Server, kind: str) -> tuple[str, str]:
    if kind == "status":
        with translation.override("en"):
            return STATUSES[server.status].lower(), STATUS_COLOURS.get(server.status, GREY)
    if kind == "uptime" and server.uptime is not None:
        return format_percent(server.uptime), GREEN if server.uptime >= 99 else AMBER if server.uptime >= 95 else RED
    if kind == "tools" and server.tool_count is not None:
        return str(server.tool_count), BLUE
    return "unknown", GREY
