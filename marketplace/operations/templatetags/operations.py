import re

from django import template
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from marketplace.core.http import get_site_origin

register = template.Library()


@register.simple_tag(takes_context=True)
def get_site_url(context: template.Context) -> str:
    return get_site_origin(context["request"])


@register.filter
def format_inline_code(text: str) -> SafeString:
    """Backticks are the only Markdown in the API's descriptions."""
    return mark_safe(re.sub(r"`(.+?)`", r"<code>\1</code>", escape(text)))
