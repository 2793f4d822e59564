from django import template
from django.conf import settings
from django.template import RequestContext
from django.template.loader import render_to_string
from django.utils.http import urlencode

from marketplace.accounts.adapters import get_session_invitation
from marketplace.accounts.models import Invitation
from marketplace.accounts.saved_forms import pop_saved_form

register = template.Library()


@register.simple_tag(takes_context=True)
def sign_in_url(context: RequestContext) -> str:
    """Return the URL of the sign-in page, with the current page as `next`."""
    request = context.get("request")
    if request is None or request.path.startswith(("/accounts/", "/invitations/")):
        return settings.LOGIN_URL
    return f"{settings.LOGIN_URL}?{urlencode({'next': request.get_full_path()})}"


@register.simple_tag(takes_context=True)
def session_invitation(context: RequestContext) -> Invitation | None:
    return get_session_invitation(context.request)


@register.simple_tag(takes_context=True)
def render_saved_form(context: RequestContext) -> str:
    request = context.get("request")
    form = pop_saved_form(request) if request else None
    return render_to_string("accounts/saved_form.html", {"saved_form": form}, request) if form else ""


@register.simple_tag
def sends_mail() -> bool:
    return settings.PLAZA_SENDS_MAIL
