"""Synchronizes endpoints with the latest release of each visible server, and with pins."""

from collections.abc import Collection, Iterable
from datetime import datetime
from itertools import islice

import orjson
from django.conf import settings
from django.db.models import PROTECT, Count, Exists, ForeignObjectRel, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from registry.catalog import change_log
from registry.catalog.models import Change, Origin, Release, Server
from registry.db.bulk import update_rows
from registry.hosts.connection_options import ConnectionOption
from registry.monitor import addresses, endpoint_specs, state_machine
from registry.monitor.endpoint_specs import MAX_MONITORED_PER_KIND, EndpointSpec
from registry.monitor.models import LAST_ERROR_FIELDS, STATUS_FIELDS, Endpoint, RemoteHost
from registry.monitor.services import server_status
from registry.protocol.messages import MessageCode
from registry.protocol.result import Status
from registry.sandbox.packages import get_unsupported_message

CONSUMER_NAME = "monitor"
BATCH_SIZE = 500
NOT_PROBED_YET = "new", MessageCode.NOT_PROBED_YET()
SPEC_FIELDS = ("position", "source_release_id", "transport", "package", "package_version", "requires_secret", "host")
SCHEDULE_FIELDS = ("due_at", "full_probe_due_at", "is_current", "is_approved", "uptime_status", "protocol_variant")
SYNCED_FIELDS = (*SPEC_FIELDS, *SCHEDULE_FIELDS, *STATUS_FIELDS, *LAST_ERROR_FIELDS)


def consume_change_batch() -> bool:
    """Return True if the change log has more entries."""
    return change_log.consume_changes(CONSUMER_NAME, _on_changes)


def consume_all_changes() -> None:
    while consume_change_batch():
        pass


def _on_changes(changes: list[Change]) -> None:
    kinds = (Change.Kind.RELEASE, Change.Kind.METADATA)
    sync_endpoints({change.server_id for change in changes if change.kind in kinds})


def get_or_create_endpoint(release: Release, option: ConnectionOption) -> Endpoint:
    """Return the endpoint that `option` of `release` connects to.

    Call it and save the foreign key under one write lock: an unreferenced row may be deleted afterwards.
    """
    spec = endpoint_specs.get_option_specs(release.data, [option])[option.id]
    with change_log.acquire_write_lock():
        matching = Endpoint.objects.filter(server=release.server_id, **spec.key._asdict())
        if endpoint := matching.first():
            return endpoint
        endpoint = Endpoint(server_id=release.server_id, is_current=False, **spec.key._asdict())
        _apply_spec(endpoint, spec, release.pk)
        endpoint.save()
        sync_endpoints([release.server_id], keep_id=endpoint.pk)
        return matching.get()


def sync_server_endpoints(server: Server) -> None:
    """Match the endpoints of `server` to its latest release now, without waiting for the change log consumer."""
    with change_log.acquire_write_lock():
        sync_endpoints([server.pk])


def sync_pinned_endpoints() -> None:
    """Delete non-current endpoints that nothing refers to, and schedule those that a data migration created."""
    pending = Endpoint.objects.filter(~_build_referenced_filter() | Q(status_since=None), is_current=False)
    for batch in split_into_batches(pending.values_list("server_id", flat=True)):
        with change_log.acquire_write_lock():
            sync_endpoints(batch)


def split_into_batches(server_ids: Iterable[int]) -> list[list[int]]:
    unique_ids = sorted(set(server_ids))
    return [unique_ids[start : start + BATCH_SIZE] for start in range(0, len(unique_ids), BATCH_SIZE)]


def sync_endpoints(server_ids: Collection[int], keep_id: int | None = None) -> None:
    """Match endpoints to the latest releases and the pins, under the write lock. `keep_id` is treated as pinned."""
    if not server_ids:
        return
    now = timezone.now()
    endpoints_by_server = server_status.lock_endpoints(server_ids)
    latest_ids = dict(Server.objects.filter_visible().filter(pk__in=server_ids).values_list("id", "latest_id"))
    # Most changes to an existing server affect only its category or an older release.
    stale = {
        server_id: rows
        for server_id, rows in endpoints_by_server.items()
        if not rows or any(not row.is_current or row.source_release_id != latest_ids.get(server_id) for row in rows)
    }
    pinned = Endpoint.objects.filter(_build_referenced_filter() | Q(pk=keep_id), server__in=stale)
    pinned_ids = set(pinned.values_list("id", flat=True))
    for server_id in stale.keys() - latest_ids.keys():
        for endpoint in stale[server_id]:
            endpoint.is_current = False
    releases = Server.objects.filter_visible().filter(pk__in=stale).exclude(latest=None)
    for server_id, origin, release_id, document in releases.values_list("id", "origin", "latest", "latest__document"):
        specs_by_kind = endpoint_specs.parse_endpoint_specs(orjson.loads(document))
        specs = [spec for group in specs_by_kind.values() for spec in islice(group.values(), MAX_MONITORED_PER_KIND)]
        _update_unpinned_versions(specs, stale[server_id], pinned_ids)
        _apply_release(server_id, release_id, specs, stale[server_id], now)
        # The worker may start before the web server, so the built-in server's first failure must not mark it down.
        for endpoint in stale[server_id] if origin == Origin.BUILTIN else ():
            endpoint.was_contacted = True

    endpoints = [endpoint for rows in stale.values() for endpoint in rows]
    deleted_hosts = {row.pk: row.host_id for row in endpoints if not row.is_current and row.pk not in pinned_ids}
    Endpoint.objects.filter(pk__in=deleted_hosts).delete()
    endpoints = [endpoint for endpoint in endpoints if endpoint.pk not in deleted_hosts]
    for endpoint in endpoints:
        if endpoint.server_id not in latest_ids:
            state_machine.set_status(endpoint, Status.UNKNOWN, *server_status.NOT_LISTED, now)
            state_machine.clear_last_error(endpoint)
            endpoint.due_at, endpoint.uptime_status, endpoint.is_approved = None, "", False
        elif not endpoint.is_current and endpoint.due_at is None:
            schedule_endpoint(endpoint, now)
    without_host = [row for row in endpoints if row.is_remote and row.due_at and not row.host_id]
    _assign_hosts(without_host)
    update_rows([endpoint for endpoint in endpoints if endpoint.pk], SYNCED_FIELDS)
    Endpoint.objects.bulk_create([endpoint for endpoint in endpoints if not endpoint.pk])
    _update_endpoint_counts(set(filter(None, [*deleted_hosts.values(), *(row.host_id for row in without_host)])))
    remaining = {server_id: [row for row in rows if row.pk not in deleted_hosts] for server_id, rows in stale.items()}
    server_status.update_server_statuses(remaining, now)


def _build_referenced_filter() -> Q:
    """Match the endpoints that a PROTECT foreign key of any app refers to."""
    referenced = Q(pk__in=[])
    for relation in Endpoint._meta.get_fields(include_hidden=True):
        if isinstance(relation, ForeignObjectRel) and relation.on_delete is PROTECT:
            rows = relation.field.model._base_manager.filter(**{relation.field.name: OuterRef("pk")})
            referenced |= Q(Exists(rows))
    return referenced


def _update_unpinned_versions(specs: list[EndpointSpec], endpoints: list[Endpoint], pinned_ids: set[int]) -> None:
    """Move an unpinned package's row to its new version, so that a release alone does not change the status."""
    stored_keys = {endpoint.key for endpoint in endpoints}
    new_versions = {spec.key.address: spec.key.package_version for spec in specs if spec.key not in stored_keys}
    for endpoint in endpoints:
        if endpoint.is_current and endpoint.pk not in pinned_ids and endpoint.address in new_versions:
            endpoint.package_version = new_versions[endpoint.address]


def _apply_release(
    server_id: int, release_id: int, specs: list[EndpointSpec], endpoints: list[Endpoint], now: datetime
) -> None:
    """Update and extend `endpoints` in place, unsaved. A row with an unchanged key keeps its history."""
    by_key = {endpoint.key: endpoint for endpoint in endpoints}
    approved_addresses = {endpoint.address for endpoint in endpoints if endpoint.is_approved}
    for position, spec in enumerate(specs):
        endpoint = by_key.pop(spec.key, None)
        if endpoint is None:
            endpoint = Endpoint(server_id=server_id, **spec.key._asdict())
            endpoints.append(endpoint)
        elif endpoint.is_current and endpoint.source_release_id == release_id:
            continue
        endpoint.is_current, endpoint.position = True, position
        endpoint.is_approved = endpoint.address in approved_addresses
        _apply_spec(endpoint, spec, release_id)
        schedule_endpoint(endpoint, now)
    for endpoint in by_key.values():
        endpoint.is_current = False
    endpoints.sort(key=lambda endpoint: endpoint.position)


def _apply_spec(endpoint: Endpoint, spec: EndpointSpec, release_id: int) -> None:
    endpoint.source_release_id, endpoint.protocol_variant = release_id, ""
    endpoint.transport, endpoint.package, endpoint.requires_secret = spec.transport, spec.package, spec.requires_secret


def schedule_endpoint(endpoint: Endpoint, now: datetime) -> None:
    """Request a full probe now, or unschedule `endpoint` and set its error. The caller saves `SYNCED_FIELDS`."""
    if skip_reason := _get_skip_reason(endpoint):
        state_machine.set_status(endpoint, Status.UNKNOWN, *skip_reason, now)
        state_machine.clear_last_error(endpoint)
    elif endpoint.due_at is None:
        state_machine.set_status(endpoint, Status.UNKNOWN, *NOT_PROBED_YET, now)
    endpoint.due_at, endpoint.full_probe_due_at = None if skip_reason else now, None


def _get_skip_reason(endpoint: Endpoint) -> tuple[str, str] | None:
    if endpoint.is_remote:
        if "{" in endpoint.address:
            return "url_template", MessageCode.SKIPPED_TEMPLATE()
        if endpoint.address.endswith("…"):
            return "bad_url", MessageCode.URL_TOO_LONG(limit=addresses.MAX_ADDRESS_BYTES)
    elif message := get_unsupported_message(orjson.loads(endpoint.package)):
        return "unsupported_package", message
    elif settings.PLAZA_SANDBOX == "off":
        return "sandbox_off", MessageCode.SANDBOX_OFF()
    elif settings.PLAZA_SANDBOX == "approved" and not endpoint.is_approved:
        return "not_picked", MessageCode.NOT_APPROVED()
    return None


def _assign_hosts(endpoints: list[Endpoint]) -> None:
    names = [addresses.get_hostname(endpoint.address) for endpoint in endpoints]
    hosts = RemoteHost.objects.filter(name__in=set(names)).values_list("name", "id")
    RemoteHost.objects.bulk_create(RemoteHost(name=name) for name in set(names) - dict(hosts.all()).keys())
    ids = dict(hosts.all())
    for endpoint, name in zip(endpoints, names, strict=True):
        endpoint.host_id = ids[name]


def _update_endpoint_counts(host_ids: Collection[int]) -> None:
    count = Endpoint.objects.filter(host=OuterRef("pk")).values("host").annotate(count=Count("id")).values("count")
    RemoteHost.objects.filter(pk__in=host_ids).update(endpoint_count=Coalesce(Subquery(count), 0))
