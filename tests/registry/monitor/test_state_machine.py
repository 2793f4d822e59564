from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from registry.monitor import state_machine
from registry.monitor.models import Endpoint
from registry.protocol.result import ErrorCode
from tests.registry.monitor.probes import (
    AUTH_REQUIRED,
    DEGRADED,
    HANDSHAKE_OK,
    NOT_FOUND,
    THROTTLED,
    build_failure,
    build_up_result,
)

START = datetime(2027, 3, 1, tzinfo=UTC)
DNS_FAILURE = build_failure(ErrorCode.DNS)


def apply_results(*results, endpoint=None, is_offline=False):
    """Apply each of `results` at the endpoint's `due_at`."""
    endpoint = endpoint or Endpoint(kind="remote", due_at=START)
    for result in results:
        state_machine.apply_attempt(
            endpoint, state_machine.ProbeAttempt(result, endpoint.due_at, result is not HANDSHAKE_OK, is_offline), 300
        )
    return endpoint


def get_delay_seconds(endpoint):
    return (endpoint.due_at - endpoint.checked_at).total_seconds()


@pytest.mark.parametrize(
    ("results", "status"),
    [
        ([NOT_FOUND], "down"),
        ([THROTTLED], "throttled"),
        ([build_failure(ErrorCode.FORBIDDEN)], "unknown"),
        ([build_failure(ErrorCode.ADDRESS_NOT_ALLOWED), NOT_FOUND], "down"),
        ([build_up_result(), NOT_FOUND, NOT_FOUND], "up"),
        ([build_up_result(), NOT_FOUND, NOT_FOUND, NOT_FOUND], "down"),
        ([build_up_result(), NOT_FOUND, NOT_FOUND, build_up_result(), NOT_FOUND, NOT_FOUND], "up"),
        ([build_up_result(), NOT_FOUND, NOT_FOUND, THROTTLED, NOT_FOUND], "up"),
        ([AUTH_REQUIRED, NOT_FOUND, NOT_FOUND], "auth_required"),
        ([NOT_FOUND, build_up_result()], "up"),
        ([NOT_FOUND, AUTH_REQUIRED], "auth_required"),
        ([NOT_FOUND, THROTTLED, NOT_FOUND], "down"),
        ([build_up_result(), NOT_FOUND, NOT_FOUND, state_machine.INTERNAL_ERROR_RESULT], "up"),
        ([build_up_result(), *[state_machine.INTERNAL_ERROR_RESULT] * 20], "unknown"),
        ([build_up_result(), DEGRADED], "degraded"),
        ([DEGRADED, HANDSHAKE_OK], "degraded"),
        ([DEGRADED, build_up_result()], "up"),
        ([build_up_result(), build_failure(ErrorCode.FORBIDDEN)], "unknown"),
    ],
)
def test_status_after_result_sequence(results, status):
    assert apply_results(*results).status == status


def test_delay_is_jittered_within_the_interval():
    delays = {get_delay_seconds(apply_results(build_up_result())) for _ in range(50)}
    assert len(delays) > 40 and min(delays) > 200 and max(delays) < 300


def test_failure_is_retried_quickly_until_threshold():
    assert get_delay_seconds(apply_results(build_up_result(), NOT_FOUND)) < 20
    assert get_delay_seconds(apply_results(build_up_result(), NOT_FOUND, NOT_FOUND, NOT_FOUND)) > 200


def test_delay_grows_with_outage_duration():
    endpoint, delays = apply_results(NOT_FOUND), {}
    while (days := (endpoint.checked_at - START).days) < 9:
        delays[days] = get_delay_seconds(apply_results(NOT_FOUND, endpoint=endpoint))
    assert 2700 <= delays[3] <= 3600 and 16_000 < delays[8] <= 21_600
    assert get_delay_seconds(apply_results(build_up_result(), endpoint=endpoint)) < 300


def test_full_probe_is_due_at_least_hourly():
    endpoint, full_probe_times = apply_results(build_up_result()), [START]
    while len(full_probe_times) < 20:
        is_full_probe = state_machine.needs_full_probe(endpoint, endpoint.due_at)
        apply_results(build_up_result() if is_full_probe else HANDSHAKE_OK, endpoint=endpoint)
        full_probe_times += [endpoint.checked_at] * is_full_probe
    gaps = [later - earlier for earlier, later in pairwise(full_probe_times)]
    assert timedelta(minutes=44) < min(gaps) and max(gaps) <= timedelta(hours=1)


@pytest.mark.parametrize(
    "results",
    [[NOT_FOUND], [build_failure(ErrorCode.AUTH_REQUIRED_TO_LIST)], [THROTTLED], [build_up_result(), NOT_FOUND]],
)
def test_full_probe_is_needed_after_unsuccessful_result(results):
    endpoint = apply_results(*results)
    assert state_machine.needs_full_probe(endpoint, endpoint.due_at)


def test_earlier_status_lasts_until_the_third_throttled_probe():
    endpoint = apply_results(build_up_result())
    states = [(apply_results(THROTTLED, endpoint=endpoint).status, endpoint.uptime_status) for _ in range(3)]
    assert states == [("up", ""), ("up", ""), ("throttled", "")]


@pytest.mark.parametrize(("retry_after", "status"), [(400, "up"), (900, "throttled")])
def test_retry_after_sets_delay(retry_after, status):
    endpoint = apply_results(build_up_result(), build_failure(ErrorCode.RATE_LIMITED, retry_after=retry_after))
    assert (get_delay_seconds(endpoint), endpoint.status) == (retry_after, status)


def test_offline_attempts_lead_to_unknown_and_never_to_down():
    endpoint = apply_results(build_up_result())
    statuses = [apply_results(DNS_FAILURE, endpoint=endpoint, is_offline=True).status for _ in range(50)]
    assert statuses[0] == "up" and statuses[-1] == "unknown" and "down" not in statuses
    assert "network" in endpoint.error_message
    assert apply_results(DNS_FAILURE, endpoint=endpoint).status == "unknown"
