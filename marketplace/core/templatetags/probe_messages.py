from functools import partial

from django import template
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe
from django.utils.translation import get_language, gettext, gettext_noop

from marketplace.core.failure_help import HELP_BY_ERROR_CODE, omit_if_repeated
from registry.protocol.messages import MessageCode, to_message

# Replacements for the messages that name a setting, which only staff can change.
VISITOR_TEXTS = {
    MessageCode.ADDRESS_NOT_ALLOWED.value: gettext_noop("This site is not allowed to connect to %(host)s."),
    MessageCode.PROXY_DNS_REQUIRED.value: MessageCode.DNS_FAILED.value,
    MessageCode.PROXY_PINNED.value: gettext_noop("The proxy was sent the IP address of %(host)s."),
    MessageCode.SANDBOX_OFF.value: gettext_noop("Not probed: this site runs no packages."),
}

register = template.Library()
register.filter(omit_if_repeated)


@register.simple_tag(takes_context=True)
def probe_message(context: template.Context, message: str) -> str:
    """Translate a `ProbeMessage`. Its parameters quote a server, so they are marked as English."""
    user = getattr(context.get("request"), "user", None)
    overrides = {} if user and user.is_staff else VISITOR_TEXTS
    format_param = escape if get_language() == "en" else partial(format_html, '<span lang="en">{}</span>')
    return mark_safe(to_message(message).render(lambda text: escape(gettext(overrides.get(text, text))), format_param))


@register.simple_tag
def error_remedy(error_code: str) -> str:
    """Render the fix for `error_code`, with a link to the troubleshooting page."""
    if not (failure_help := HELP_BY_ERROR_CODE.get(error_code)):
        return ""
    url = f"{reverse('servers:troubleshooting')}#{error_code}"
    return format_html('<p>{} <a href="{}">{}</a></p>', failure_help.remedy, url, gettext("What this means"))
