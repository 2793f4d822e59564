"""Derives a server's status, snapshot, history rows and change log entries from its endpoints."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from django.db.models import Q

from registry.catalog import change_log
from registry.catalog.models import Change, Server, Snapshot
from registry.catalog.services import snapshots
from registry.db.bulk import update_rows
from registry.monitor import rollups, state_machine
from registry.monitor.models import STATUS_FIELDS, Endpoint, Revision, StatusChange
from registry.monitor.services import snapshot_history
from registry.monitor.transitions import EndpointTransition
from registry.protocol.messages import MessageCode, to_message
from registry.protocol.result import Status

TIMING_FIELDS = ("checked_at", "latency_ms")
DERIVED_FIELDS = (*STATUS_FIELDS, "auth", "protocol_version", "uptime", "down_endpoint_count")
NO_ENDPOINT = "no_endpoint", MessageCode.NO_ENDPOINT()
NOT_LISTED = "not_listed", MessageCode.NOT_LISTED()

EndpointsByServer = Mapping[int, Sequence[Endpoint]]


def lock_endpoints(server_ids: Collection[int]) -> dict[int, list[Endpoint]]:
    """Lock the endpoints and return them by server id, in declared order. Call it under the write lock."""
    endpoints_by_server: dict[int, list[Endpoint]] = {server_id: [] for server_id in server_ids}
    for endpoint in Endpoint.objects.filter(server_id__in=server_ids).select_for_update().order_by("position"):
        endpoint.logged_status = endpoint.status
        endpoints_by_server[endpoint.server_id].append(endpoint)
    return endpoints_by_server


def update_server_timings(endpoints: EndpointsByServer, now: datetime) -> None:
    """For probes that changed only `checked_at` and `latency_ms`."""
    if not endpoints:
        return
    servers = [Server.from_db("default", ["id"], [server_id]) for server_id in endpoints]
    for server in servers:
        _assign_timing(server, endpoints[server.pk])
    update_rows(servers, TIMING_FIELDS)
    # Uptime is otherwise recomputed at each full probe, but it changes quickly just after a status change.
    recent = Server.objects.filter(pk__in=endpoints, status_since__gt=now - state_machine.FULL_PROBE_INTERVAL)
    is_changing = Q(status=Status.DOWN, uptime__gt=0) | Q(status__in=state_machine.AVAILABLE_STATUSES, uptime__lt=100)
    server_ids = recent.filter(is_changing).values_list("id", flat=True)
    update_server_statuses({server_id: endpoints[server_id] for server_id in server_ids}, now)


def update_server_statuses(endpoints: EndpointsByServer, now: datetime) -> None:
    """Recompute the derived fields of each server from `endpoints`. Idempotent. Call it under the write lock."""
    if not endpoints:
        return
    fields = (*DERIVED_FIELDS, *snapshots.SNAPSHOT_FIELDS)
    servers = list(Server.objects.filter(pk__in=endpoints).only("is_visible", *fields))
    uptimes = rollups.compute_server_uptimes(list(endpoints), now)
    status_changes, changes = [], []
    for server in servers:
        old_metrics, old_status = _get_metrics(server), server.status
        server.uptime = uptimes.get(server.pk)
        _assign_timing(server, endpoints[server.pk])
        if status_change := _assign_status(server, endpoints[server.pk], now):
            status_changes.append(status_change)
        transitions = _collect_transitions(endpoints[server.pk])
        if status_change or transitions:
            error = {"cause": server.error_code, "reason": to_message(server.error_message).parts}
            detail = {"from": old_status, "to": server.status, **error, "endpoints": transitions}
            changes.append(Change(server_id=server.pk, kind=Change.Kind.STATUS, detail=detail, created_at=now))
        elif old_metrics != _get_metrics(server):
            changes.append(Change(server_id=server.pk, kind=Change.Kind.METRICS, created_at=now))
    revisions, snapshot_changes = _assign_snapshots(servers, endpoints, now)
    update_rows(servers, (*TIMING_FIELDS, *fields))
    StatusChange.objects.bulk_create(status_changes)
    change_log.append_changes([*changes, *snapshot_changes])
    Revision.objects.bulk_create(revisions)
    snapshot_history.trim_revisions([change.server_id for change in snapshot_changes if not change.detail["first"]])


def _get_metrics(server: Server) -> tuple[object, ...]:
    """Return the values whose change is logged. Uptime drifts every hour, so only whole percents count."""
    return server.auth, server.protocol_version, None if server.uptime is None else int(server.uptime)


def _collect_transitions(endpoints: Sequence[Endpoint]) -> list[dict[str, object]]:
    """Serialize the status changes that are not in the change log yet, and mark them as logged."""
    transitions = []
    for row in endpoints:
        if row.status != row.logged_status:
            details = row.logged_status, row.status, row.error_code, row.error_message
            transitions.append(EndpointTransition(row.pk, row.address, row.is_current, *details).serialize_fields())
            row.logged_status = row.status
    return transitions


def _assign_timing(server: Server, endpoints: Sequence[Endpoint]) -> None:
    remote = state_machine.select_best_remote(endpoints)
    server.latency_ms = remote.latency_ms if remote and remote.status in state_machine.AVAILABLE_STATUSES else None
    probe_times = (row.checked_at for row in endpoints if row.is_current and row.checked_at)
    server.checked_at = max(probe_times, default=None)


def _assign_status(server: Server, endpoints: Sequence[Endpoint], now: datetime) -> StatusChange | None:
    old_status = server.status
    if best := state_machine.select_best_endpoint(endpoints):
        server.status, server.error_code, server.error_message = best.status, best.error_code, best.error_message
        server.auth, server.protocol_version = state_machine.get_server_auth(endpoints), best.protocol_version
    else:
        server.status = Status.UNKNOWN
        server.error_code, server.error_message = NO_ENDPOINT if server.is_visible else NOT_LISTED
    server.down_endpoint_count = sum(row.is_current and row.status == Status.DOWN for row in endpoints)
    if server.status == old_status:
        return None
    server.status_since = since = _get_status_start(server, endpoints, now)
    error = {"error_code": server.error_code, "error_message": server.error_message}
    return StatusChange(server=server, occurred_at=since, old_status=old_status, new_status=server.status, **error)


def _get_status_start(server: Server, endpoints: Sequence[Endpoint], now: datetime) -> datetime:
    """Return when the server's new status began: for an error that a probe just confirmed, at its first occurrence."""
    matching = [row for row in endpoints if row.is_current and row.status == server.status]
    if server.status not in state_machine.ERROR_STATUSES or all(row.logged_status == row.status for row in matching):
        return now
    start_times = [server.status_since, *(row.status_since for row in matching)]
    return min(max(filter(None, start_times), default=now), now)


def _assign_snapshots(
    servers: list[Server], endpoints: EndpointsByServer, now: datetime
) -> tuple[list[Revision], list[Change]]:
    updates = []
    for server in servers:
        source = state_machine.select_snapshot_source(endpoints[server.pk], now)
        if source is None or source.snapshot_id is None:
            continue
        if source.snapshot_id == server.snapshot_id and not server.snapshot_source:
            server.observed_at = source.capabilities_fetched_at
        else:
            updates.append((server, source, source.snapshot_id))
    snapshots_by_id = Snapshot.objects.only(*snapshots.COUNT_FIELDS).in_bulk({pk for _, _, pk in updates})
    revisions, changes = [], []
    for server, source, snapshot_id in updates:
        is_first = bool(server.snapshot_source or not server.snapshot_id)
        detail = {"from": server.snapshot_id, "to": snapshot_id, "first": is_first}
        changes.append(Change(server_id=server.pk, kind=Change.Kind.SNAPSHOT, detail=detail, created_at=now))
        revisions.append(Revision(server_id=server.pk, snapshot_id=snapshot_id, observed_at=now, source=source.address))
        snapshots.assign_snapshot(server, snapshots_by_id[snapshot_id], source.capabilities_fetched_at)
    return revisions, changes
