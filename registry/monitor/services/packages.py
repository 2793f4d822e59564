"""Approves packages for the sandbox, and probes them. Packages have a last result but no uptime."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from random import uniform

import orjson
from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from registry.catalog import change_log, seed
from registry.catalog.models import Server
from registry.db.bulk import update_rows
from registry.monitor import clock, state_machine
from registry.monitor.endpoint_specs import get_packages_by_address
from registry.monitor.models import Endpoint, ProbeError
from registry.monitor.services import endpoints, results, server_status, snapshot_history
from registry.protocol.result import ErrorCode, ProbeResult, Status
from registry.sandbox.packages import get_unsupported_message
from registry.sandbox.probe import PackageProbeResult, probe_package
from registry.sandbox.selftest import run_self_test
from registry.scheduler.leases import claim_due_rows
from registry.text import to_single_line

LEASE = clock.LEASE_BY_KIND[Endpoint.Kind.PACKAGE]
PROBE_INTERVAL = timedelta(days=7)
# By error code, for errors of the sandbox or the package index, which may be transient.
RETRY_DELAYS = {"no_sandbox": timedelta(hours=1), "own_fault": timedelta(hours=1), "not_installed": timedelta(days=1)}


def _select_packages() -> QuerySet[Endpoint]:
    return Endpoint.objects.filter(kind=Endpoint.Kind.PACKAGE)


def approve_packages(server_ids: Iterable[int], is_approved: bool = True, condition: Q | None = None) -> int:
    """Set `is_approved` on the packages of `server_ids`, and return how many changed.

    An approval covers later versions of the package, but not a different package in a later release.
    """
    endpoints.consume_all_changes()
    changed_count = 0
    for batch in endpoints.split_into_batches(server_ids):
        with change_log.acquire_write_lock():
            packages = _select_packages().filter(condition or Q(), server_id__in=batch)
            changed_count += packages.exclude(is_approved=is_approved).update(is_approved=is_approved)
            _reschedule_packages(batch)
    return changed_count


def approve_seed_packages() -> int:
    endpoints.consume_all_changes()
    server_ids = select_unapproved_seed_packages().values_list("server_id", flat=True)
    return approve_packages(server_ids, condition=_build_seed_filter())


def select_unapproved_seed_packages() -> QuerySet[Endpoint]:
    return Endpoint.objects.filter(_build_seed_filter(), is_approved=False)


@cache
def _build_seed_filter() -> Q:
    """Match by name and address. Any import can set `Server.origin`, and a mirrored record resets it."""
    documents = seed.read_seed_documents()
    packages = (item for document in documents for item in get_packages_by_address(document).items())
    addresses = [address for address, package in packages if not get_unsupported_message(package)]
    return Q(server__name__in=[document["name"] for document in documents], address__in=addresses)


def get_sandbox_error() -> str:
    """Return the last self-test error of the workers, which may run on another machine."""
    failed = _select_packages().filter(due_at__isnull=False, error_code="no_sandbox")
    return failed.order_by("-checked_at").values_list("error_message", flat=True).first() or ""


def apply_sandbox_setting() -> None:
    """Call at startup: PLAZA_SANDBOX may have changed since the packages were scheduled."""
    for batch in endpoints.split_into_batches(_select_stale_packages().values_list("server_id", flat=True)):
        with change_log.acquire_write_lock():
            _reschedule_packages(batch)


def _select_stale_packages() -> QuerySet[Endpoint]:
    """Return the packages whose schedule contradicts PLAZA_SANDBOX or `is_approved`."""
    is_off, is_unapproved = Q(error_code="sandbox_off"), Q(error_code="not_picked")
    is_stale = {
        "off": ~is_off,
        "approved": Q(is_approved=True) & (is_off | is_unapproved) | Q(is_approved=False) & ~is_unapproved,
        "all": is_off | is_unapproved,
    }[settings.PLAZA_SANDBOX]
    return _select_packages().filter(is_stale).exclude(error_code__in=("unsupported_package", "not_listed"))


def _reschedule_packages(server_ids: Collection[int]) -> None:
    now = timezone.now()
    stale_servers = dict(_select_stale_packages().filter(server_id__in=server_ids).values_list("id", "server_id"))
    siblings = server_status.lock_endpoints(set(stale_servers.values()))
    stale = [endpoint for rows in siblings.values() for endpoint in rows if endpoint.pk in stale_servers]
    for endpoint in stale:
        endpoints.schedule_endpoint(endpoint, now)
    update_rows(stale, endpoints.SYNCED_FIELDS)
    server_status.update_server_statuses(siblings, now)


def select_allowed_packages() -> QuerySet[Endpoint]:
    """Apply this process's PLAZA_SANDBOX, which may differ from that of the process that scheduled a package."""
    if settings.PLAZA_SANDBOX == "off":
        return _select_packages().none()
    return _select_packages() if settings.PLAZA_SANDBOX == "all" else _select_packages().filter(is_approved=True)


def probe_next_package(condition: Q | None = None) -> bool:
    """Probe the most overdue package. Return False if none is due."""
    claimed = claim_due_rows(select_allowed_packages().filter(condition or Q()), 1, LEASE)
    for endpoint in claimed:
        name = Server.objects.values_list("name", flat=True).get(pk=endpoint.server_id)
        _record_probe(endpoint, probe_package(orjson.loads(endpoint.package), name), timezone.now())
    return bool(claimed)


def _record_probe(claimed: Endpoint, probe: PackageProbeResult, now: datetime) -> None:
    result, error_code = _to_probe_result(probe)
    with change_log.acquire_write_lock():
        siblings = server_status.lock_endpoints([claimed.server_id])
        endpoint = next((row for row in siblings[claimed.server_id] if row.pk == claimed.pk), None)
        if endpoint is None or endpoint.due_at != claimed.due_at:
            return
        state_machine.set_status(endpoint, str(result.status), error_code, result.error_message, now)
        previous_error = endpoint.last_error_message
        state_machine.set_last_error(endpoint, endpoint.status, error_code, result.error_message, now)
        ProbeError.objects.bulk_create(results.build_new_errors(endpoint, previous_error, now))
        results.copy_protocol_details(endpoint, result)
        endpoint.checked_at, endpoint.declares_server_name = now, probe.is_ownership_verified
        endpoint.version = to_single_line(probe.version)[:255]
        delay = RETRY_DELAYS.get(error_code, PROBE_INTERVAL)
        endpoint.due_at = endpoint.full_probe_due_at = now + delay * uniform(0.9, 1)
        attempt = state_machine.ProbeAttempt(result, now)
        replaced_ids = results.store_capabilities([(endpoint, attempt)] if result.packed_capabilities else [])
        endpoint.save()
        results.save_reports([results.build_report(endpoint, result, now)])
        server_status.update_server_statuses(siblings, now)
        snapshot_history.delete_unreferenced_snapshots(replaced_ids)


def _to_probe_result(probe: PackageProbeResult) -> tuple[ProbeResult, str]:
    """`probe.starts` overrides the protocol result: a server that exits because it lacks a secret is not down."""
    result = replace(probe.probe_result or ProbeResult(Status.UNKNOWN), stderr=probe.stderr)
    if probe.starts or result.error_code == ErrorCode.INTERNAL_ERROR:
        return result, str(result.error_code or "")
    result.error_message = probe.error_message
    if probe.starts is False:
        return replace(result, status=Status.DOWN), str(result.error_code or ErrorCode.CANNOT_START)
    error_code = "no_sandbox" if run_self_test() else "not_checked" if probe.version else "not_installed"
    return replace(result, status=Status.UNKNOWN, packed_capabilities=None), error_code
