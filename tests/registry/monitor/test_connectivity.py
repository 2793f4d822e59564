"""Local network outages, simulated by patching this process's lookups and sockets. No traffic leaves loopback."""

import asyncio
import errno
import time
from dataclasses import replace

import pytest
from django.utils import timezone

from registry.catalog import seed
from registry.catalog.models import Server
from registry.monitor import connectivity, state_machine
from registry.monitor.models import Endpoint, StatusChange
from registry.monitor.run_once import probe_due_endpoints
from registry.protocol.http import connector
from registry.protocol.messages import MessageCode
from registry.protocol.prober import Prober, ProbeTarget
from registry.protocol.result import ErrorCode, RequestError
from tests.mock_servers.runner import run_mock_servers
from tests.registry.monitor.probes import (
    build_failure,
    build_up_result,
    count_statuses,
    create_monitored_server,
    import_mock_servers,
    run_probe_worker,
)
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def short_reference_timeout(fast_probes, monkeypatch):
    monkeypatch.setattr(connectivity, "REFERENCE_TIMEOUT_SECONDS", 0.3)


@pytest.fixture
def add_stub_server(monkeypatch):
    """Return a function that adds a server whose probes return a fixed result."""
    results_by_host = {}

    async def probe_stub(self, target):
        return results_by_host[target.url.split("/")[2]]

    monkeypatch.setattr(Prober, "probe_capabilities", probe_stub)
    monkeypatch.setattr(Prober, "probe_handshake", probe_stub)

    def add_server(host, result):
        results_by_host[host] = result
        return create_monitored_server(f"com.example/{host}", url=f"https://{host}/mcp")

    return add_server


def test_seed_servers_are_unknown_without_network(monkeypatch):
    async def fail_lookup(self, host, *arguments, **options):
        raise RequestError(ErrorCode.DNS, MessageCode.DNS_FAILED(host=host))

    monkeypatch.setattr(connector.AllowlistResolver, "resolve", fail_lookup)
    seed.load_seed_catalog()
    for _ in range(state_machine.FAILURE_THRESHOLD):
        assert set(probe_due_endpoints(probe_all=True).server_count_by_status) == {"unknown"}
    assert Server.objects.filter(error_code="offline").count() > 5


@pytest.mark.parametrize(
    "error_code", [ErrorCode.DNS, ErrorCode.CONNECT_TIMEOUT, ErrorCode.UNREACHABLE, ErrorCode.REFUSED]
)
def test_failure_is_down_if_another_public_host_responds(add_stub_server, monkeypatch, error_code):
    monkeypatch.setattr(connectivity, "REFERENCE_TIMEOUT_SECONDS", 30)
    add_stub_server("dead.example", build_failure(error_code))
    add_stub_server("alive.example", build_up_result())
    assert probe_due_endpoints().server_count_by_status == {"down": 1, "up": 1}


def test_private_host_is_no_reference_for_public_hosts(add_stub_server):
    add_stub_server("public.example", build_failure(ErrorCode.DNS))
    add_stub_server("intranet.example", replace(build_up_result(), ip_address="127.0.0.1"))
    assert probe_due_endpoints().server_count_by_status == {"unknown": 1, "up": 1}


@pytest.mark.parametrize(
    ("host", "error_code"), [("127.0.0.1", ErrorCode.CONNECT_TIMEOUT), ("alone.example", ErrorCode.REFUSED)]
)
def test_failure_is_down_without_reference_host_if_not_network_related(add_stub_server, host, error_code):
    add_stub_server(host, build_failure(error_code))
    assert probe_due_endpoints().server_count_by_status == {"down": 1}


def test_is_offline_when_most_sampled_hosts_fail_dns():
    monitor, dns_failure = connectivity.ConnectivityMonitor(), build_failure(ErrorCode.DNS)

    async def check_offline(failure_count):
        for index in range(connectivity.SAMPLE_SIZE):
            result = dns_failure if index < failure_count else build_up_result()
            monitor.record_result(
                f"s{index}.example",
                ProbeTarget(f"https://s{index}.example", protocol_variant="legacy"),
                result,
                time.monotonic() + 60,
            )
        return await monitor.is_offline("s0.example", dns_failure, None)

    assert [asyncio.run(check_offline(failure_count)) for failure_count in (3, connectivity.SAMPLE_SIZE - 3, 3)] == [
        False,
        True,
        False,
    ]


def test_ip_literal_is_no_reference_for_dns_failure():
    monitor, dns_failure = connectivity.ConnectivityMonitor(), build_failure(ErrorCode.DNS)
    monitor.record_result("named.example", ProbeTarget("https://named.example"), build_up_result(), time.monotonic())
    monitor.record_result("8.8.8.8", ProbeTarget("https://8.8.8.8"), build_up_result(), time.monotonic() + 600)
    assert asyncio.run(monitor.is_offline("named.example", dns_failure, None))


def test_captive_portal_marks_no_server_down(add_stub_server):
    for index in range(5):
        add_stub_server(f"s{index}.example", build_failure(ErrorCode.CERTIFICATE))
    assert probe_due_endpoints().server_count_by_status == {"unknown": 5}


@pytest.mark.slow
def test_network_outage_marks_no_healthy_server_down(settings, monkeypatch):
    def fail_connection(self, destination):
        raise OSError(errno.ENETUNREACH, "Network is unreachable")

    settings.PLAZA_CHECK_INTERVAL = 0.5
    with run_mock_servers("modern", servers=6, hosts=3) as mock_servers:
        import_mock_servers(mock_servers)
        with run_probe_worker():
            wait_until(lambda: count_statuses() == {"up": 6})
            with monkeypatch.context() as outage:
                outage.setattr(connector.AllowlistSocketFactory, "__call__", fail_connection)
                for _ in range(state_machine.FAILURE_THRESHOLD + 1):
                    since = timezone.now()
                    wait_until(lambda since=since: not Endpoint.objects.filter(checked_at__lt=since).exists())
                assert not Endpoint.objects.filter(inconclusive_since=None).exists()
            wait_until(lambda: not Endpoint.objects.exclude(uptime_status="up").exists())
    assert set(StatusChange.objects.values_list("new_status", flat=True)) == {"up"}
