"""The account page that lists, creates and revokes registry base URLs."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from marketplace.accounts.permissions import get_authenticated_user
from marketplace.accounts.services.tokens import derive_form_secret, hash_secret
from marketplace.core.forms import DOUBLE_CLICK_WINDOW, require_form_methods
from marketplace.core.http import build_registry_base_url
from marketplace.profiles.models import Profile
from marketplace.publishing.exceptions import PublishingError
from marketplace.registry_api import services


@never_cache
@login_required
@require_form_methods
def show_base_urls(request: HttpRequest) -> HttpResponse:
    user, new_url = get_authenticated_user(request), ""
    profiles = list(user.profiles.order_by("name"))
    if request.method == "POST":
        profiles_by_name = {profile.name: profile for profile in profiles} | {"": None}
        try:
            if (name := request.POST.get("profile", "")) not in profiles_by_name:
                messages.error(request, _("You have no such profile."))
            elif not (new_url := _create_link_once(request, profiles_by_name[name])):
                messages.info(request, _("This form was already submitted, so no new URL was created."))
                return redirect("registry_api:base_urls")
        except PublishingError as error:
            messages.error(request, str(error))
    context = {
        "new_url": new_url,
        "public_url": "" if settings.PLAZA_PRIVATE else settings.SITE_URL,
        "shared_urls": [(item, build_registry_base_url(item.share_key)) for item in profiles if item.share_key],
        "profiles": profiles,
        "links": user.registry_links.select_related("profile").order_by("-id"),
    }
    return render(request, "registry_api/base_urls.html", context)


def _create_link_once(request: HttpRequest, profile: Profile | None) -> str:
    """Return "" for a reload, which must neither create a second link nor restore a revoked one."""
    user, secret, now = get_authenticated_user(request), derive_form_secret(request), timezone.now().timestamp()
    session_key = f"registry-link:{hash_secret(secret)}"
    if session_key in request.session:
        is_double_click = abs(now - request.session[session_key]) <= DOUBLE_CLICK_WINDOW.total_seconds()
        if not (is_double_click and services.has_link(user, secret)):
            return ""
    url = services.create_link(user, profile, secret)
    request.session.setdefault(session_key, now)
    return url


@login_required
@require_POST
def revoke_base_url(request: HttpRequest, link_id: int) -> HttpResponse:
    if not services.revoke_link(get_authenticated_user(request), link_id):
        raise Http404
    messages.success(request, _("The base URL was revoked."))
    return redirect("registry_api:base_urls")
