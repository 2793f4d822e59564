"""Server cards, link lists, and the sections of a server's page."""

from collections.abc import Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

from django import template
from django.conf import settings
from django.template.loader import render_to_string
from django.utils.html import format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import get_language

from marketplace.core import labels
from marketplace.servers.presenters import capabilities
from marketplace.servers.presenters.labels import BADGE_KINDS
from marketplace.servers.presenters.search_links import Link
from registry.catalog.models import Server
from registry.catalog.snapshot_cache import get_cached_snapshot
from registry.search.selectors import find_similar_servers
from registry.text import mask_hiding_characters

register = template.Library()
register.filter(mask_hiding_characters)

CARD_FIELDS = ("name", "namespace", "category", "lifecycle", "status", "down_endpoint_count", "tool_count", "uptime")
MAX_INSTRUCTIONS_LENGTH = 8_000


@register.simple_tag
def server_card(server: Server, tools: Sequence[str] = (), duplicate_count: int = 0, duplicates_url: str = "") -> str:
    package_types = [name for name in server.connection_types if name not in labels.REMOTE_TYPES]
    fields = {
        **{name: getattr(server, name) for name in CARD_FIELDS},
        "title": capabilities.truncate_text(server.title),
        "description": capabilities.truncate_text(server.description, 300),
        "has_remote": len(package_types) < len(server.connection_types),
        "package_types": " · ".join(labels.PACKAGE_TYPES.get(name, name)[:20] for name in package_types[:3]),
        "matched_tools": tuple(map(capabilities.truncate_text, tools)),
        "duplicate_count": duplicate_count,
        "duplicates_url": duplicates_url if duplicate_count else "",
    }
    return _render_card(get_language(), **fields)


@lru_cache(maxsize=4096)
def _render_card(language: str, **fields: Any) -> str:
    """`fields` has every value that the template shows, so a cached result is never stale."""
    return render_to_string("servers/server_card.html", {"server": SimpleNamespace(**fields)})


@register.simple_tag
def facet_links(links: Sequence[Link]) -> SafeString:
    """htmx uses the ids to restore the keyboard focus after a swap."""
    html = '<a id="{}" href="{}" rel="nofollow" aria-current="{}"><span>{}</span> <small>{}</small></a>'
    rows = ((link.id, link.url, str(link.is_selected).lower(), link.label, f"{link.count:,}") for link in links)
    return format_html_join("", html, rows)


@register.simple_tag
def capability_links(server: Server, kind: str, names: Sequence[str]) -> SafeString:
    path = f"{server.get_absolute_url()}/{kind}"
    rows = ((path, quote(name), name) for name in names)
    return format_html_join("", '<a class="chip" href="{}?name={}">{}</a>', rows)


@register.inclusion_tag("servers/detail/capability_sections.html")
def capability_sections(server: Server) -> dict[str, Any]:
    sections = [capabilities.build_overview_section(server, kind) for kind in capabilities.KINDS]
    instructions = get_cached_snapshot(server.snapshot).instructions
    instructions = capabilities.truncate_text(instructions, MAX_INSTRUCTIONS_LENGTH)
    return {"server": server, "sections": sections, "instructions": instructions}


@register.inclusion_tag("servers/detail/similar.html")
def similar_servers(server: Server) -> dict[str, Any]:
    return {"server": server, "similar_servers": find_similar_servers(server, limit=4)}


@register.inclusion_tag("servers/badges.html")
def badges(server: Server) -> dict[str, Any]:
    path = server.get_absolute_url()
    url = settings.SITE_URL + path
    markdown = "\n".join(f"[![MCP {kind}]({url}/badge/{kind}.svg)]({url})" for kind in BADGE_KINDS)
    return {"path": path, "kinds": BADGE_KINDS if server.is_visible else (), "markdown": markdown}
