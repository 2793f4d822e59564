"""Pending changes: the difference between an entry's pins and the catalog, and its approval."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import orjson
from django.db.models import F, OuterRef, Q, QuerySet, Subquery
from django.utils.translation import gettext as _

from marketplace.profiles.exceptions import ConflictError, NotFoundError
from marketplace.profiles.models import Profile, ProfileServer, ProfileServerQuerySet
from marketplace.profiles.pinned_releases import (
    CACHE_SIZE,
    describe_launch,
    find_option,
    get_stored_id,
    select_successor,
)
from marketplace.profiles.services import profiles
from marketplace.profiles.validators import get_applicable_values
from registry.analysis.diffs import Difference, diff_capabilities, diff_releases, format_differences
from registry.analysis.digests import compute_tool_digest
from registry.analysis.items import get_objects, get_string, has_stub_tools, is_stub_tool
from registry.catalog import change_log
from registry.catalog.models import Release, Snapshot
from registry.hosts.connection_options import ConnectionOption
from registry.hosts.values import Values, split_value
from registry.monitor.models import Revision

PIN_BATCH_SIZE = 100


@dataclass(frozen=True)
class PendingChange:
    id: str  # A hash of the old and the new state, so an approval applies to exactly this change.
    entry: ProfileServer
    release: Release
    option: ConnectionOption | None
    snapshot: Snapshot | None
    pin_differences: list[Difference]  # What changes in this entry's own URL, command and values.
    summary: list[str]


def get_pending_change(entry: ProfileServer) -> PendingChange | None:
    server = entry.server
    if not server.is_visible or server.latest is None:
        return None
    if server.latest_id == entry.release_id and server.snapshot_id in (None, entry.snapshot_id):
        return None
    release, snapshot = server.latest, server.snapshot or entry.snapshot
    documents = entry.release.document, release.document
    is_same_release = release.pk == entry.release_id
    option = entry.option if is_same_release else select_successor(documents[0], entry.connection_id, server, release)
    pin_differences, release_lines = _compare_releases(
        *documents, entry.connection_id, option and option.id, orjson.dumps(entry.values)
    )
    digests = [item.digest if item else "" for item in (entry.snapshot, snapshot)]
    summary = [*release_lines, *_summarize_snapshot_change(*digests)]
    if not summary:
        return None
    change_id = hashlib.sha256(orjson.dumps([*documents, *digests, pin_differences])).hexdigest()[:32]
    return PendingChange(change_id, entry, release, option, snapshot, pin_differences, summary)


@lru_cache(maxsize=CACHE_SIZE)
def _compare_releases(
    old_document: str, new_document: str, old_id: str, new_id: str | None, values_json: bytes
) -> tuple[list[Difference], list[str]]:
    """Return the differences of the pinned option, and the summary of all differences, which starts with those."""
    pinned, successor = find_option(old_document, old_id), find_option(new_document, new_id or "")
    pin_differences = _diff_pin(pinned, successor, orjson.loads(values_json)) if old_document != new_document else []
    release_differences = diff_releases(orjson.loads(old_document), orjson.loads(new_document))
    lines = format_differences(pin_differences) + format_differences(release_differences)
    return pin_differences, list(dict.fromkeys(lines))


def _diff_pin(pinned: ConnectionOption | None, successor: ConnectionOption | None, stored: Values) -> list[Difference]:
    """Compare what hosts get before and after approval. A release diff cannot know which option is pinned."""
    values = get_applicable_values(successor, stored)
    before, after = describe_launch(pinned, stored), describe_launch(successor, values)
    option = successor or pinned
    if option is None:
        return []
    kind, field = ("remote", "url") if option.kind == "remote" else ("package", "command")
    differences = []
    if before != after:
        is_moved = not (pinned and successor and pinned.target == successor.target)
        differences.append(Difference(kind, option.target, "changed", "", "", field, before, after, breaking=is_moved))
    if pinned and successor and pinned.transport != successor.transport:
        transports = pinned.transport, successor.transport
        differences.append(Difference(kind, option.target, "changed", "", "", "type", *transports, breaking=True))
    for name in sorted(stored.keys() - values.keys()):
        value = ", ".join(split_value(stored[name]))
        differences.append(Difference(kind, option.target, "removed", "variable", name, "value", value, breaking=True))
    return differences


def count_pending_changes(entries: ProfileServerQuerySet) -> Counter[int]:
    """Return the number of pending changes by profile id."""
    pin_first_snapshots(entries)
    has_same_snapshot = Q(server__snapshot=None) | Q(server__snapshot=F("snapshot"), snapshot__isnull=False)
    outdated = entries.exclude(has_same_snapshot, release=F("server__latest")).with_pins().defer_capabilities()
    return Counter(entry.profile_id for entry in outdated if get_pending_change(entry))


def list_other_differences(pending: PendingChange) -> list[Difference]:
    """Return the differences of the release and the capabilities, without `pending.pin_differences`."""
    capabilities = (snapshot.data if snapshot else None for snapshot in (pending.entry.snapshot, pending.snapshot))
    differences = diff_releases(pending.entry.release.data, pending.release.data) + diff_capabilities(*capabilities)
    return [difference for difference in differences if difference not in pending.pin_differences]


@lru_cache(maxsize=1024)
def _summarize_snapshot_change(old_digest: str, new_digest: str) -> tuple[str, ...]:
    if old_digest == new_digest:
        return ()
    pair = (Snapshot.objects.get(digest=digest).data if digest else None for digest in (old_digest, new_digest))
    return tuple(format_differences(diff_capabilities(*pair)))


def get_enabled_entry(profile: Profile, server_name: str) -> ProfileServer:
    entries = profile.entries.filter(server__name=server_name)
    pin_first_snapshots(entries)
    entry = entries.with_pins().first()
    if entry is None:
        message = _("%(server)s is not enabled in the profile “%(profile)s”.")
        raise NotFoundError(message % {"server": server_name[:200], "profile": profile.name})
    return entry


def approve_change(profile: Profile, server_name: str, change_id: str) -> ProfileServer:
    get_pending_change(get_enabled_entry(profile, server_name))  # Caches the diffs before the lock is acquired.
    with profiles.lock_profile(profile):
        entry = get_enabled_entry(profile, server_name)
        pending = get_pending_change(entry)
        if pending is None:
            raise ConflictError(_("This server has no pending change."))
        if pending.id != change_id:
            raise ConflictError(_("The server has changed again since you reviewed it. Review the new change."))
        if not (entry.connection_id and pending.option and entry.connection_id == pending.option.id):
            entry.connection_id = get_stored_id(pending.release.document, pending.option)
        entry.release = pending.release
        entry.values = get_applicable_values(pending.option, entry.values)
        profiles.pin_snapshot(entry, pending.snapshot)
        if entry.server.snapshot_id:
            entry.is_imported = bool(entry.server.snapshot_source)
        profiles.save_entry(entry)
    return entry


def pin_first_snapshots(entries: QuerySet[ProfileServer]) -> bool:
    """Pin the first probed snapshot in entries with none, or with a compatible imported one. Return True on a change.

    Only the first snapshot is pinned automatically. A later one, or one of a newer release, requires approval.
    """
    first_revision = Revision.objects.filter(server=OuterRef("server")).order_by("id")
    first_snapshot = first_revision.values("snapshot")[:1]
    unmeasured = entries.filter(
        Q(snapshot=None) | Q(is_imported=True),
        server__snapshot__isnull=False,
        server__snapshot_source="",
        release=F("server__latest"),
    )
    pinnable = unmeasured.annotate(first_snapshot_id=Subquery(first_snapshot)).filter(first_snapshot_id__isnull=False)
    candidates = pinnable.annotate(first_digest=Subquery(first_revision.values("snapshot__digest")[:1]))
    entry_ids = [
        entry_id
        for entry_id, imported_digest, first_digest in candidates.values_list("id", "snapshot__digest", "first_digest")
        if not imported_digest or not _is_import_contradicted(imported_digest, first_digest)
    ]
    for start in range(0, len(entry_ids), PIN_BATCH_SIZE):
        with change_log.acquire_write_lock():
            for entry in pinnable.filter(pk__in=entry_ids[start : start + PIN_BATCH_SIZE]):
                profiles.pin_snapshot(entry, Snapshot.objects.defer("content").get(pk=entry.first_snapshot_id))
                entry.is_imported = False
                entry.save(update_fields=["snapshot", "is_imported", "disabled_tools_json", "changed_at"])
    return bool(entry_ids)


@lru_cache(maxsize=1024)
def _is_import_contradicted(imported_digest: str, measured_digest: str) -> bool:
    """Return True if the import has full tool definitions, and the probe adds a tool or changes an imported field."""
    imported, measured = (Snapshot.objects.get(digest=digest).data for digest in (imported_digest, measured_digest))
    definitions = {get_string(tool, "name"): tool for tool in get_objects(imported, "tools") if not is_stub_tool(tool)}
    allows_new_tools = not definitions or has_stub_tools(imported)
    return any(
        compute_tool_digest(tool | definitions[name]) != compute_tool_digest(tool)
        if (name := get_string(tool, "name")) in definitions
        else not allows_new_tools
        for tool in get_objects(measured, "tools")
    )
