from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import redirect_to_login
from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.text import slugify
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from marketplace.accounts.permissions import get_authenticated_user
from marketplace.core.forms import get_post_data, require_form_methods
from marketplace.core.http import build_registry_base_url, get_site_origin
from marketplace.profiles import host_export
from marketplace.profiles.exceptions import ProfileError
from marketplace.profiles.forms import ProfileNameForm, ProfileSettingsForm
from marketplace.profiles.models import DEFAULT_PROFILE_NAME, Profile, ProfileServer
from marketplace.profiles.services import approvals, profiles
from marketplace.profiles.token_costs import ServerCost, estimate_profile_cost
from marketplace.profiles.views.decorators import require_own_profile
from registry.hosts.names import GATEWAY_KEY

MAX_COLLISION_ROWS = 20
SHARED_PAGE_SIZE = 100


@login_required
@require_form_methods
def list_profiles(request: HttpRequest) -> HttpResponse:
    user = get_authenticated_user(request)
    form = ProfileNameForm(get_post_data(request))
    if form.is_valid():
        try:
            return redirect(profiles.create_profile(user, form.cleaned_data["name"]))
        except ProfileError as error:
            form.add_error("name", str(error))
    profiles.get_profile(user, DEFAULT_PROFILE_NAME)  # Creates it if it is missing.
    pending_counts = approvals.count_pending_changes(ProfileServer.objects.filter(profile__owner=user))
    own_profiles = user.profiles.annotate(server_count=Count("entries", filter=Q(entries__disabled_at=None)))
    ordered = sorted(own_profiles, key=lambda profile: (not profile.is_default, profile.name))
    rows = [{"profile": profile, "pending_count": pending_counts[profile.pk]} for profile in ordered]
    return render(request, "profiles/list.html", {"rows": rows, "form": form})


@require_own_profile("GET")
def show_profile(request: HttpRequest, profile: Profile) -> HttpResponse:
    approvals.pin_first_snapshots(profile.entries.all())
    entries = profile.entries.with_pins().defer_capabilities()
    cost = estimate_profile_cost(entries)
    rows = [_build_server_row(entry, cost.by_entry.get(entry.pk)) for entry in entries]
    rows.sort(key=lambda row: not (row["pending"] or row["entry"].block_reason))
    context = {
        "profile": profile,
        "rows": rows,
        "pending_count": sum(row["pending"] is not None for row in rows),
        "disabled_entries": profiles.get_disabled_entries(profile).with_pins().defer_capabilities(),
        "sync_command": host_export.format_sync_command(profile),
        "cost": cost,
        "collisions": list(cost.collisions.items())[:MAX_COLLISION_ROWS],
    }
    return render(request, "profiles/detail.html", context)


def _build_server_row(entry: ProfileServer, cost: ServerCost | None) -> dict[str, Any]:
    config_error = host_export.get_config_error(entry)
    outage = _("This endpoint is down. Another endpoint of this server is up.") if entry.is_only_endpoint_down else ""
    note = entry.block_reason or outage or entry.pause_reason or config_error or _format_cost(cost)
    return {"entry": entry, "pending": approvals.get_pending_change(entry), "config_error": config_error, "note": note}


def _format_cost(cost: ServerCost | None) -> str:
    if cost is None:
        return _("Its tools are not known yet.")
    tools = ngettext("%d tool enabled", "%d tools enabled", cost.tool_count) % cost.tool_count
    if cost.token_count is None:
        return _("%(tools)s, unknown token cost") % {"tools": tools}
    return _("%(tools)s, about %(tokens)s tokens") % {"tools": tools, "tokens": f"{cost.token_count:,}"}


@require_own_profile("GET")
def export_config(request: HttpRequest, profile: Profile) -> HttpResponse:
    entries = profile.entries.with_pins().defer_capabilities()
    paused = [entry for entry in entries if entry.is_paused]
    selections = host_export.build_selections(entries, get_site_origin(request))
    return render(request, "profiles/export.html", {"profile": profile, "selections": selections, "paused": paused})


@require_own_profile("GET")
def show_gateway_config(request: HttpRequest, profile: Profile) -> HttpResponse:
    command = host_export.build_gateway_command(profile, get_site_origin(request))
    return render(request, "profiles/gateway.html", {"profile": profile, "key": GATEWAY_KEY, "command": command})


@require_own_profile("GET", "POST")
def edit_settings(request: HttpRequest, profile: Profile) -> HttpResponse:
    form = ProfileSettingsForm(profile, get_post_data(request))
    if form.is_valid():
        try:
            profiles.update_profile(profile, **form.changes)
            messages.success(request, _("Saved."))
            return redirect(profile)
        except ProfileError as error:
            form.add_error(None, str(error))
            profile.refresh_from_db()
    return render(request, "profiles/settings.html", {"profile": profile, "form": form})


@require_own_profile("POST")
def delete_profile(request: HttpRequest, profile: Profile) -> HttpResponse:
    profiles.delete_profile(profile)
    messages.success(request, _("The profile “%(name)s” was deleted.") % {"name": profile.name})
    return redirect("profiles:list")


@require_own_profile("POST")
def set_sharing(request: HttpRequest, profile: Profile) -> HttpResponse:
    profiles.set_sharing(profile, request.POST.get("shared") == "1")
    return redirect("profiles:settings", profile.name)


@never_cache
@require_form_methods
def show_shared_profile(request: HttpRequest, key: str) -> HttpResponse:
    profile = Profile.objects.find_shared(key)
    if profile is None:
        raise Http404
    if request.method == "POST" and not request.user.is_authenticated:
        return redirect_to_login(request.path)
    initial_name = slugify(profile.owner.username, allow_unicode=True) if profile.is_default else profile.name
    form = ProfileNameForm(get_post_data(request), initial={"name": initial_name})
    if form.is_valid():
        try:
            copy = profiles.copy_profile(profile, get_authenticated_user(request), form.cleaned_data["name"])
            messages.success(request, _("Profile copied. Later changes to the original do not affect your copy."))
            return redirect(copy)
        except ProfileError as error:
            form.add_error("name", str(error))
    entries = profile.entries.exclude_blocked().with_pins().defer_capabilities()
    page = Paginator(entries, SHARED_PAGE_SIZE).get_page(request.GET.get("page"))
    registry_url = "" if settings.PLAZA_PRIVATE else build_registry_base_url(key)
    context = {"profile": profile, "page": page, "form": form, "registry_url": registry_url}
    return render(request, "profiles/shared.html", context)


@require_safe
def show_cli_setup(request: HttpRequest) -> HttpResponse:
    return render(request, "profiles/setup.html")
