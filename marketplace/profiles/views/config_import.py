"""Importing a host's config into a profile. The browser parses the config, so that no secret is sent."""

import json
import re
from contextlib import suppress
from datetime import timedelta
from io import StringIO

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from marketplace.accounts.permissions import get_authenticated_user
from marketplace.accounts.rate_limits import RateLimit, consume_rate_limit
from marketplace.core.forms import get_post_data, require_form_methods
from marketplace.profiles import config_import
from marketplace.profiles.exceptions import ProfileError
from marketplace.profiles.forms import ImportForm, MatchForm
from marketplace.profiles.models import Profile, ProfileServer
from marketplace.profiles.services import profiles
from marketplace.profiles.validators import normalize_profile_name
from registry.hosts import config_parser
from registry.hosts.messages import ConfigError

MATCH_LIMIT = RateLimit("match config", 120, timedelta(hours=1))
MAX_RESPONSE_LENGTH = 2_000_000  # In characters. YAML aliases can expand a short text to a very large tree.


@login_required
@require_form_methods
def import_config(request: HttpRequest) -> HttpResponse:
    form = ImportForm(get_post_data(request), initial={"name": "imported"})
    expects_json = request.headers.get("Accept") == "application/json"
    if form.is_valid():
        try:
            profile = _add_servers(request, form.cleaned_data["name"], form.cleaned_data["endpoint"])
            return JsonResponse({"url": profile.get_absolute_url()}) if expects_json else redirect(profile)
        except ProfileError as error:
            form.add_error(None, str(error))
    if expects_json:
        message = " ".join(str(error) for errors in form.errors.values() for error in errors)
        return JsonResponse({"error": message}, status=400)
    return render(request, "profiles/import.html", {"form": form})


def _add_servers(request: HttpRequest, profile_name: str, endpoint_ids: list[int]) -> Profile:
    if not endpoint_ids:
        raise ProfileError(_("Select at least one server."))
    user = get_authenticated_user(request)
    option_ids, replaced = config_import.select_options(endpoint_ids)
    stored = ProfileServer.including_disabled.filter(profile__owner=user, server__in=option_ids)
    stored = stored.filter(profile__name=normalize_profile_name(profile_name))
    existing_names = set(stored.values_list("server__name", flat=True))
    profile = profiles.enable_servers(user, profile_name, option_ids)
    replaced_names = {server.name for server in replaced} - existing_names
    for message, names in (
        (_("These servers were already in the profile, and keep their settings: %(names)s."), existing_names),
        (_("The endpoint in your config is down, so these servers use another one: %(names)s."), replaced_names),
    ):
        if names:
            messages.info(request, message % {"names": Truncator(", ".join(sorted(names))).chars(1000)})
    return profile


@login_required
@require_POST
def match_servers(request: HttpRequest) -> HttpResponse:
    consume_rate_limit(MATCH_LIMIT, get_authenticated_user(request))
    form = MatchForm(request.POST)
    if not form.is_valid():
        return JsonResponse({"error": _("A hostname or package name is too long or invalid.")}, status=400)
    candidates = config_import.find_candidates(form.cleaned_data["host"], form.cleaned_data["package"])
    return JsonResponse({"candidates": candidates})


@login_required
@require_POST
def parse_config(request: HttpRequest) -> HttpResponse:
    """Convert TOML or YAML to JSON. The browser replaces every word with a number first, and restores it afterwards."""
    consume_rate_limit(MATCH_LIMIT, get_authenticated_user(request))
    try:
        tree = config_parser.parse_document(request.POST.get("masked", ""))
    except ConfigError as error:
        message = error.message.translate(_)
        if line := re.search(r"line (\d+)", message):  # The keys and columns in `message` refer to the masked text.
            message = _("This is not valid TOML or YAML. Check line %(line)s.") % {"line": line[1]}
        return JsonResponse({"error": message}, status=400)
    body = StringIO()
    with suppress(ValueError, RecursionError):  # A YAML alias may be circular.
        for chunk in json.JSONEncoder(skipkeys=True, default=str).iterencode({"tree": tree}):
            body.write(chunk)
            if body.tell() > MAX_RESPONSE_LENGTH:
                break
        else:
            return HttpResponse(body.getvalue(), content_type="application/json")
    return JsonResponse({"error": _("This config is too large to read. Paste only its servers.")}, status=400)
