"""Small design system elements. They are tags, not cotton components, because a list renders hundreds of them."""

import math
import zlib
from datetime import datetime
from functools import cache
from typing import Any

from django import template
from django.conf import settings
from django.template.base import NodeList, Parser, Token
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.timesince import timesince
from django.utils.translation import gettext

from marketplace.core import labels
from marketplace.core.http import get_site_origin

register = template.Library()

AVATAR_HUE_COUNT = 8


@register.simple_tag
@cache
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("site/icons.svg"), name)


@register.simple_tag(takes_context=True)
def nav_link(context: template.Context, view: str, label: str) -> SafeString:
    path = reverse(view)
    is_current = getattr(context.get("request"), "path", None) == path
    return format_html('<a href="{}"{}>{}</a>', path, SafeString(' aria-current="page"' * is_current), label)


@register.simple_tag
def status_pill(status: str, is_remote: bool = True) -> SafeString:
    status_labels = labels.STATUSES if is_remote else labels.PACKAGE_STATUSES
    return format_html('<span class="status status-{}">{}</span>', status, status_labels.get(status, status))


@register.filter
def has_remote(server: Any) -> bool:
    return not labels.REMOTE_TYPES.keys().isdisjoint(server.connection_types)


@register.filter
def display_name(server: Any) -> str:
    return server.title or server.name.partition("/")[2]


@register.simple_tag
def category_label(category: str) -> SafeString:
    return format_html("{}{}", icon(labels.CATEGORY_ICONS[category]), labels.CATEGORIES[category])


@register.simple_tag
def avatar(server: Any) -> SafeString:
    """Render an initial in the namespace's colour. The server's own icon would need a cross-origin request."""
    initial = next(filter(str.isalnum, display_name(server)), "·").upper()
    hue = zlib.crc32(server.namespace.encode()) % AVATAR_HUE_COUNT
    return format_html('<span class="avatar hue-{}" aria-hidden="true">{}</span>', hue, initial)


@register.filter
def ago(timestamp: datetime | None) -> str:
    if not timestamp:
        return ""
    now = timezone.now()
    if (now - timestamp).total_seconds() < 60:
        text = gettext("just now")
    else:
        text = gettext("%(time)s ago") % {"time": timesince(timestamp, now, depth=1)}
    return format_html('<time datetime="{}" title="{}">{}</time>', timestamp.isoformat(), f"{timestamp:%F %R %Z}", text)


@register.filter
def number(value: float | None, is_lower_bound: bool = False) -> str:
    return f"{value:,.0f}{'+' * is_lower_bound}" if isinstance(value, int | float) else "–"


@register.filter("percent")
def format_percent(value: float | None) -> str:
    """Round down, so that a server that was ever down never shows 100%."""
    return "–" if value is None else f"{math.floor(round(value * 10, 6)) / 10:g}%"


@register.simple_tag(takes_context=True)
def site_url(context: template.Context) -> str:
    request = context.get("request")
    return get_site_origin(request) if request else settings.SITE_URL


class CaptureNode(template.Node):
    def __init__(self, name: str, body: NodeList) -> None:
        self.name = name
        self.nodelist = body

    def render(self, context: template.Context) -> str:
        # The body was escaped as it was rendered. Literal quotes are escaped too, as the result goes in attributes.
        context[self.name] = mark_safe(self.nodelist.render(context).strip().replace('"', "&quot;"))
        return ""


@register.tag
def capture(parser: Parser, token: Token) -> CaptureNode:
    """`{% capture name %}…{% endcapture %}` stores the rendered body in the context variable `name`."""
    body = parser.parse(("endcapture",))
    parser.delete_first_token()
    return CaptureNode(token.split_contents()[1], body)


@register.simple_tag(takes_context=True)
def is_sign_in_required(context: template.Context) -> bool:
    """Return True for an anonymous user on a private site, where every link redirects to the sign-in page."""
    user = getattr(context.get("request"), "user", None)
    return settings.PLAZA_PRIVATE and not (user and user.is_authenticated)
