"""Helpers that build probe results and record them as a worker would."""

import json
import threading
from collections import Counter
from contextlib import contextmanager

from django.utils import timezone

from marketplace.runtime.worker import start_probe_thread
from registry.catalog.models import Change, Server
from registry.monitor.models import Endpoint
from registry.monitor.services import endpoints, results
from registry.monitor.state_machine import ProbeAttempt
from registry.protocol.messages import to_message
from registry.protocol.result import ErrorCode, ProbeResult, Status
from registry.protocol.spool import PackedCapabilities
from tests.support.catalog import add_server, import_test_records


def build_up_result(*tools, **lists):
    capabilities = {"tools": [{"name": name} for name in tools], **lists}
    return ProbeResult(Status.UP, latency_ms=40, packed_capabilities=PackedCapabilities.from_dict(capabilities))


def build_failure(error_code, **fields):
    return ProbeResult(error_code.status, to_message(f"Because of {error_code}."), error_code, **fields)


HANDSHAKE_OK = ProbeResult(Status.UP, latency_ms=60)
NOT_FOUND = build_failure(ErrorCode.NOT_FOUND)
AUTH_REQUIRED = build_failure(ErrorCode.AUTH_REQUIRED)
DEGRADED = build_failure(ErrorCode.LIST_FAILED)
THROTTLED = build_failure(ErrorCode.RATE_LIMITED)


def build_remotes(*urls):
    return [{"type": "streamable-http", "url": url} for url in urls]


def create_monitored_server(name="com.example/weather", **fields):
    server = add_server(name, **fields)
    endpoints.consume_all_changes()
    server.refresh_from_db()
    return server


def build_leased_attempt(server, result, position=0, interval=300, is_offline=False):
    endpoint = Endpoint.objects.get(server=server, position=position)
    attempt = ProbeAttempt(result, timezone.now(), is_full_probe=result is not HANDSHAKE_OK, is_offline=is_offline)
    return results.LeasedProbeAttempt(endpoint, attempt, interval)


def record_results(server, *probe_results, **options):
    """Record each of `probe_results` in order, and return the server's status."""
    for result in probe_results:
        results.record_attempts([build_leased_attempt(server, result, **options)])
    return get_status(server)


def get_status(server):
    server.refresh_from_db()
    return server.status


def count_statuses():
    return Counter(Server.objects.values_list("status", flat=True))


def get_change_details(kind):
    return list(Change.objects.filter(kind=kind).order_by("id").values_list("detail", flat=True))


def import_mock_servers(mock_servers, rows=None):
    names = {row["name"] for row in rows or mock_servers.expected}
    records = map(json.loads, mock_servers.catalog_path.read_text().splitlines())
    import_test_records(*(record for record in records if record["server"]["name"] in names))


@contextmanager
def run_probe_worker():
    stop_event = threading.Event()
    thread = start_probe_thread(stop_event)
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
