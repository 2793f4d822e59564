from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from django.utils import timezone

from registry.catalog.models import Snapshot
from registry.monitor import rollups
from registry.monitor.models import Endpoint, Revision, Rollup, StatusChange
from registry.monitor.selectors import history
from registry.monitor.services import results as monitor_results
from registry.monitor.services import retention
from registry.monitor.state_machine import ProbeAttempt
from registry.protocol.result import ErrorCode
from tests.registry.monitor.probes import (
    AUTH_REQUIRED,
    DEGRADED,
    HANDSHAKE_OK,
    NOT_FOUND,
    build_failure,
    build_remotes,
    build_up_result,
    create_monitored_server,
    record_results,
)

pytestmark = pytest.mark.django_db

SECONDS_PER_DAY = 86_400


def test_uptime_is_none_without_observations(clock):
    server = create_monitored_server()
    assert history.get_uptime_by_window(server) == {"24h": None, "7d": None, "30d": None, "90d": None}
    assert [day.status for day in history.get_daily_uptimes(server)] == [""] * 90
    assert history.get_latency_series(server) == []


def test_unobserved_time_is_not_counted(clock):
    server = create_monitored_server()
    record_results(server, build_up_result())
    clock.shift(200)
    record_results(server, HANDSHAKE_OK)
    clock.shift(timedelta(days=3))
    record_results(server, build_up_result())
    assert [day.observed_seconds for day in history.get_daily_uptimes(server, 4)] == [201, 0, 0, 1]
    assert server.uptime == 100


def test_uptime_follows_the_best_remote(clock):
    server = create_monitored_server(remotes=build_remotes("http://127.0.0.1:9/a", "http://127.0.0.1:9/b"))
    for _ in range(3):
        record_results(server, NOT_FOUND)
        clock.shift(100)
        record_results(server, build_up_result(), position=1)
        clock.shift(100)
    (today,) = history.get_daily_uptimes(server, 1)
    assert (today.up, today.down) == (401, 0)


def test_server_uptime_is_updated_during_outage(clock):
    server = create_monitored_server()
    record_results(server, build_up_result())
    clock.shift(99)
    record_results(server, NOT_FOUND, NOT_FOUND, NOT_FOUND)
    clock.shift(100)
    record_results(server, NOT_FOUND)
    assert server.uptime == history.get_uptime_by_window(server)["30d"] == 49.75


def test_latency_is_the_mean_of_each_hour(clock):
    server = create_monitored_server()
    record_results(server, build_up_result(), HANDSHAKE_OK)
    clock.shift(3600)
    record_results(server, HANDSHAKE_OK)
    assert [(timestamp.hour, latency_ms) for timestamp, latency_ms in history.get_latency_series(server)] == [
        (12, 50),
        (13, 60),
    ]


def test_compute_uptime_rounds_down():
    assert rollups.compute_uptime(90 * SECONDS_PER_DAY, 0, 0, 1) == 99.99


class ReferenceUptime:
    """A naive implementation that stores every interval between two probes."""

    def __init__(self):
        self.intervals, self.status, self.probed_at = [], None, 0

    def record_probe(self, result_status, now, worker_was_off):
        if self.status and not worker_was_off:
            self.intervals.append((self.probed_at, now, self.status))
        is_covered = self.status and not worker_was_off and (result_status != "down" or self.status == "down")
        self.status, self.probed_at = None if result_status == "throttled" else result_status, now
        if self.status and not is_covered:
            self.intervals.append((now - 1, now, result_status))

    def count_seconds(self, since, until):
        total = Counter()
        for start, end, status in self.intervals:
            total[status] += max(min(end, until) - max(start, since), 0)
        return total

    def compute_uptime(self, since, until):
        count_seconds = self.count_seconds(since, until)
        return (
            pytest.approx(100 - 100 * count_seconds["down"] / count_seconds.total(), abs=0.01)
            if count_seconds.total()
            else None
        )


@pytest.mark.slow
def test_ninety_days_of_rollups_match_reference_with_bounded_storage(clock):
    """A six-hour probe interval keeps the test fast, and makes each interval span several rollups."""
    random, interval = Random(7), 6 * 3600
    results_by_status = {
        "up": build_up_result("forecast"),
        "down": NOT_FOUND,
        "auth_required": AUTH_REQUIRED,
        "degraded": DEGRADED,
    }
    results_by_status["throttled"] = build_failure(ErrorCode.RATE_LIMITED, retry_after=3600)
    change_probabilities = {
        create_monitored_server(f"com.example/s{n}"): probability
        for n, probability in enumerate([0, 0.01, 0.05, 0.2, 0.5, 0.9])
    }
    references = {server: ReferenceUptime() for server in change_probabilities}
    statuses = dict.fromkeys(change_probabilities, "up")
    started_at, pruned_at, unobserved_servers = timezone.now(), timezone.now(), set()

    while (now := timezone.now()) < started_at + timedelta(days=100):
        results = []
        for endpoint in Endpoint.objects.filter(due_at__lte=now).select_related("server").order_by("id"):
            server = endpoint.server
            if random.random() < change_probabilities[server]:
                statuses[server] = random.choice([*results_by_status, "down"])
            result = (
                results_by_status[statuses[server]]
                if change_probabilities[server]
                else build_up_result(f"changes_{now}")
            )
            results.append(monitor_results.LeasedProbeAttempt(endpoint, ProbeAttempt(result, now), interval))
            references[server].record_probe(statuses[server], int(now.timestamp()), server in unobserved_servers)
            unobserved_servers.discard(server)
        monitor_results.record_attempts(results)
        if now - pruned_at > timedelta(days=5):
            retention.prune_history()
            pruned_at = now
        clock.shift(random.randrange(interval - 1000, interval))
        if random.random() < 0.01:
            clock.shift(timedelta(days=2))
            unobserved_servers = set(change_probabilities)

    retention.prune_history()
    end = int(now.timestamp())
    midnight = end - end % SECONDS_PER_DAY
    starts = {"24h": end - end % 3600 - 23 * 3600} | {
        f"{n}d": midnight - (n - 1) * SECONDS_PER_DAY for n in (7, 30, 90)
    }
    for server, reference in references.items():
        assert history.get_uptime_by_window(server) == {
            window: reference.compute_uptime(since, end) for window, since in starts.items()
        }
        for day in history.get_daily_uptimes(server):
            since = int(datetime.combine(day.day, datetime.min.time(), UTC).timestamp())
            actual = Counter(up=day.up, auth_required=day.auth_required, degraded=day.degraded, down=day.down)
            assert actual == reference.count_seconds(since, since + SECONDS_PER_DAY)
        assert Rollup.objects.filter(server=server).count() <= 87 + 3 * 24
        assert StatusChange.objects.filter(server=server).count() <= retention.MAX_HISTORY_ROWS
        assert Revision.objects.filter(server=server).count() <= 30
    assert Snapshot.objects.count() == 31
    assert not StatusChange.objects.filter(occurred_at__lt=now - timedelta(days=90)).exists()
    assert sum(reference.count_seconds(0, end)["down"] > SECONDS_PER_DAY for reference in references.values()) >= 3
