"""Adds releases, changes their status, and updates the fields that a server copies from its latest release."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import orjson
from django.db.models import Max
from django.dispatch import Signal
from django.utils import timezone
from semver import Version

from registry.catalog import change_log, names
from registry.catalog.models import Change, Lifecycle, Origin, Release, Server
from registry.catalog.server_json import get_connection_types
from registry.catalog.services import snapshots
from registry.db.bulk import update_rows
from registry.text import to_single_line

STATUS_FIELDS = ("status", "status_message", "status_changed_at", "updated_at", "stored_at")
DERIVED_FIELDS = ("latest", "version", "lifecycle", "created_at", "released_at", "is_visible")
DOCUMENT_FIELDS = ("title", "description", "connection_types")

# Sent with the new `servers` in the creating transaction, before they become visible. A receiver may hide them.
servers_created = Signal()


class DuplicateVersionError(Exception):
    pass


def build_server(name: str, origin: str, source: str = "") -> Server:
    namespace, normalized_name = names.get_namespace(name), names.normalize_confusables(name)
    return Server(name=name, namespace=namespace, normalized_name=normalized_name, origin=origin, source=source)


def publish_release(document: dict[str, Any]) -> Release:
    """Add a release that is published on this site. The caller has validated `document` and checked permissions."""
    name, version = document["name"], document["version"]
    with change_log.acquire_write_lock():
        server = Server.objects.filter(name=name).first() or build_server(name, Origin.PUBLISHED)
        if server.origin == Origin.SEED:
            retire_seed_releases(server)
        elif server.pk and server.releases.filter(version=version).exists():
            raise DuplicateVersionError(f"cannot publish duplicate version: {name} already has {version}")
        server.origin, server.source = Origin.PUBLISHED, ""
        server.default_title = server.default_description = ""
        server.save()
        timestamps = dict.fromkeys(("published_at", "updated_at", "stored_at", "status_changed_at"), timezone.now())
        release = server.releases.create(version=version, document=orjson.dumps(document).decode(), **timestamps)
        update_latest_release([server])
    return release


def is_new_latest_version(server: Server, version: str) -> bool:
    """Return True if a release with `version`, published now, would become the latest of `server`."""
    if server.origin == Origin.SEED or server.latest is None:
        return True
    return _get_precedence(Release(version=version, published_at=timezone.now())) > _get_precedence(server.latest)


def set_release_status(
    server: Server, status: str, message: str = "", version: str | None = None, *, restores_withdrawn: bool = True
) -> list[Release]:
    """Deprecate, withdraw or restore one version, or all of them. Return the releases that changed.

    Without `version`, withdrawn releases are never deprecated. While other releases remain, withdrawn ones keep
    their message, and become active only if `restores_withdrawn` is True. If none remains, a repeated withdrawal
    sets `message` only on the releases that were withdrawn last.
    """
    with change_log.acquire_write_lock():
        server.refresh_from_db()
        selected = server.releases.all() if version is None else server.releases.filter(version=version)
        if version is None and not (status == Lifecycle.ACTIVE and restores_withdrawn):
            available = selected.exclude(status=Lifecycle.DELETED)
            if status == Lifecycle.DEPRECATED or available.exists():
                selected = available
            elif status == Lifecycle.DELETED:
                selected = selected.filter(status_changed_at=selected.aggregate(last=Max("status_changed_at"))["last"])
        changed = list(selected.exclude(status=status, status_message=message))
        now = timezone.now()
        for release in changed:
            release.status, release.status_message = status, message
            release.status_changed_at = release.updated_at = release.stored_at = now
        update_rows(changed, STATUS_FIELDS)
        if changed:
            update_latest_release([server])
    return changed


def retire_seed_releases(server: Server) -> None:
    """Set `retired` on all releases of `server` and clear an imported snapshot. Keep `category` and probe results."""
    server.releases.update(retired=True)
    if server.snapshot_source:
        snapshots.assign_snapshot(server, None, None)


def assign_document_fields(server: Server, document: dict[str, Any]) -> None:
    """Set `DOCUMENT_FIELDS` from `document`, without saving them."""
    server.title = to_single_line(document.get("title", "")) or server.default_title or names.derive_title(server.name)
    server.description = to_single_line(document.get("description", "")) or server.default_description
    server.connection_types = get_connection_types(document)


def update_latest_release(servers: Sequence[Server]) -> None:
    """Select the latest release of each server, save the fields derived from it, and append to the change log."""
    if new_servers := [server for server in servers if server.latest_id is None]:
        servers_created.send(Server, servers=new_servers)
    candidates = defaultdict(list)
    for release in Release.objects.filter(server__in=servers).only("server", "version", "status", "published_at"):
        candidates[release.server_id].append(release)
    latest_ids = [max(candidates[server.pk], key=_get_precedence).pk for server in servers]
    releases = Release.objects.in_bulk(latest_ids)
    for server, latest_id in zip(servers, latest_ids, strict=True):
        server.latest = latest = releases[latest_id]
        server.version, server.lifecycle, server.released_at = latest.version, latest.status, latest.published_at
        assign_document_fields(server, latest.data)
        server.created_at = min(release.published_at for release in candidates[server.pk])
        server.is_visible = not server.hidden and latest.status != Lifecycle.DELETED
    update_rows(servers, DERIVED_FIELDS + DOCUMENT_FIELDS)
    change_log.append_changes(Change(server=server, kind=Change.Kind.RELEASE) for server in servers)


def _get_precedence(release: Release) -> tuple[bool, bool, Version | int, float, str]:
    """The official registry's rules: the latest release has the highest key. Withdrawn releases sort lowest.

    Semantic versions sort above others, which sort by date. Of equal semantic versions, the earlier sorts higher.
    """
    is_available, published_at = release.status != Lifecycle.DELETED, release.published_at.timestamp()
    try:
        return is_available, True, Version.parse(release.version.removeprefix("v")), -published_at, release.version
    except ValueError:
        return is_available, False, 0, published_at, release.version
