"""Records probe results, in one short transaction for each batch."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import orjson
from django.db import InterfaceError, OperationalError
from django.utils import timezone

from registry.analysis.digests import normalize_item
from registry.catalog import change_log
from registry.catalog.models import LIST_NAMES, Snapshot
from registry.catalog.services import snapshots
from registry.db.bulk import update_rows
from registry.monitor import rollups, state_machine
from registry.monitor.models import LAST_ERROR_FIELDS, STATUS_FIELDS, Endpoint, ProbeError, ProbeReport
from registry.monitor.services import server_status, snapshot_history
from registry.monitor.state_machine import ProbeAttempt
from registry.protocol.json_types import Json
from registry.protocol.result import ProbeResult
from registry.protocol.spool import merge_partial_lists

logger = logging.getLogger(__name__)

BATCH_SIZE = 250
MAX_UNPACKED_BYTES = 2 * 2**20
TIMING_FIELDS = ("checked_at", "due_at", "observation_expires_at", "latency_ms")
HEALTH_FIELDS = ("uptime_status", "consecutive_failures", "was_contacted", "last_probe_timed_out", "inconclusive_since")
PROTOCOL_FIELDS = ("protocol_variant", "auth", "protocol_version", "snapshot", "capabilities_fetched_at")
STATE_FIELDS = (*STATUS_FIELDS, *LAST_ERROR_FIELDS, *HEALTH_FIELDS, *PROTOCOL_FIELDS, "full_probe_due_at")

EndpointAttempts = Sequence[tuple[Endpoint, ProbeAttempt]]


@dataclass(slots=True)
class LeasedProbeAttempt:
    endpoint: Endpoint  # As claimed: its `due_at` is the lease token.
    attempt: ProbeAttempt
    interval: float


def record_attempts(attempts: Sequence[LeasedProbeAttempt]) -> None:
    """An attempt whose lease token is no longer valid is discarded, so no probe is recorded twice."""
    for start in range(0, len(attempts), BATCH_SIZE):
        _record_with_bisection(attempts[start : start + BATCH_SIZE])


def _record_with_bisection(batch: Sequence[LeasedProbeAttempt]) -> None:
    """Isolate an attempt that cannot be stored, so that the rest of `batch` is recorded."""
    try:
        _record_batch(batch)
    except (InterfaceError, OperationalError):
        raise
    except Exception:
        if len(batch) > 1:
            _record_with_bisection(batch[: len(batch) // 2])
            _record_with_bisection(batch[len(batch) // 2 :])
            return
        logger.exception("Could not record a probe of endpoint %s", batch[0].endpoint.pk)
        attempt = ProbeAttempt(state_machine.INTERNAL_ERROR_RESULT, batch[0].attempt.finished_at)
        _record_batch([replace(batch[0], attempt=attempt)])


def _record_batch(batch: Sequence[LeasedProbeAttempt]) -> None:
    accumulator = rollups.RollupAccumulator()
    unchanged: list[Endpoint] = []
    changed: list[Endpoint] = []
    with_capabilities, reports, errors = [], [], []
    with change_log.acquire_write_lock():
        siblings = server_status.lock_endpoints({leased.endpoint.server_id for leased in batch})
        endpoints_by_id = {endpoint.pk: endpoint for endpoints in siblings.values() for endpoint in endpoints}
        for leased in sorted(batch, key=lambda leased: leased.attempt.finished_at):
            endpoint, attempt = endpoints_by_id.get(leased.endpoint.pk), leased.attempt
            if endpoint is None or endpoint.due_at != leased.endpoint.due_at:
                continue
            old_state, old_health = _get_state(endpoint), (endpoint.uptime_status, endpoint.error_code)
            was_due = state_machine.is_full_probe_due(endpoint, attempt.finished_at)
            previous_error = endpoint.last_error_message
            _apply_attempt(endpoint, siblings[endpoint.server_id], leased, accumulator)
            errors += build_new_errors(endpoint, previous_error, attempt.started_at)
            # Every probe of a failing endpoint is a full probe, so skip the reports that only repeat the last.
            if attempt.is_full_probe and (was_due or old_health != (endpoint.uptime_status, endpoint.error_code)):
                reports.append(build_report(endpoint, attempt.result, attempt.finished_at))
            if attempt.result.packed_capabilities:
                with_capabilities.append((endpoint, attempt))
            has_changed = attempt.result.packed_capabilities or old_state != _get_state(endpoint)
            (changed if has_changed else unchanged).append(endpoint)
        replaced_ids = store_capabilities(with_capabilities)
        update_rows(unchanged, TIMING_FIELDS)
        update_rows(changed, (*TIMING_FIELDS, *STATE_FIELDS))
        save_reports(reports)
        ProbeError.objects.bulk_create(errors)
        accumulator.save()
        now = timezone.now()
        server_status.update_server_timings({row.server_id: siblings[row.server_id] for row in unchanged}, now)
        server_status.update_server_statuses({row.server_id: siblings[row.server_id] for row in changed}, now)
        snapshot_history.delete_unreferenced_snapshots(replaced_ids)


def _get_state(endpoint: Endpoint) -> list[object]:
    return [getattr(endpoint, field) for field in STATE_FIELDS if field != "snapshot"]


def _apply_attempt(
    endpoint: Endpoint, siblings: list[Endpoint], leased: LeasedProbeAttempt, accumulator: rollups.RollupAccumulator
) -> None:
    attempt, started_at = leased.attempt, leased.attempt.started_at
    server_observation = rollups.get_server_observation(siblings, started_at)
    observation = rollups.get_observation(endpoint, started_at)
    state_machine.apply_attempt(endpoint, attempt, leased.interval)
    copy_protocol_details(endpoint, attempt.result)
    if attempt.result.latency_ms is not None:
        endpoint.latency_ms = round(attempt.result.latency_ms)
    accumulator.add_server_probe(endpoint, siblings, server_observation, attempt)
    accumulator.add_endpoint_probe(endpoint, observation, attempt)


def build_new_errors(endpoint: Endpoint, previous_message: str, timestamp: datetime) -> list[ProbeError]:
    """Return the unsaved history row for the last error of `endpoint`, unless it repeats `previous_message`."""
    if not endpoint.is_current or endpoint.last_error_message in ("", previous_message):
        return []
    error = ProbeError(server_id=endpoint.server_id, address=endpoint.address, status=endpoint.last_error_status)
    error.error_code, error.error_message = endpoint.last_error_code, endpoint.last_error_message
    error.occurred_at = timestamp
    return [error]


def copy_protocol_details(endpoint: Endpoint, result: ProbeResult) -> None:
    """A value that the probe did not determine is left unchanged."""
    endpoint.protocol_variant = str(result.protocol_variant or endpoint.protocol_variant)
    endpoint.auth = str(result.auth_type or endpoint.auth)
    endpoint.protocol_version = result.protocol_version[:40] or endpoint.protocol_version


def store_capabilities(attempts: EndpointAttempts) -> set[int]:
    """Store the snapshots and assign them to their endpoints, unsaved. Return the ids of the replaced snapshots."""
    replaced_ids = set()
    for group in _group_by_size(attempts):
        capabilities = [_get_complete_capabilities(endpoint, attempt.result) for endpoint, attempt in group]
        for (endpoint, attempt), snapshot in zip(group, snapshots.store_snapshots(capabilities), strict=True):
            old_id, new_id = endpoint.snapshot_id, snapshot.pk
            if old_id and old_id != new_id:
                # Some servers reorder the sets in their schemas each time, which would fill the history.
                if _compute_canonical_digest(old_id) == _compute_canonical_digest(new_id):
                    old_id, new_id = new_id, old_id
                replaced_ids.add(old_id)
            endpoint.snapshot_id, endpoint.capabilities_fetched_at = new_id, attempt.finished_at
    return replaced_ids


def _compute_canonical_digest(snapshot_id: int) -> str:
    data = orjson.loads(Snapshot.objects.values_list("content", flat=True).get(pk=snapshot_id))
    return snapshots.compute_digest(data | {key: list(map(normalize_item, data[key])) for key in LIST_NAMES})


def _group_by_size(attempts: EndpointAttempts) -> Iterator[EndpointAttempts]:
    group, size = [], 0
    for endpoint, attempt in attempts:
        group.append((endpoint, attempt))
        size += attempt.result.packed_capabilities.size if attempt.result.packed_capabilities else 0
        if size > MAX_UNPACKED_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _get_complete_capabilities(endpoint: Endpoint, result: ProbeResult) -> Json:
    capabilities = result.capabilities or {}
    if result.incomplete_lists and endpoint.snapshot:
        return merge_partial_lists(capabilities, endpoint.snapshot.data, result.incomplete_lists)
    return capabilities


def build_report(endpoint: Endpoint, result: ProbeResult, probed_at: datetime) -> ProbeReport:
    data = {"cause": result.error_code, "reason": result.error_message}
    data |= {name: getattr(result, name) for name in ("warnings", "server_info", "transcript", "stderr")}
    # The option passes each `ProbeMessage` to `default`.
    content = orjson.dumps(data, default=lambda message: message.parts, option=orjson.OPT_PASSTHROUGH_SUBCLASS).decode()
    return ProbeReport(endpoint_id=endpoint.pk, probed_at=probed_at, status=str(result.status), content=content)


def save_reports(reports: Sequence[ProbeReport]) -> None:
    fields = ["probed_at", "status", "content"]
    ProbeReport.objects.bulk_create(reports, update_conflicts=True, unique_fields=["endpoint"], update_fields=fields)
