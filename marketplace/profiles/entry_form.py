"""The form of one entry: its connection option, values and tools.

The form carries the state that it was rendered with, and a submission is reduced to its differences from that state.
So it does not overwrite what another tab changed, and its indexes stay valid after the pin has moved.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext as _

from marketplace.profiles import pinned_releases
from marketplace.profiles.exceptions import ConflictError, NotFoundError, ProfileError
from marketplace.profiles.models import ProfileServer
from marketplace.profiles.services import profiles
from registry.hosts.connection_options import ConnectionOption
from registry.hosts.launch_specs import Input
from registry.hosts.secret_detection import is_setting
from registry.hosts.values import Value, Values, join_values, split_value


@dataclass(frozen=True)
class EntryEdits:
    release_id: int | None = None  # The release that `option_id` belongs to.
    option_id: str | None = None
    values: dict[str, Value] = field(default_factory=dict)  # An empty value clears the input.
    enabled_by_tool: dict[str, bool] = field(default_factory=dict)
    disables_new_tools: bool | None = None

    def apply_to_tools(self, disabled_tools: Sequence[str]) -> set[str]:
        return {name for name in (*disabled_tools, *self.enabled_by_tool) if not self.enabled_by_tool.get(name)}


class ValuesForm(forms.Form):
    """Renders `inputs`. Fields are named by index, since a publisher may name an input anything."""

    use_required_attribute = False  # A required value may be set on the user's computer instead.

    def __init__(self, inputs: Sequence[Input], values: Values) -> None:
        super().__init__()
        for index, item in enumerate(inputs):
            self.fields[f"value-{index}"] = _build_field(item, _format_value(values.get(item.name)))


def get_editable_inputs(entry: ProfileServer, option: ConnectionOption) -> list[Input]:
    """Return the inputs whose values the site may store, or has stored already."""
    return [item for item in option.inputs if is_setting(item) or (item.name in entry.values and not item.secret)]


def serialize_baseline(entry: ProfileServer, inputs: Sequence[Input], tool_names: Sequence[str]) -> str:
    """Return the stored state of the fields that a page shows. It is ASCII, which a browser submits unchanged."""
    disabled = set(entry.disabled_tools)
    baseline = {
        "release_id": entry.release_id,
        "option_id": entry.option and entry.option.id,
        "values": [(item.name, _format_value(entry.values.get(item.name)), item.is_repeated) for item in inputs],
        "tools": [(name, name not in disabled) for name in tool_names],
        "disabled_names": entry.disabled_tools if entry.snapshot_id is None else [],
        "disables_new_tools": entry.disables_new_tools,
    }
    return json.dumps(baseline, separators=(",", ":"))


def parse_edits(data: QueryDict) -> EntryEdits:
    try:
        baseline = json.loads(data.get("baseline", ""))
        option_id, disables_new_tools = data.get("way"), "disables_new_tools" in data
        return EntryEdits(
            release_id=baseline["release_id"],
            option_id=None if option_id == baseline["option_id"] else option_id,
            values=_parse_value_edits(data, baseline),
            enabled_by_tool=_parse_tool_edits(data, baseline),
            disables_new_tools=None if disables_new_tools == baseline["disables_new_tools"] else disables_new_tools,
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ProfileError(_("This form is out of date, so nothing was saved. Make your changes again.")) from None


def save_edits(rendered_entry: ProfileServer, edits: EntryEdits) -> list[str]:
    """Apply `edits` to the stored entry. Return the names of the values that a change of option removed."""
    pinned_releases.get_options(rendered_entry.release.document)  # Parsed before the write lock is acquired.
    with profiles.lock_profile(rendered_entry.profile):
        entry = profiles.find_stored_entry(rendered_entry.profile, rendered_entry.server)
        if entry is None:
            raise NotFoundError(_("This server was removed from the profile."))
        if edits.option_id and edits.release_id != entry.release_id:
            raise ConflictError(_("Another release was approved in the meantime. Select the connection option again."))
        stored_names = set(entry.values)
        if edits.option_id:
            profiles.configure_entry(entry, edits.option_id, None)
        if edits.values:
            profiles.configure_entry(entry, None, entry.values | edits.values)
        profiles.set_disabled_tools(entry, edits.apply_to_tools(entry.disabled_tools))
        if edits.disables_new_tools is not None:
            entry.disables_new_tools = edits.disables_new_tools
        profiles.save_entry(entry)
    return sorted(stored_names - entry.values.keys() - edits.values.keys())


def _parse_value_edits(data: QueryDict, baseline: dict[str, Any]) -> dict[str, Value]:
    edits = {}
    for index, (name, stored_text, is_repeated) in enumerate(baseline["values"]):
        text = data.get(f"value-{index}", stored_text).replace("\r\n", "\n")
        if text != stored_text:
            edits[str(name)] = join_values(text.split("\n")) if is_repeated else text
    return edits


def _parse_tool_edits(data: QueryDict, baseline: dict[str, Any]) -> dict[str, bool]:
    checked_indexes = set(data.getlist("on"))
    edits = {
        str(name): not was_enabled
        for index, (name, was_enabled) in enumerate(baseline["tools"])
        if (str(index) in checked_indexes) != was_enabled
    }
    if "names" in data:
        typed_names, stored_names = _split_lines(data.get("names", "")), set(map(str, baseline["disabled_names"]))
        removed_names = {name for name in stored_names if not _split_lines(name) <= typed_names}
        added_names = typed_names - _split_lines("\n".join(stored_names))
        edits |= dict.fromkeys(removed_names, True) | dict.fromkeys(added_names, False)
    return edits


def _split_lines(text: str) -> set[str]:
    return {line.strip() for line in text.removeprefix("\ufeff").splitlines()} - {""}


def _format_value(value: Value | None) -> str:
    return "\n".join(split_value(value))


def _build_field(item: Input, text: str) -> forms.Field:
    is_required = item.required and not item.default and not item.is_data_directory
    label = _("%(name)s (required)") % {"name": item.name} if is_required else item.name
    options: dict[str, Any] = {"label": label, "help_text": item.description, "initial": text}
    attributes = {"placeholder": item.default or item.placeholder}
    if item.is_repeated:
        options["help_text"] = f"{item.description} {_('One value per line.')}".strip()
        return forms.CharField(required=is_required, widget=forms.Textarea(attributes | {"rows": 3}), **options)
    if item.allowed_values:
        choices = {choice: choice or "—" for choice in ("", *item.allowed_values, text)}
        return forms.ChoiceField(required=is_required, choices=choices, **options)
    return forms.CharField(required=is_required, widget=forms.TextInput(attributes), **options)
