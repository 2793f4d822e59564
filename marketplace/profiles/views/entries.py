"""The page of one server in a profile: its connection option, values and tools, and its pending change."""

from collections.abc import Sequence
from math import ceil
from typing import Any, TypeVar

from django.contrib import messages
from django.core.cache import caches
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from marketplace.profiles import entry_form, host_export, pinned_releases
from marketplace.profiles.entry_form import EntryEdits
from marketplace.profiles.exceptions import NotFoundError, ProfileError
from marketplace.profiles.models import Profile, ProfileServer
from marketplace.profiles.services import approvals, profiles
from marketplace.profiles.token_costs import get_token_count
from marketplace.profiles.views.decorators import require_own_profile
from marketplace.servers.templatetags.history import render_diff
from registry.analysis.items import get_string
from registry.hosts.connection_options import ConnectionOption
from registry.monitor.selectors.connection_status import get_option_endpoints

Item = TypeVar("Item")

# Together they stay under Django's limit of 1,000 form fields.
TOOL_PAGE_SIZE, INPUT_PAGE_SIZE = 850, 100
MAX_OPTION_ROWS = 100
MAX_DIFF_ROWS = 1000


@require_own_profile("GET", "POST")
def edit_entry(request: HttpRequest, profile: Profile, name: str) -> HttpResponse:
    disabled_entry = profiles.get_disabled_entries(profile).filter(server__name=name).with_pins().first()
    entry = disabled_entry or approvals.get_enabled_entry(profile, name)
    edits, error_message = EntryEdits(), ""
    if request.method == "POST":
        try:
            edits = entry_form.parse_edits(request.POST)
            _report_saved(request, entry, entry_form.save_edits(entry, edits))
            page_number = request.GET.get("page", "")
            return redirect(entry.get_absolute_url() + (f"?page={page_number}" if page_number.isdecimal() else ""))
        except NotFoundError:
            raise
        except ProfileError as error:
            error_message = str(error)
    context = _build_form_context(request, entry, edits) | _build_change_context(entry)
    context |= {"profile": profile, "entry": entry, "error_message": error_message}
    return render(request, "profiles/entry.html", context)


@require_own_profile("POST")
def approve_change(request: HttpRequest, profile: Profile, name: str) -> HttpResponse:
    entry = approvals.approve_change(profile, name, request.POST.get("id", ""))
    messages.success(request, _("Change approved. It applies at the next sync."))
    return redirect(entry)


def _report_saved(request: HttpRequest, entry: ProfileServer, removed_names: list[str]) -> None:
    messages.success(request, _("Saved.") if entry.disabled_at else _("Saved. The change applies at the next sync."))
    if removed_names:
        message = _("The selected connection option does not use these values, so they were removed: %(names)s.")
        messages.warning(request, message % {"names": ", ".join(removed_names)[:500]})


def _build_change_context(entry: ProfileServer) -> dict[str, Any]:
    pending = None if entry.disabled_at else approvals.get_pending_change(entry)
    if pending is None:
        return {}

    def render_other_differences() -> str:
        differences = approvals.list_other_differences(pending)
        return render_diff(differences, MAX_DIFF_ROWS) if differences else ""

    key = f"pending-change/{get_language()}/{pending.id}"
    return {
        "pending": pending,
        "diff_html": caches["template_fragments"].get_or_set(key, render_other_differences, None),
    }


def _build_form_context(request: HttpRequest, entry: ProfileServer, edits: EntryEdits) -> dict[str, Any]:
    """Return the context of the form, with the unsaved `edits` applied to the stored state."""
    option_id = request.GET.get("way", entry.connection_id)
    option = pinned_releases.find_option(entry.release.document, option_id) or entry.option
    selected_id = edits.option_id if edits.release_id == entry.release_id else None
    all_inputs, all_tools = entry_form.get_editable_inputs(entry, option) if option else [], entry.tools
    page_count = max(len(all_inputs) / INPUT_PAGE_SIZE, len(all_tools) / TOOL_PAGE_SIZE)
    page = Paginator(range(ceil(page_count)), 1).get_page(request.GET.get("page"))
    inputs = _slice_page(all_inputs, page.number, INPUT_PAGE_SIZE)
    tools = _slice_page(all_tools, page.number, TOOL_PAGE_SIZE)
    disabled_tools, editable_names = edits.apply_to_tools(entry.disabled_tools), {item.name for item in all_inputs}
    private_names = [item.name for item in option.inputs if item.name not in editable_names] if option else []
    disables_new_tools = entry.disables_new_tools if edits.disables_new_tools is None else edits.disables_new_tools
    return {
        "page": page,
        "baseline": entry_form.serialize_baseline(entry, inputs, [tool["name"] for tool in tools]),
        "option": option,
        "selected_id": selected_id or (option and option.id),
        "option_rows": _build_option_rows(entry, option),
        "form": entry_form.ValuesForm(inputs, entry.values | edits.values),
        "private_names": ", ".join(private_names),
        "add_command": host_export.format_add_command(entry),
        "has_tools": bool(all_tools),
        "tools": [_build_tool_row(tool, disabled_tools) for tool in tools],
        "disabled_tools": sorted(disabled_tools),
        "disables_new_tools": disables_new_tools,
    }


def _slice_page(items: Sequence[Item], page_number: int, page_size: int) -> Sequence[Item]:
    return items[(page_number - 1) * page_size : page_number * page_size]


def _build_option_rows(entry: ProfileServer, current: ConnectionOption | None) -> list[dict[str, Any]]:
    all_options = pinned_releases.get_options(entry.release.document)
    options = [option for index, option in enumerate(all_options) if index < MAX_OPTION_ROWS or option == current]
    endpoints = get_option_endpoints(entry.server, options, entry.release.data)
    return [
        {
            "option": option,
            "endpoint": endpoints[option.id],
            "error_message": option.error_message and option.error_message.translate(_),
            "has_other_values": option != current and bool(entry_form.get_editable_inputs(entry, option)),
        }
        for option in options
    ]


def _build_tool_row(tool: dict[str, Any], disabled_tools: set[str]) -> dict[str, Any]:
    token_count = get_token_count(tool)
    return {
        "name": tool["name"],
        "description": get_string(tool, "description")[:200],
        "is_enabled": tool["name"] not in disabled_tools,
        "cost": "" if token_count is None else _("≈ %(tokens)s tokens") % {"tokens": f"{token_count:,}"},
    }
