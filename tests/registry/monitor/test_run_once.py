"""Real probes of mock servers, from this process."""

import asyncio
import socket
import time
from collections import Counter, defaultdict

import pytest
from django.utils import timezone

from registry.catalog.models import Server
from registry.catalog.services import builtin
from registry.monitor import probe_worker, state_machine
from registry.monitor.leases import LeaseManager
from registry.monitor.models import Endpoint, RemoteHost, StatusChange
from registry.monitor.run_once import probe_due_endpoints
from registry.monitor.selectors import history
from registry.monitor.services import credentials, endpoints, probe_requests
from registry.protocol.prober import Prober
from tests.mock_servers.runner import run_mock_servers
from tests.registry.monitor.probes import (
    build_up_result,
    count_statuses,
    create_monitored_server,
    get_status,
    import_mock_servers,
    run_probe_worker,
)
from tests.support.catalog import build_document, build_record, import_test_records
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("fast_probes")


def test_each_mock_server_kind_gets_expected_status(settings, monkeypatch):
    settings.PLAZA_PROBE_TIMEOUT = 120
    monkeypatch.setattr("registry.protocol.capabilities.MAX_TOOL_PAGES", 60)
    # Unresponsive kinds are tested separately, so that no short timeout can fail a healthy server here.
    with run_mock_servers() as mock_servers:
        rows = [row for row in mock_servers.expected if row["kind"] not in ("hang", "drip")]
        import_mock_servers(mock_servers, rows)
        summary = probe_due_endpoints(probe_all=True)
        stats = mock_servers.get_stats()
    assert summary.remote_count == len(rows)
    for row in rows:
        server = Server.objects.get(name=row["name"])
        assert server.status in row["status"] and server.tool_count == row["tools"], (row, server.error_message)
        assert server.status == "up" or server.error_message
        assert history.get_last_report(server).transcript
    assert stats["sessions_left_open"] == 0 and "tools/call" not in stats["calls"]


def test_unresponsive_servers_are_down_and_marked_as_timed_out(settings):
    settings.PLAZA_PROBE_TIMEOUT = 1
    with run_mock_servers("hang,drip") as mock_servers:
        import_mock_servers(mock_servers)
        assert probe_due_endpoints().server_count_by_status == {"down": 2}
    assert Endpoint.objects.filter(last_probe_timed_out=True).count() == 2


def test_only_due_endpoints_are_probed_and_handshake_uses_stored_variant():
    with run_mock_servers("modern") as mock_servers:
        import_mock_servers(mock_servers)
        assert (probe_due_endpoints().remote_count, probe_due_endpoints().remote_count) == (1, 0)
        before = Counter(mock_servers.get_stats()["calls"])
        Endpoint.objects.update(due_at=timezone.now())
        probe_due_endpoints()
        assert Counter(mock_servers.get_stats()["calls"]) - before == {"server/discover": 1}


def test_outage_and_recovery_with_new_tools_are_recorded():
    with run_mock_servers("legacy-json") as mock_servers:
        import_mock_servers(mock_servers)
        probe_due_endpoints()
        mock_servers.update_server(0, kind="gone")
        assert [probe_due_endpoints(probe_all=True).server_count_by_status for _ in range(3)] == [
            {"up": 1},
            {"up": 1},
            {"down": 1},
        ]
        mock_servers.update_server(0, kind="modern", tools=[{"name": "new", "inputSchema": {"type": "object"}}])
        probe_due_endpoints(probe_all=True)
    server = Server.objects.get()
    assert [change.new_status for change in history.get_status_changes(server)] == ["up", "down", "up"]
    assert (server.tool_count, len(history.get_revisions(server))) == (1, 2)


def test_authentication_change_in_handshake_triggers_full_probe():
    with run_mock_servers("auth") as mock_servers:
        import_mock_servers(mock_servers)
        observed = []
        for kind in ("auth", "modern", "auth"):
            mock_servers.update_server(0, kind=kind)
            Endpoint.objects.update(due_at=timezone.now())
            probe_due_endpoints()
            server = Server.objects.get()
            observed.append((server.status, server.auth, bool(server.tool_count)))
    assert observed == [("auth_required", "token", False), ("up", "none", True), ("auth_required", "token", True)]


def test_disallowed_address_is_unknown_and_never_contacted(settings):
    settings.PLAZA_ALLOWED_NETWORKS = "127.0.0.2/32"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        create_monitored_server(url=url)
        summary = probe_due_endpoints()
        assert probe_requests.probe_url(url).error_code == "address_not_allowed"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert summary.server_count_by_status == {"unknown": 1}
    assert "PLAZA_ALLOWED_NETWORKS" in summary.unknown_error_counts[0][0]


def test_builtin_server_bypasses_allowlist_and_tolerates_first_failure(settings):
    settings.PLAZA_ALLOWED_NETWORKS = "127.0.0.2/32"
    with run_mock_servers("gone") as mock_servers:
        import_mock_servers(mock_servers)
        builtin.sync_builtin_server(build_document(builtin.BUILTIN_SERVER_NAME, url=mock_servers.expected[0]["url"]))
        assert probe_due_endpoints().server_count_by_status == {"unknown": 2}
        mock_servers.update_server(0, kind="modern")
        probe_due_endpoints(probe_all=True)
    assert dict(Server.objects.values_list("origin", "status")) == {"builtin": "up", "imported": "unknown"}


def test_prober_exception_is_recorded_as_internal_error(monkeypatch):
    monkeypatch.setattr(Prober, "probe_capabilities", None)
    create_monitored_server()
    assert probe_due_endpoints().server_count_by_status == {"unknown": 1}
    assert Server.objects.get().error_code == "own_fault"


def test_internal_error_is_retried_at_once(monkeypatch):
    results = [state_machine.INTERNAL_ERROR_RESULT, build_up_result()]

    async def probe_stub(self, target):
        return results.pop(0)

    monkeypatch.setattr(Prober, "probe_capabilities", probe_stub)
    create_monitored_server()
    assert probe_due_endpoints().server_count_by_status == {"up": 1}


@pytest.mark.parametrize(
    ("kind", "has_credential", "expected"),
    [
        ("modern", True, (True, "up")),
        ("auth", False, (True, "auth_required")),
        ("auth", True, (True, "unknown")),
        ("gone", False, (False, "unknown")),
    ],
)
def test_probe_server_now_records_only_conclusive_successes(kind, has_credential, expected):
    with run_mock_servers(kind) as mock_servers:
        url = mock_servers.expected[0]["url"]
        server = create_monitored_server(url=url)
        if has_credential:
            credentials.set_credential(server, url, "X-Api-Key", "k3y-0f-the-owner")
        assert (probe_requests.probe_server_now(server), get_status(server)) == expected


def test_probe_url_stores_nothing():
    with run_mock_servers("modern") as mock_servers:
        result = probe_requests.probe_url(mock_servers.expected[0]["url"])
    assert len(result.capabilities["tools"]) == mock_servers.expected[0]["tools"]
    assert not Endpoint.objects.exists()


def test_hanging_servers_do_not_delay_healthy_ones_on_their_host(settings):
    settings.PLAZA_PROBE_TIMEOUT = 600
    with run_mock_servers("hang,modern", servers=80) as mock_servers:
        import_mock_servers(mock_servers)
        endpoints.consume_all_changes()
        Endpoint.objects.filter(server__name__contains="hang").update(last_probe_timed_out=True)
        with run_probe_worker():
            wait_until(lambda: count_statuses()["up"] == 40)
        # Read after the worker has stopped, when the count is final.
        assert mock_servers.get_stats()["servers_reached"] <= 40 + probe_worker.MAX_CONCURRENT_PROBES_PER_HOST // 2
    # A cancelled probe releases its lease and is not recorded as a failure.
    assert count_statuses() == {"up": 40, "unknown": 40}
    assert Endpoint.objects.filter(last_probe_timed_out=True, due_at__lte=timezone.now()).count() == 40


@pytest.mark.slow
@pytest.mark.parametrize("probe_seconds", [0.1, 0.5], ids=["rate-bound", "concurrency-bound"])
def test_host_rate_limit_applies_across_workers(settings, monkeypatch, probe_seconds):
    settings.PLAZA_HOST_RATE = 20
    start_times, running_counts, peak_counts = defaultdict(list), Counter(), Counter()

    async def probe_stub(self, target):
        """A real probe would be retried after event loop lag, which would make the probe count depend on CPU load."""
        host = target.url.split("/")[2]
        start_times[host].append(time.monotonic())
        running_counts[host] += 1
        peak_counts[host] = max(peak_counts[host], running_counts[host])
        await asyncio.sleep(probe_seconds)
        running_counts[host] -= 1
        return build_up_result()

    monkeypatch.setattr(Prober, "probe_capabilities", probe_stub)
    urls = [f"http://127.0.0.{1 + index % 2}:9/{index}" for index in range(60)]
    import_test_records(*(build_record(f"com.example/s{index}", url=url) for index, url in enumerate(urls)))
    with run_probe_worker(), run_probe_worker(), run_probe_worker():
        wait_until(lambda: count_statuses() == {"up": 60})
    assert max(peak_counts.values()) <= probe_worker.MAX_CONCURRENT_PROBES_PER_HOST
    for times in start_times.values():
        # A lower bound, so it also holds on a slow machine.
        assert len(times) == 30 and times[-1] - times[0] > 25 / 20
    assert StatusChange.objects.count() == 60


def test_expired_leases_are_claimed_by_another_worker(clock):
    create_monitored_server()
    killed, survivor = LeaseManager(Endpoint.objects.all()), LeaseManager(Endpoint.objects.all())
    assert len(killed.claim_tasks()) == 1
    for _ in range(3):
        clock.shift(20)
        assert killed.claim_tasks() == survivor.claim_tasks() == []
    clock.shift(31)
    assert len(survivor.claim_tasks()) == 1
    killed.release_all()
    assert LeaseManager(Endpoint.objects.all()).claim_tasks() == []


def test_http_429_raises_backoff_factor_and_success_resets_it(settings):
    settings.PLAZA_HOST_RATE = 100
    with run_mock_servers("throttled", servers=12) as mock_servers:
        import_mock_servers(mock_servers)
        assert probe_due_endpoints().server_count_by_status == {"throttled": 12}
        assert RemoteHost.objects.get().seconds_between_probes == state_machine.MAX_BACKOFF_FACTOR / 100
        for index in range(12):
            mock_servers.update_server(index, kind="modern")
        assert probe_due_endpoints(probe_all=True).server_count_by_status == {"up": 12}
    assert RemoteHost.objects.get().backoff_factor == 1
