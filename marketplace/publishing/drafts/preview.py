"""The template context that shows a release exactly as it would be stored."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.utils.translation import gettext as _

from marketplace.core.exceptions import RateLimited
from marketplace.core.failure_help import HELP_BY_ERROR_CODE
from marketplace.publishing.drafts import package_index, preview_probe
from marketplace.publishing.drafts.release_form import ReleaseForm
from marketplace.publishing.permissions import Publisher
from marketplace.publishing.services.metadata import apply_details
from marketplace.publishing.validation.documents import collect_warnings
from registry.catalog.models import Origin, Server
from registry.catalog.selectors import get_visible_servers
from registry.catalog.services import releases
from registry.hosts.connection_options import ConnectionOption, list_connection_options
from registry.hosts.launch_specs import Command
from registry.hosts.messages import ConfigError
from registry.protocol.json_types import Json

MAX_CHECKED_PACKAGES = 3
MAX_PREVIEW_OPTIONS = 20
ARTIFACT_KEYS = ("registryType", "identifier", "version", "fileSha256")


def build_preview(publisher: Publisher, form: ReleaseForm, probe: preview_probe.PreviewProbe | None) -> dict[str, Any]:
    """`form` must be valid. Raises `EditConflictError`."""
    document, url = form.document, preview_probe.get_probe_url(form.document)
    existing = get_visible_servers(include_withdrawn=True).filter(name=document["name"]).first()
    existing = existing if existing and publisher.can_manage(existing) else None
    server = apply_details(existing or releases.build_server(document["name"], Origin.PUBLISHED), form.details)
    server.default_title = ""  # As `releases.publish_release` does.
    releases.assign_document_fields(server, document)
    server.version, server.status = document["version"], probe.status if probe else "unknown"
    warnings = [*map(form.format_issue, collect_warnings(document)), *_check_transport(form, url, probe)]
    if existing and existing.version != document["version"]:
        warnings += _check_packages(publisher, document, existing)
    options = list_connection_options(document)[:MAX_PREVIEW_OPTIONS]
    return {
        "server": server,
        "existing": existing,
        "stored_document": json.dumps(document, indent=2, ensure_ascii=False),
        "probe": probe,
        "failure_help": probe and HELP_BY_ERROR_CODE.get(probe.error_code),
        "options": [(option, _format_target(option)) for option in options],
        "warnings": warnings,
        "duplicates": url and get_visible_servers().filter(endpoints__address=url).exclude(name=server.name)[:3],
    }


def _format_target(option: ConnectionOption) -> str:
    """Return the command that users would run, or else the URL or package name."""
    with suppress(ConfigError):
        placeholders = {item.name: f"<{item.name}>" for item in option.inputs if item.required and not item.default}
        launch = option.build_partial_launch_spec(placeholders)
        if isinstance(launch, Command):
            return " ".join(launch.argv)
    return option.target


def _check_transport(form: ReleaseForm, url: str, probe: preview_probe.PreviewProbe | None) -> Iterator[str]:
    declared = [remote["type"] for remote in form.document.get("remotes", ()) if remote["url"] == url]
    if probe and probe.transport and probe.transport not in declared:
        message = _("The server responded with the transport %(detected)s, but the release declares %(declared)s.")
        yield message % {"detected": probe.transport, "declared": declared[0]}
    elif form.needs_transport_detection and not (probe and probe.transport):
        yield _("The transport could not be detected. Check it in the preview, or select it in the form.")


def _check_packages(publisher: Publisher, document: Json, existing: Server) -> Iterator[str]:
    previous_artifacts = [[*map(package.get, ARTIFACT_KEYS)] for package in existing.document.get("packages", ())]
    for package in document.get("packages", [])[:MAX_CHECKED_PACKAGES]:
        values = {"package": package["identifier"], "version": package.get("version"), "previous": existing.version}
        if [*map(package.get, ARTIFACT_KEYS)] in previous_artifacts:
            yield _("This release installs the same version of %(package)s as release %(previous)s.") % values
        elif _is_unlisted_version(publisher, package):
            yield _("The package registry does not list %(package)s %(version)s. Publish the package first.") % values


def _is_unlisted_version(publisher: Publisher, package: Json) -> bool:
    """Return True only if the registry responds that it lacks this version."""
    kind, name, version = package["registryType"], package["identifier"], package.get("version")
    if publisher.user and kind in package_index.KINDS and version and "registryBaseUrl" not in package:
        with suppress(package_index.IndexUnavailableError, RateLimited):
            return package_index.fetch_metadata(publisher.user, kind, name, version) is None
    return False
