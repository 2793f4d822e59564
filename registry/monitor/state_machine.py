"""How a probe changes an endpoint's status and schedule. It uses no database, network or clock."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from http import HTTPStatus
from random import uniform

from registry.monitor.models import Endpoint
from registry.protocol.messages import MessageCode, join_messages
from registry.protocol.result import ErrorCode, ProbeResult, Status

UPTIME_STATUSES = (Status.UP, Status.AUTH_REQUIRED, Status.DEGRADED, Status.DOWN)
AVAILABLE_STATUSES = (Status.UP, Status.AUTH_REQUIRED, Status.DEGRADED)
STATUS_ORDER = (*AVAILABLE_STATUSES, Status.THROTTLED, "pending", Status.DOWN, Status.UNKNOWN)  # The best first.
ERROR_STATUSES = (Status.DEGRADED, Status.DOWN, Status.THROTTLED)
# The order of preference for a new config or pin.
OPTION_RANK_BY_STATUS: dict[str, int] = {Status.UP: 0, Status.AUTH_REQUIRED: 0, Status.THROTTLED: 1, Status.UNKNOWN: 1}
OPTION_RANK_BY_STATUS |= {Status.DEGRADED: 2, Status.DOWN: 3}

FAILURE_THRESHOLD = 3
RECHECKS_PER_INTERVAL = 15
FULL_PROBE_INTERVAL = timedelta(hours=1)
THROTTLED_GRACE_INTERVALS = 1.5  # It ends at the third consecutive routine probe.
OFFLINE_GRACE_PERIOD = timedelta(minutes=10)
MAX_BACKOFF_FACTOR = 16
# (minimum outage duration, seconds between probes)
OUTAGE_BACKOFF = ((timedelta(days=7), 6 * 3600), (timedelta(days=1), 3600))
NO_CONTACT_ERRORS = (ErrorCode.ADDRESS_NOT_ALLOWED, ErrorCode.URL_TEMPLATE, ErrorCode.INTERNAL_ERROR)
INTERNAL_ERROR_RESULT = ProbeResult(Status.UNKNOWN, MessageCode.MONITOR_ERROR(), ErrorCode.INTERNAL_ERROR)


@dataclass(slots=True)
class ProbeAttempt:
    result: ProbeResult
    finished_at: datetime
    is_full_probe: bool = True
    is_offline: bool = False  # The probe failed while no reference host responded.

    @property
    def started_at(self) -> datetime:
        duration_ms = max((step.started_ms + step.duration_ms for step in self.result.transcript), default=0)
        return self.finished_at - timedelta(milliseconds=duration_ms)


def is_full_probe_due(endpoint: Endpoint, now: datetime) -> bool:
    """`full_probe_due_at` is more than `FULL_PROBE_INTERVAL` ahead only if the clock stepped back."""
    return endpoint.full_probe_due_at is None or not now < endpoint.full_probe_due_at <= now + FULL_PROBE_INTERVAL


def needs_full_probe(endpoint: Endpoint, now: datetime) -> bool:
    """A handshake can only confirm the result of a full probe, and a failing handshake costs the same in both."""
    is_confirmable = endpoint.error_code != ErrorCode.AUTH_REQUIRED_TO_LIST
    return endpoint.uptime_status not in AVAILABLE_STATUSES or not is_confirmable or is_full_probe_due(endpoint, now)


def has_auth_changed(endpoint: Endpoint, handshake: ProbeResult) -> bool:
    """Return True if `handshake` shows that authentication was added or removed, which calls for a full probe."""
    required_auth = endpoint.uptime_status == Status.AUTH_REQUIRED
    return handshake.status in AVAILABLE_STATUSES and (handshake.status == Status.AUTH_REQUIRED) != required_auth


def compute_backoff_factor(backoff_factor: int, result: ProbeResult) -> int:
    """HTTP 429 doubles the time between a host's probes, and any other result halves it.

    `Retry-After` applies only to its endpoint: on a shared host, one tenant must not delay the others' probes.
    """
    if any(step.http_status == HTTPStatus.TOO_MANY_REQUESTS for step in result.transcript):
        return min(backoff_factor * 2, MAX_BACKOFF_FACTOR)
    return max(backoff_factor // 2, 1)


def apply_attempt(endpoint: Endpoint, attempt: ProbeAttempt, interval: float) -> None:
    """Update a remote `endpoint`, unsaved. `interval` is the maximum number of seconds between its routine probes."""
    result, now = attempt.result, attempt.finished_at
    endpoint.uptime_status, delay_seconds = "", interval
    if attempt.is_offline or result.error_code == ErrorCode.INTERNAL_ERROR or result.status == Status.THROTTLED:
        delay_seconds = _apply_inconclusive_attempt(endpoint, attempt, interval)
    elif result.status == Status.DOWN:
        delay_seconds = _apply_failure(endpoint, attempt, interval)
    else:
        if 0 < endpoint.consecutive_failures < FAILURE_THRESHOLD:
            # An intermittent server's successes must not weigh more in its uptime than its failures.
            delay_seconds = interval / RECHECKS_PER_INTERVAL
        endpoint.consecutive_failures, endpoint.inconclusive_since = 0, None
        if attempt.is_full_probe or (endpoint.status, result.status) != (Status.DEGRADED, Status.UP):
            _apply_result_error(endpoint, attempt)
            _apply_result_status(endpoint, attempt)
        else:
            set_last_error(endpoint, endpoint.status, endpoint.error_code, endpoint.error_message, now)
        endpoint.uptime_status = endpoint.status if endpoint.status in UPTIME_STATUSES else ""

    endpoint.was_contacted |= result.error_code not in NO_CONTACT_ERRORS
    endpoint.last_probe_timed_out = result.error_code in (ErrorCode.TIMEOUT, ErrorCode.CONNECT_TIMEOUT)
    endpoint.checked_at = now
    if endpoint.last_probe_timed_out:
        delay_seconds *= 0.75  # The next probe will wait longer for a slot, and run longer.
    # Jitter only shortens the delay, so that `interval` is an upper bound.
    endpoint.due_at = now + timedelta(seconds=max(result.retry_after or 0, delay_seconds * uniform(0.75, 0.92)))
    endpoint.observation_expires_at = endpoint.due_at + timedelta(seconds=interval)
    if attempt.is_full_probe and (is_full_probe_due(endpoint, now) or result.status == Status.DEGRADED):
        full_probe_delay = FULL_PROBE_INTERVAL / 4 if result.status == Status.DEGRADED else FULL_PROBE_INTERVAL
        endpoint.full_probe_due_at = now + full_probe_delay * uniform(0.75, 0.92)


def set_status(endpoint: Endpoint, status: str, error_code: str, error_message: str, since: datetime) -> None:
    if status != endpoint.status or endpoint.status_since is None:
        endpoint.status_since = since
    endpoint.status, endpoint.error_code, endpoint.error_message = status, error_code, error_message


def set_last_error(endpoint: Endpoint, status: str, error_code: str, error_message: str, started_at: datetime) -> None:
    """Set the `last_error_*` fields, or clear them if `status` is not in `ERROR_STATUSES`."""
    if status not in ERROR_STATUSES:
        clear_last_error(endpoint)
        return
    if status != endpoint.last_error_status:
        endpoint.last_error_since = started_at
    endpoint.last_error_status = status
    endpoint.last_error_code, endpoint.last_error_message = error_code, error_message


def clear_last_error(endpoint: Endpoint) -> None:
    endpoint.last_error_status = endpoint.last_error_code = endpoint.last_error_message = ""
    endpoint.last_error_since = None


def _apply_result_error(endpoint: Endpoint, attempt: ProbeAttempt) -> None:
    result = attempt.result
    set_last_error(endpoint, str(result.status), str(result.error_code or ""), result.error_message, attempt.started_at)


def _apply_result_status(endpoint: Endpoint, attempt: ProbeAttempt) -> None:
    result = attempt.result
    since = (endpoint.last_error_since if result.status == endpoint.last_error_status else None) or attempt.finished_at
    set_status(endpoint, str(result.status), str(result.error_code or ""), result.error_message, since)


def _apply_failure(endpoint: Endpoint, attempt: ProbeAttempt, interval: float) -> float:
    """Return the seconds until the next probe. Uptime counts a failure even below `FAILURE_THRESHOLD`."""
    endpoint.inconclusive_since, endpoint.uptime_status = None, Status.DOWN.value
    _apply_result_error(endpoint, attempt)
    endpoint.consecutive_failures += 1
    if endpoint.consecutive_failures < FAILURE_THRESHOLD and endpoint.was_contacted and endpoint.status != Status.DOWN:
        return interval / RECHECKS_PER_INTERVAL
    endpoint.consecutive_failures = FAILURE_THRESHOLD
    _apply_result_status(endpoint, attempt)
    downtime = attempt.finished_at - (endpoint.status_since or attempt.finished_at)
    return max(interval, next((seconds for min_downtime, seconds in OUTAGE_BACKOFF if downtime > min_downtime), 0))


def _apply_inconclusive_attempt(endpoint: Endpoint, attempt: ProbeAttempt, interval: float) -> float:
    """Keep the previous status during a grace period. Return the seconds until the next probe."""
    result, now = attempt.result, attempt.finished_at
    is_throttled = not attempt.is_offline and result.error_code != ErrorCode.INTERNAL_ERROR
    grace_period = timedelta(seconds=interval * THROTTLED_GRACE_INTERVALS) if is_throttled else OFFLINE_GRACE_PERIOD
    if is_throttled:
        endpoint.consecutive_failures = 0
        _apply_result_error(endpoint, attempt)
    endpoint.inconclusive_since = min(endpoint.inconclusive_since or now, now)  # The clock may have stepped back.
    retry_at = now + timedelta(seconds=result.retry_after or 0)
    if endpoint.status not in UPTIME_STATUSES or retry_at >= endpoint.inconclusive_since + grace_period:
        if attempt.is_offline:
            message = join_messages(result.error_message, MessageCode.SITE_OFFLINE())
            set_status(endpoint, Status.UNKNOWN, "offline", message, now)
            return interval
        _apply_result_status(endpoint, attempt)
    return interval if is_throttled else interval / 5


def _get_rank(endpoint: Endpoint) -> tuple[int, bool]:
    # A scheduled remote without a conclusive result may be up, so its server is not down.
    # A URL template or an unprobed package must not hide an outage.
    is_pending = endpoint.status == Status.UNKNOWN and endpoint.is_remote and endpoint.due_at is not None
    return STATUS_ORDER.index("pending" if is_pending else endpoint.status), endpoint.due_at is None


def select_best_endpoint(endpoints: Iterable[Endpoint]) -> Endpoint | None:
    """Return the endpoint that determines its server's status. Among equals, the first is selected."""
    return min((endpoint for endpoint in endpoints if endpoint.is_current), key=_get_rank, default=None)


def select_best_remote(endpoints: Iterable[Endpoint]) -> Endpoint | None:
    """Return the endpoint that determines its server's uptime."""
    remotes = (endpoint for endpoint in endpoints if endpoint.is_current and endpoint.is_remote)
    return min(remotes, key=_get_uptime_rank, default=None)


def _get_uptime_rank(endpoint: Endpoint) -> tuple[tuple[int, bool], bool]:
    """A remote whose last probe failed ranks as `down`, whatever its status."""
    rank = (STATUS_ORDER.index(Status.DOWN), False) if endpoint.uptime_status == Status.DOWN else _get_rank(endpoint)
    return rank, not endpoint.uptime_status


def get_server_auth(endpoints: Iterable[Endpoint]) -> str:
    """Return the `required_auth` of the best endpoint that a new config could use."""
    current = (row for row in endpoints if row.is_current)
    return min(current, key=lambda row: (OPTION_RANK_BY_STATUS[row.status], _get_rank(row))).required_auth


def select_snapshot_source(endpoints: Iterable[Endpoint], now: datetime) -> Endpoint | None:
    """Return the endpoint that determines its server's snapshot.

    Endpoints may list different tools, so the choice must not depend on probe order or on a short outage:
    the first one remains selected until its first probe, and for a day after its last full probe.
    """
    current = (row for row in endpoints if row.is_current)
    candidates = [row for row in current if row.snapshot_id or (row.is_remote and row.due_at and not row.checked_at)]
    for endpoint in candidates:
        if endpoint.capabilities_fetched_at is None or now - endpoint.capabilities_fetched_at < timedelta(days=1):
            return endpoint
    return max(candidates, key=lambda endpoint: endpoint.capabilities_fetched_at or now, default=None)
