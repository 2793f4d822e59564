"""Imports records from files and other registries. An import is idempotent, and can be interrupted at any point."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import orjson
from django.utils import timezone

from registry.analysis.items import get_string, has_stub_tools
from registry.analysis.text import format_single_line
from registry.catalog import change_log, serializers
from registry.catalog.json_stream import ParsedRecord
from registry.catalog.models import Change, Lifecycle, Origin, Release, RetiredSnapshot, Server
from registry.catalog.serializers import Record
from registry.catalog.server_json import InvalidRecordError
from registry.catalog.services import metadata, releases, snapshots
from registry.catalog.services.builtin import BUILTIN_SERVER_NAME
from registry.db.bulk import insert_rows, update_rows
from registry.text import to_single_line

MAX_BATCH_RECORDS = 400
MAX_BATCH_BYTES = 2**20  # Parsed records need over ten times as much memory, which indexing cannot reuse afterwards.


@dataclass(frozen=True)
class RecordIssue:
    line: int
    name: str
    reason: str

    def __str__(self) -> str:
        return f"line {self.line}{f' ({self.name})' if self.name else ''}: {self.reason}"


class Observation(NamedTuple):
    capabilities: snapshots.Capabilities
    observed_at: datetime | None
    source: str


@dataclass
class ImportCounts:
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    skipped: int = 0


def import_records(
    parsed_records: Iterable[ParsedRecord],
    source: str,
    on_skip: Callable[[RecordIssue], object] = lambda issue: None,
    counts: ImportCounts | None = None,
    on_warning: Callable[[RecordIssue], object] = lambda issue: None,
    is_mirror: bool = False,
) -> ImportCounts:
    """Import in batches, one transaction each. `source` is the name of the file or registry that users will see."""
    counts, source = counts or ImportCounts(), to_single_line(source)[:300]
    pending: list[tuple[int, Record]] = []
    pending_bytes = 0

    def skip_record(line: int, name: str, error: InvalidRecordError) -> None:
        counts.skipped += 1
        on_skip(RecordIssue(line, name, format_single_line(str(error))))  # `error` may quote a key of the record.

    def flush_batch() -> None:
        with change_log.acquire_write_lock():
            batch = ImportBatch([record for _, record in pending], source, counts, is_mirror)
            for line, record in pending:
                try:
                    batch.merge_record(record)
                except InvalidRecordError as error:
                    skip_record(line, f"{record.name} {record.version}", error)
            batch.save()
        pending.clear()

    for parsed in parsed_records:
        try:
            if parsed.error:
                raise InvalidRecordError(parsed.error)
            record = serializers.parse_record(parsed.value)
        except InvalidRecordError as error:
            skip_record(parsed.line, _extract_name(parsed.value), error)
            continue
        for warning in record.warnings:
            on_warning(RecordIssue(parsed.line, record.name, warning))
        pending.append((parsed.line, record))
        pending_bytes += record.size_bytes
        if len(pending) >= MAX_BATCH_RECORDS or pending_bytes >= MAX_BATCH_BYTES:
            flush_batch()
            pending_bytes = 0
    if pending:
        flush_batch()
    return counts


class ImportBatch:
    """Merges `records` in memory, so that `save()` can write them in bulk."""

    def __init__(self, records: list[Record], source: str, counts: ImportCounts, is_mirror: bool) -> None:
        self.records, self.source, self.counts, self.is_mirror = records, source, counts, is_mirror
        self.now = timezone.now()
        self.servers = Server.objects.in_bulk({record.name for record in records}, field_name="name")
        self.releases = self._load_releases()
        retired_snapshots = RetiredSnapshot.objects.filter(server__in=self.servers.values()).defer("content")
        self.retired_snapshots = {retired.server_id: retired for retired in retired_snapshots}
        self._reset_pending_writes()

    def _reset_pending_writes(self) -> None:
        self.new_releases: list[Release] = []
        self.updated_releases: list[Release] = []
        self.stale_servers: set[str] = set()  # These need `update_latest_release()`.
        self.metadata_changes: set[str] = set()
        self.provenance_changes: set[str] = set()  # Only `imported_metadata` changed.
        self.observations: dict[str, Observation] = {}

    def _load_releases(self) -> dict[tuple[str, str], Release]:
        names = {server.pk: name for name, server in self.servers.items()}
        rows = Release.objects.filter(server__in=names, version__in={record.version for record in self.records})
        return {(names[release.server_id], release.version): release for release in rows}

    def merge_record(self, record: Record) -> None:
        is_tombstone = record.catalog_metadata.get("withheld")  # A takedown: the release's status without its content.
        if record.name == BUILTIN_SERVER_NAME or (is_tombstone and (record.name, record.version) not in self.releases):
            self.counts.unchanged += 1
            return
        server = self.servers[record.name] if is_tombstone else self._resolve_server(record)
        release = self.releases.get((record.name, record.version))
        is_same = release is not None and (
            is_tombstone or _normalize_document(release.data) == _normalize_document(record.document)
        )
        if server is None or (is_same and server.origin == Origin.PUBLISHED):
            self.counts.unchanged += 1
            return
        if server.origin == Origin.PUBLISHED:
            raise InvalidRecordError("The server is published on this site, so an import cannot change it.")
        is_changed = self._merge_metadata(server, record) | self._merge_capabilities(server, record)
        if release is None:
            self._add_release(server, record)
            self._restore_retired_snapshot(server, record)
            self.counts.added += 1
            return
        if self._update_release_status(release, record) or is_changed:
            self.counts.updated += is_same
        else:
            self.counts.unchanged += is_same
        if not is_same:
            raise InvalidRecordError("This version already exists with different content, and releases are immutable.")

    def _resolve_server(self, record: Record) -> Server | None:
        """Return None for a seed record of a server that already has a real record."""
        origin = Origin.SEED if record.catalog_metadata.get("starter") else Origin.IMPORTED
        server = self.servers.get(record.name)
        if server is None:
            server = self.servers[record.name] = releases.build_server(record.name, origin, self.source)
        elif origin == Origin.SEED and server.origin != Origin.SEED:
            return None
        elif origin != Origin.SEED and server.origin == Origin.SEED:
            self.save()  # The seed record may be in this batch.
            if server.snapshot and server.snapshot_source:
                self.retired_snapshots[server.pk] = RetiredSnapshot.objects.create(
                    server=server,
                    version=server.version,
                    content=server.snapshot.content,
                    source=server.snapshot_source,
                    observed_at=server.observed_at,
                )
            releases.retire_seed_releases(server)
            server.origin, server.source = origin, self.source
            server.default_title, server.default_description = server.title, server.description
            server.save()
            self.releases = self._load_releases()
        return server

    def _add_release(self, server: Server, record: Record) -> None:
        self.now += timedelta(microseconds=1)  # Records without a date are ordered as in the file.
        published_at = record.published_at or self.now
        release = self.releases[record.name, record.version] = Release(
            server=server,
            version=record.version,
            document=orjson.dumps(record.document).decode(),
            status=record.status,
            status_message=record.status_message,
            published_at=published_at,
            updated_at=record.updated_at or published_at,
            status_changed_at=record.status_changed_at or published_at,
            source_status=record.status,
            source_updated_at=record.updated_at or record.published_at,
        )
        self.new_releases.append(release)
        self.stale_servers.add(server.name)

    def _restore_retired_snapshot(self, server: Server, record: Record) -> None:
        retired = self.retired_snapshots.get(server.pk)
        if retired and retired.version == record.version:
            if not server.snapshot_id and server.name not in self.observations:
                capabilities = orjson.loads(retired.content)
                self.observations[server.name] = Observation(capabilities, retired.observed_at, retired.source)
            self.retired_snapshots.pop(server.pk).delete()

    def _update_release_status(self, release: Release, record: Record) -> bool:
        """Apply a newer status from the source. An older or undated record never undoes a withdrawal."""
        is_different = (release.status, release.status_message) != (record.status, record.status_message)
        if record.updated_at is None:
            if not is_different or record.status == Lifecycle.ACTIVE:
                return False
        elif release.source_updated_at and record.updated_at < release.source_updated_at:
            return False
        if not is_different and record.updated_at in (release.updated_at, release.source_updated_at):
            return False
        is_edited_locally = release.source_status not in ("", release.status)
        is_newly_withdrawn = record.status == Lifecycle.DELETED != release.source_status
        if is_edited_locally and is_different and not is_newly_withdrawn:
            return False
        release.status = release.source_status = record.status
        release.status_message = record.status_message
        release.source_updated_at = record.updated_at or self.now
        # Mirrors of this site ignore a change that is dated before the previous one.
        release.updated_at = max(release.updated_at, release.source_updated_at)
        if record.status_changed_at or is_different:
            release.status_changed_at = record.status_changed_at or release.updated_at
        release.stored_at = self.now
        self.updated_releases.append(release)
        self.stale_servers.add(record.name)
        return True

    def _merge_metadata(self, server: Server, record: Record) -> bool:
        """Return True if `record` changed the visible metadata of `server`."""
        if not record.catalog_metadata:
            return False
        previous_metadata, previous_provenance = serializers.serialize_metadata(server), server.imported_metadata
        metadata.merge_imported_metadata(server, record.catalog_metadata, record.readme, self.source, self.is_mirror)
        is_changed = serializers.serialize_metadata(server) != previous_metadata
        for key in ("title", "description"):
            if (text := to_single_line(record.catalog_metadata.get(key, ""))) and not getattr(server, f"default_{key}"):
                setattr(server, f"default_{key}", text)
                self.stale_servers.add(server.name)
                is_changed = True
        if is_changed:
            self.metadata_changes.add(server.name)
        elif server.imported_metadata != previous_provenance:
            self.provenance_changes.add(server.name)
        return is_changed

    def _merge_capabilities(self, server: Server, record: Record) -> bool:
        """Imported capabilities replace older imported ones, but never those from a local probe."""
        if record.capabilities is None:
            return False
        pending = self.observations.get(server.name)
        if pending or server.snapshot_id:
            observed_at = pending.observed_at if pending else server.observed_at
            is_newer = record.observed_at and (observed_at is None or record.observed_at > observed_at)
            if not is_newer or not (pending or server.snapshot_source):
                return False
            if has_stub_tools(record.capabilities):
                current = pending.capabilities if pending else server.snapshot.data  # type: ignore[union-attr]
                if _is_partial_copy(record.capabilities, current):
                    return False
        source = record.observed_by or self.source
        self.observations[server.name] = Observation(record.capabilities, record.observed_at, source)
        return True

    def _get_saved_servers(self, names: Container[str]) -> list[Server]:
        return [server for name, server in self.servers.items() if server.pk and name in names]

    def save(self) -> None:
        stored = snapshots.store_snapshots([observation.capabilities for observation in self.observations.values()])
        for (name, observation), snapshot in zip(self.observations.items(), stored, strict=True):
            snapshots.assign_snapshot(self.servers[name], snapshot, observation.observed_at, observation.source)
        observed, edited = self._get_saved_servers(self.observations), self._get_saved_servers(self.metadata_changes)
        update_rows(observed, snapshots.SNAPSHOT_FIELDS)
        update_rows(edited, (*metadata.METADATA_FIELDS, *metadata.IMPORTED_FIELDS))
        update_rows(self._get_saved_servers(self.provenance_changes), ["imported_metadata"])
        metadata.mark_changed_for_mirrors(edited)
        change_log.append_changes(Change(server=server, kind=Change.Kind.SNAPSHOT) for server in observed)
        change_log.append_changes(Change(server=server, kind=Change.Kind.METADATA) for server in edited)

        # With `bulk_create`, importing 2,861 records into SQLite takes 1.7 s of CPU time instead of 1.1 s.
        new_servers = {name: server for name, server in self.servers.items() if not server.pk}
        insert_rows(list(new_servers.values()))
        for name, server_id in Server.objects.filter(name__in=new_servers).values_list("name", "id"):
            new_servers[name].pk = server_id
        for release in self.new_releases:
            release.server_id = release.server.pk
        insert_rows(self.new_releases)
        update_rows(self.updated_releases, (*releases.STATUS_FIELDS, "source_status", "source_updated_at"))
        releases.update_latest_release(self._get_saved_servers(self.stale_servers))
        self._reset_pending_writes()


def _is_partial_copy(capabilities: snapshots.Capabilities, current: snapshots.Capabilities) -> bool:
    """Return True if `capabilities` has the same tools as `current`, and only omits some of their fields."""
    tools, current_tools = ({tool.get("name"): tool for tool in lists["tools"]} for lists in (capabilities, current))
    has_same_names = tools != current_tools and tools.keys() == current_tools.keys()
    return has_same_names and all(tool.items() <= current_tools[name].items() for name, tool in tools.items())


def _normalize_document(value: Any) -> Any:
    """Remove what registries change in existing releases: `$schema`, empty fields and NuGet's index path."""
    if isinstance(value, dict):
        items = ((key, _normalize_document(item)) for key, item in value.items() if key != "$schema")
        return {key: item for key, item in items if item}
    if isinstance(value, list):
        return [_normalize_document(item) for item in value]
    return value.removesuffix("/v3/index.json") if isinstance(value, str) else value


def _extract_name(value: Any) -> str:
    name = get_string(value.get("server", value), "name") if isinstance(value, dict) else ""
    return to_single_line(name.encode(errors="replace").decode())[:200]
