"""The buttons that add, disable and remove a server."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from marketplace.core.http import HtmxHttpRequest
from marketplace.profiles import pinned_releases
from marketplace.profiles.exceptions import ConflictError, ProfileError
from marketplace.profiles.models import Profile
from marketplace.profiles.services import profiles
from marketplace.profiles.templatetags.profiles import add_to_profile_button
from marketplace.profiles.validators import normalize_values
from marketplace.profiles.views.decorators import redirect_back, require_own_profile
from registry.catalog.models import Server
from registry.hosts.connection_options import ConnectionOption
from registry.hosts.messages import format_excerpt

VALUE_PREFIX = "value."


@require_own_profile("POST")
def enable_server(request: HtmxHttpRequest, profile: Profile, name: str) -> HttpResponse:
    server = profiles.get_server(name)
    try:
        notice = _enable_from_panel(profile, server, request.POST)
    except ProfileError as error:
        return _build_response(request, profile, server, str(error), is_error=True)
    return _build_response(request, profile, server, notice)


@require_own_profile("POST")
def disable_server(request: HtmxHttpRequest, profile: Profile, name: str) -> HttpResponse:
    server = profiles.get_server(name)
    profiles.disable_server(profile, server)
    return _build_response(request, profile, server)


@require_own_profile("POST")
def remove_server(request: HttpRequest, profile: Profile, name: str) -> HttpResponse:
    profiles.remove_server(profile, profiles.get_server(name))
    return redirect(profile)


def _enable_from_panel(profile: Profile, server: Server, data: QueryDict) -> str:
    """Enable `server` with the option and the values of the install panel. Return a notice for the user, or ""."""
    fields = {key.removeprefix(VALUE_PREFIX): texts for key, texts in data.lists() if key.startswith(VALUE_PREFIX)}
    selected = _get_selected_option(server, data)
    entry, is_new = profiles.enable_with_selection(profile, server, selected, normalize_values(fields))
    pinned = entry.option
    if not (pinned and selected) or is_new or (pinned == selected and entry.release_id == server.latest_id):
        return ""
    message = _("Added with your saved settings: release %(version)s, %(target)s.")
    return message % {"version": format_excerpt(entry.release.version), "target": format_excerpt(pinned.target, 200)}


def _get_selected_option(server: Server, data: QueryDict) -> ConnectionOption | None:
    if not data.get("way") or server.latest is None:
        return None
    option = pinned_releases.find_option(server.latest.document, data.get("way", ""))
    if option is None or data.get("release", str(server.latest_id)) != str(server.latest_id):
        raise ConflictError(_("Not added: this server has changed since the page was loaded. Reload the page."))
    return option


def _build_response(
    request: HtmxHttpRequest, profile: Profile, server: Server, message: str = "", is_error: bool = False
) -> HttpResponse:
    if not request.htmx:
        if message:
            messages.add_message(request, messages.ERROR if is_error else messages.INFO, message)
        return redirect_back(request, profile.get_absolute_url())
    context = add_to_profile_button(request, server)
    # The rest of the page is not rendered again, so it still shows the release that it was loaded with.
    context["release_id"] = request.POST.get("release", server.latest_id)
    context |= {"is_menu_open": "menu" in request.POST and not message, "message": message, "is_error": is_error}
    return render(request, "profiles/add_button.html", context)
