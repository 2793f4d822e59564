"""The form for a release: the commonly edited values as fields, and the rest of the server.json as text.

A value that has its own field appears in that text as a placeholder, such as `<address>`.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any

from django import forms
from django.core.validators import MaxLengthValidator
from django.utils.translation import gettext_lazy as _

from marketplace.publishing.drafts.builder import PACKAGE_VERSION_PLACEHOLDER, Draft, parse_pasted_json
from marketplace.publishing.exceptions import PublishingError
from marketplace.publishing.forms import CODE_ATTRS, DetailsForm, HiddenField
from marketplace.publishing.services.metadata import DETAIL_NAMES, compute_digest
from marketplace.publishing.validation.documents import MAX_TEXT_BYTES, collect_errors
from marketplace.publishing.validation.issues import Issue
from registry.catalog.server_json import MAX_VERSION_LENGTH
from registry.hosts.launch_specs import HTTP, SSE
from registry.hosts.package_names import parse_requirement
from registry.protocol.json_types import Json

SCALAR_FIELDS = ("name", "title", "description", "version")
PACKAGE_VERSION_PLACEHOLDERS = {"package_version": PACKAGE_VERSION_PLACEHOLDER} | {
    f"package_version_{number}": f"<package version {number}>" for number in range(2, 11)
}
PLACEHOLDERS = {"url": "<address>", "transport": "<transport>", **PACKAGE_VERSION_PLACEHOLDERS}
TRANSPORTS_BY_PATH = {"sse": SSE, "mcp": HTTP}


class ReleaseForm(DetailsForm):
    name = forms.CharField(label=_("Name"), widget=forms.TextInput(CODE_ATTRS))
    title = forms.CharField(label=_("Title"), required=False)
    description = forms.CharField(label=_("Description"), help_text=_("One sentence of at most 100 characters."))
    version = forms.CharField(label=_("Version"), help_text=_("A published release cannot be changed."))
    url = forms.CharField(label=_("URL"), widget=forms.TextInput(CODE_ATTRS))
    transport = forms.ChoiceField(
        label=_("Transport"), required=False, choices=[("", _("Automatic")), (HTTP, "Streamable HTTP"), (SSE, "SSE")]
    )
    rest = forms.CharField(
        label=_("Other server.json fields"),
        validators=[MaxLengthValidator(MAX_TEXT_BYTES)],
        widget=forms.Textarea(CODE_ATTRS | {"rows": 12}),
        help_text=_("Placeholders in angle brackets are replaced with the fields above."),
    )
    guess = HiddenField()  # A generated description, to be replaced once the server responds.
    base_name = HiddenField()  # The server that the details were loaded from.
    base_version = HiddenField()  # The release that "New release" copied.
    base_url = HiddenField()  # The URL that `base_transport` is known to be right for.
    base_transport = HiddenField()

    def __init__(self, data: Mapping[str, Any]) -> None:
        super().__init__(data)
        self.field_names_by_path = {name: name for name in SCALAR_FIELDS}
        for name, placeholder in PLACEHOLDERS.items():
            is_used = placeholder in data.get("rest", "")
            if not is_used and not data.get(name):
                self.fields.pop(name, None)
            elif name in PACKAGE_VERSION_PLACEHOLDERS:
                self.fields[name] = forms.CharField(
                    label=_("Package version") + name.removeprefix("package_version").replace("_", " "),
                    required=False,
                    help_text=_("Leave it empty to use the version of the release."),
                )
            elif not is_used:
                self.fields[name].required = False

    @classmethod
    def create_from_draft(cls, draft: Draft) -> "ReleaseForm":
        scalars = {key: str(value) for key, value in draft.document.items() if isinstance(value, str | int | float)}
        values = {key: scalars[key] for key in SCALAR_FIELDS if key in scalars}
        rest = deepcopy({key: value for key, value in draft.document.items() if key not in values})
        match rest.get("remotes"):
            case [{"url": str(url), "type": str(transport)} as remote] if transport in (HTTP, SSE):
                remote |= {"url": PLACEHOLDERS["url"], "type": PLACEHOLDERS["transport"]}
                values.update(url=url, base_transport=transport, base_url="" if draft.has_default_description else url)
        if draft.source_version:
            values |= _extract_package_versions(rest, draft.source_version)
        if draft.server:
            values |= cls.get_initial_values(draft.server) | {"base_name": draft.server.name}
        values["readme"] = values.get("readme") or draft.readme
        values["guess"] = values["description"] if draft.has_default_description else ""
        values["base_version"] = draft.source_version if draft.is_new_release else ""
        return cls(values | {"rest": json.dumps(rest, indent=2, ensure_ascii=False)})

    def get_package_version_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in PACKAGE_VERSION_PLACEHOLDERS if name in self.fields]

    def get_base_digests(self) -> dict[str, str]:
        """For a name other than `base_name`, every non-empty field is a change and an empty one is none."""
        is_same_server = self.data.get("base_name") == self.cleaned_data.get("name")
        return dict.fromkeys(DETAIL_NAMES, compute_digest("")) | (super().get_base_digests() if is_same_server else {})

    def add_conflicts(self, stored_texts: Mapping[str, str]) -> None:
        super().add_conflicts(stored_texts)
        self.data = {**self.data, "base_name": self.cleaned_data["name"]}

    @property
    def needs_transport_detection(self) -> bool:
        values = self.cleaned_data
        is_automatic = "transport" in self.fields and not values["transport"]
        return is_automatic and values.get("url", "") != values["base_url"]

    def set_detected_transport(self, transport: str) -> None:
        for path, container, key in _find_placeholder_locations(self.document):
            if self.field_names_by_path.get(path) == "transport":
                container[key] = transport

    def clean_rest(self) -> Json:
        try:
            rest = parse_pasted_json(self.cleaned_data["rest"])
        except PublishingError as error:
            raise forms.ValidationError(str(error)) from None
        if not isinstance(rest, dict):
            raise forms.ValidationError(_("This must be an object, in curly braces."))
        return rest

    def clean(self) -> None:
        super().clean()
        if "rest" not in self.cleaned_data:
            return
        rest = self.cleaned_data["rest"]
        field_values = {key: self.cleaned_data[key] for key in SCALAR_FIELDS if self.cleaned_data.get(key)}
        self.document = {key: rest[key] for key in ("$schema",) if key in rest} | field_values | rest | field_values
        used_names = self._replace_placeholders()
        overridden_names = [name for name in field_values if rest.get(name, field_values[name]) != field_values[name]]
        overridden_names += [name for name in PLACEHOLDERS if self.cleaned_data.get(name) and name not in used_names]
        for name in overridden_names:
            self.add_error(name, _("This conflicts with the server.json below. Set the value in only one of them."))
        issues = collect_errors(self.document)
        self.add_issues([issue for issue in issues if self.field_names_by_path.get(issue.path) not in self.errors])

    def _replace_placeholders(self) -> set[str]:
        """Return the names of the fields whose placeholders were found in `document`."""
        used_names = set()
        values = {name: self._get_replacement(name) for name in PLACEHOLDERS if name in self.fields}
        for path, container, key in _find_placeholder_locations(self.document):
            for name, value in values.items():
                prefix, placeholder, suffix = container[key].partition(PLACEHOLDERS[name])
                if placeholder:
                    container[key] = prefix + (value.removeprefix("v") if prefix.endswith("v") else value) + suffix
                    used_names.add(name)
                    # A missing release version is already reported on its own field.
                    self.field_names_by_path[path] = name if value or name == "url" else "version"
        return used_names

    def _get_replacement(self, name: str) -> str:
        values = self.cleaned_data
        if values.get(name) or name == "url":
            return values.get(name, "")
        if name != "transport":
            return values.get("version", "").removeprefix("v")
        url, base_transport = values.get("url", ""), values.get("base_transport") or HTTP
        last_segment = url.partition("?")[0].rstrip("/").rpartition("/")[2]
        return base_transport if url == values.get("base_url") else TRANSPORTS_BY_PATH.get(last_segment, base_transport)

    def add_issues(self, issues: Iterable[Issue]) -> None:
        for issue in issues:
            name = self.field_names_by_path.get(issue.path)
            self.add_error(name or "rest", issue.message if name else str(issue))

    def format_issue(self, issue: Issue) -> str:
        """Prefix the message with the label of the form field for `issue.path`, or else with the path."""
        name = self.field_names_by_path.get(issue.path)
        return f"{self.fields[name].label}: {issue.message}" if name else str(issue)


def _get_objects(document: Json, key: str) -> Iterator[tuple[str, Json]]:
    items = document[key] if isinstance(document.get(key), list) else []
    return ((f"{key}[{index}]", item) for index, item in enumerate(items) if isinstance(item, dict))


def _find_placeholder_locations(document: Json) -> Iterator[tuple[str, Json, str]]:
    """Yield the path, object and key of each string that may contain a placeholder."""
    for list_key, keys in (("remotes", ("type", "url")), ("packages", ("identifier", "version"))):
        for path, item in _get_objects(document, list_key):
            yield from ((f"{path}.{key}", item, key) for key in keys if isinstance(item.get(key), str))


def _extract_package_versions(rest: Json, release_version: str) -> dict[str, str]:
    """Replace package versions in `rest` with placeholders, and return the values of their fields.

    A version equal to `release_version` gets an empty field, so that it follows the next release's version.
    """
    values = {}
    packages = (package for _path, package in _get_objects(rest, "packages") if _get_editable_version(package))
    for (name, placeholder), package in zip(PACKAGE_VERSION_PLACEHOLDERS.items(), packages, strict=False):
        version = _get_editable_version(package)
        is_release_version = version.removeprefix("v") == release_version.removeprefix("v")
        values[name] = "" if is_release_version else version
        replaced_text = version.removeprefix("v") if is_release_version else version
        if "version" in package:
            package["version"] = version.removesuffix(replaced_text) + placeholder
        if package.get("registryType") == "oci":
            tag_pattern = rf"(:v?){re.escape(replaced_text)}(?=(-[\w.-]*)?$)"
            package["identifier"] = re.sub(tag_pattern, rf"\1{placeholder}", package["identifier"], count=1)
    return values


def _get_editable_version(package: Json) -> str:
    """Return "" for a package without a version, or one that a checksum pins."""
    identifier, version = package.get("identifier"), package.get("version")
    if not isinstance(identifier, str) or "fileSha256" in package or "@sha256:" in identifier:
        return ""
    if "version" not in package and package.get("registryType") == "oci":
        image = parse_requirement("oci", identifier)
        version = image and image.version
    return version if isinstance(version, str) and len(version) <= MAX_VERSION_LENGTH else ""
