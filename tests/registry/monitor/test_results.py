from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from registry.catalog import change_log
from registry.catalog.models import Server, Snapshot
from registry.catalog.services import snapshots
from registry.monitor.models import Endpoint, StatusChange
from registry.monitor.selectors import history, lag
from registry.monitor.services import probe_requests, results, retention, snapshot_history
from registry.protocol.result import ErrorCode, TranscriptStep
from registry.protocol.spool import PackedCapabilities
from tests.registry.monitor.probes import (
    AUTH_REQUIRED,
    DEGRADED,
    HANDSHAKE_OK,
    NOT_FOUND,
    THROTTLED,
    build_failure,
    build_leased_attempt,
    build_remotes,
    build_up_result,
    create_monitored_server,
    get_change_details,
    get_status,
    record_results,
)

pytestmark = pytest.mark.django_db

TWO_REMOTES = build_remotes("http://127.0.0.1:9/a", "http://127.0.0.1:9/b")


def get_tool_names(snapshot):
    return [tool["name"] for tool in snapshot.data["tools"]]


def test_outage_records_status_changes_and_change_log_entries():
    server = create_monitored_server()
    record_results(server, build_up_result("forecast"), HANDSHAKE_OK, NOT_FOUND, NOT_FOUND, NOT_FOUND, NOT_FOUND)
    assert (server.error_code, server.error_message, server.latency_ms) == ("not_found", NOT_FOUND.error_message, None)
    record_results(server, build_up_result("forecast"))
    expected = [("unknown", "up"), ("up", "down"), ("down", "up")]
    assert [
        (change.old_status, change.new_status) for change in reversed(history.get_status_changes(server))
    ] == expected
    assert [(entry["from"], entry["to"]) for entry in get_change_details("status")] == expected
    assert len(get_change_details("snapshot")) == 1


def test_unchanged_results_use_constant_queries_and_no_change_log_entry(clock):
    servers = [create_monitored_server(f"com.example/s{index}") for index in range(20)]
    results.record_attempts([build_leased_attempt(server, build_up_result("forecast")) for server in servers])
    head_offset = change_log.get_head_offset()
    clock.shift(250)
    attempts = [build_leased_attempt(server, HANDSHAKE_OK) for server in servers]
    with CaptureQueriesContext(connection) as queries:
        results.record_attempts(attempts)
    assert len(queries) <= 9  # One upsert each for the server and endpoint rollups, and the lock on PostgreSQL.
    assert change_log.get_head_offset() == head_offset
    assert set(Server.objects.values_list("checked_at", "latency_ms")) == {(attempts[0].attempt.finished_at, 60)}


def test_attempt_is_recorded_once_and_only_with_valid_lease_token():
    server = create_monitored_server()
    first, concurrent = build_leased_attempt(server, NOT_FOUND), build_leased_attempt(server, build_up_result())
    for attempt in (first, first, concurrent):
        results.record_attempts([attempt])
    assert get_status(server) == "down"
    assert StatusChange.objects.count() == 1


def test_unstorable_attempt_does_not_fail_its_batch():
    servers = [create_monitored_server(f"com.example/s{index}") for index in range(3)]
    probe_results = [build_up_result("a"), replace(build_up_result("b"), warnings=[object()]), build_up_result("c")]
    results.record_attempts([build_leased_attempt(*pair) for pair in zip(servers, probe_results, strict=True)])
    assert [get_status(server) for server in servers] == ["up", "unknown", "up"]


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        (NOT_FOUND, build_up_result(), "up"),
        (AUTH_REQUIRED, build_up_result(), "up"),
        (NOT_FOUND, AUTH_REQUIRED, "auth_required"),
        (NOT_FOUND, THROTTLED, "throttled"),
        (NOT_FOUND, NOT_FOUND, "down"),
    ],
)
def test_server_status_is_that_of_best_endpoint(first, second, status):
    server = create_monitored_server(remotes=TWO_REMOTES)
    assert record_results(server, first) != "down"
    assert record_results(server, second, position=1) == status


def test_unscheduled_endpoint_does_not_hide_outage():
    package = {"registryType": "npm", "identifier": "weather", "version": "1.0.0"}
    server = create_monitored_server(
        remotes=[TWO_REMOTES[0], *build_remotes("https://{tenant}.example.com")], packages=[package]
    )
    assert record_results(server, NOT_FOUND) == "down"


def test_snapshot_source_is_stable_when_endpoints_list_different_tools(clock):
    server = create_monitored_server(remotes=TWO_REMOTES)
    for _ in range(2):
        record_results(server, build_up_result("second"), position=1)
        record_results(server, build_up_result("first"), NOT_FOUND, NOT_FOUND, NOT_FOUND)
    assert [get_tool_names(revision.snapshot) for revision in history.get_revisions(server)] == [["first"]]
    clock.shift(timedelta(days=2))
    record_results(server, build_up_result("second"), position=1)
    assert get_tool_names(server.snapshot) == ["second"]


def test_probed_snapshot_replaces_imported_one_and_remains_when_degraded():
    server = create_monitored_server(tools=["rumoured"])
    record_results(
        server,
        build_up_result("a", "b"),
        build_up_result("b", "a"),
        replace(DEGRADED, warnings=["Odd."], transcript=[TranscriptStep("POST tools/list")]),
    )
    assert (server.status, server.tool_count, server.snapshot_source) == ("degraded", 2, "")
    assert [entry["first"] for entry in get_change_details("snapshot")] == [True]
    report = history.get_last_report(server)
    assert (report.status, report.warnings, report.transcript[0]["request"]) == (
        "degraded",
        ["Odd."],
        "POST tools/list",
    )


def test_incomplete_list_creates_no_revision():
    server = create_monitored_server()
    record_results(
        server,
        build_up_result("a", prompts=[{"name": "greet"}]),
        replace(build_up_result("a"), incomplete_lists=["prompts"]),
    )
    assert server.prompt_count == 1
    assert len(history.get_revisions(server)) == 1


def test_revision_count_is_bounded(monkeypatch):
    monkeypatch.setattr(snapshot_history, "MAX_REVISIONS", 5)
    server, other = create_monitored_server(remotes=TWO_REMOTES), create_monitored_server("com.example/other")
    record_results(other, build_up_result("tool_0"))
    for index in range(snapshot_history.MAX_REVISIONS + 4):
        record_results(server, build_up_result(f"tool_{index}"))
        record_results(server, build_up_result(f"unshown_{index}"), position=1)
    assert len(history.get_revisions(server)) == snapshot_history.MAX_REVISIONS
    assert Snapshot.objects.count() == snapshot_history.MAX_REVISIONS + 2
    assert get_tool_names(Server.objects.get(pk=other.pk).snapshot) == ["tool_0"]


def test_large_snapshots_keep_min_revisions(monkeypatch):
    monkeypatch.setattr(snapshot_history, "MAX_TOTAL_CHARACTERS", 1000)
    server = create_monitored_server()
    record_results(server, *(build_up_result(str(index) * 2000) for index in range(5)))
    assert Snapshot.objects.count() == snapshot_history.MIN_REVISIONS


def test_prune_history_deletes_only_old_unreferenced_snapshots(clock):
    imported = create_monitored_server(tools=["imported"])
    snapshots.store_snapshot({"tools": [{"name": "abandoned"}]})
    clock.shift(timedelta(hours=2))
    recent = snapshots.store_snapshot({"tools": []})
    retention.prune_history()
    assert set(Snapshot.objects.all()) == {imported.snapshot, recent}


def test_request_server_probe_moves_to_front_of_queue_unless_throttled(clock):
    server, throttled, overdue = (create_monitored_server(f"com.example/s{index}") for index in range(3))
    record_results(server, build_up_result())
    record_results(throttled, build_failure(ErrorCode.RATE_LIMITED, retry_after=600))
    clock.shift(100)
    assert (probe_requests.request_server_probe(server), probe_requests.request_server_probe(throttled)) == (1, 0)
    queue = list(Endpoint.objects.order_by("due_at"))
    assert [endpoint.server for endpoint in queue] == [server, overdue, throttled]
    assert queue[0].full_probe_due_at is None


def test_get_probe_lag_counts_overdue_endpoints(clock):
    assert lag.get_probe_lag() == lag.ProbeLag(0, 0, 0)
    probed, _ = create_monitored_server(), create_monitored_server("com.example/waiting")
    record_results(probed, build_up_result())
    clock.shift(100)
    assert lag.get_probe_lag() == lag.ProbeLag(2, 1, 100)


def test_reordered_schema_sets_create_no_revision():
    def build_result_requiring(*names):
        tool = {"name": "send", "inputSchema": {"type": "object", "required": names}}
        return replace(build_up_result(), packed_capabilities=PackedCapabilities.from_dict({"tools": [tool]}))

    server = create_monitored_server()
    record_results(server, build_result_requiring("to", "body"), build_result_requiring("body", "to"))
    assert (len(history.get_revisions(server)), Snapshot.objects.count()) == (1, 1)
    record_results(server, build_result_requiring("to"))
    assert len(history.get_revisions(server)) == 2
