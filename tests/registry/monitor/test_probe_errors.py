"""Failed probes and endpoint statuses on the server page, on the card and in the API."""

from dataclasses import replace
from datetime import datetime

import pytest
from django.utils import timezone

from registry.monitor.models import Endpoint
from registry.monitor.services import packages, retention
from registry.protocol.result import ErrorCode, ProbeResult, Status, TranscriptStep
from registry.sandbox.probe import PackageProbeResult
from tests.marketplace.servers.conftest import NPM_PACKAGES
from tests.marketplace.servers.html_parsing import extract_text
from tests.registry.monitor.probes import (
    HANDSHAKE_OK,
    NOT_FOUND,
    THROTTLED,
    build_failure,
    build_remotes,
    build_up_result,
    create_monitored_server,
    record_results,
)

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]

PAGE = "/servers/com.example/weather"
URLS = [f"http://127.0.0.1:9/{index}" for index in range(23)]
TIMED_OUT = build_failure(ErrorCode.TIMEOUT, transcript=[TranscriptStep("POST initialize", duration_ms=30_000)])


def get_detail(client):
    return client.get(f"/api/v1{PAGE}").json()


def record_when_due(clock, server, *results):
    for result in results:
        clock.move_to(Endpoint.objects.get(server=server).due_at)
        clock.shift(30 if result is TIMED_OUT else 0)
        record_results(server, result)


def record_package_probe(monkeypatch, probe):
    monkeypatch.setattr(packages, "probe_package", lambda *arguments: probe)
    Endpoint.objects.filter(kind="package").update(due_at=timezone.now())
    assert packages.probe_next_package()


def test_failures_below_the_threshold_lower_uptime(client, clock):
    server = create_monitored_server()
    record_when_due(clock, server, *[build_up_result(), NOT_FOUND, NOT_FOUND] * 30)
    detail = get_detail(client)
    assert (detail["status"], len(detail["flips"])) == ("up", 1)
    assert 25 < detail["uptime"]["24h"] < 45
    assert server.uptime == detail["uptime"]["30d"] == detail["endpoints"][0]["uptime"]
    assert (detail["endpoints"][0]["probe_count"], detail["endpoints"][0]["failed_probe_count"]) == (90, 60)
    assert detail["endpoints"][0]["last_error"]["cause"] == "not_found"
    page = extract_text(client.get(PAGE))
    assert "Failed probes, 30 days 60 of 90" in page
    assert "The last probe failed" in page


def test_recovery_clears_the_last_error_and_keeps_it_in_history(client, clock):
    record_when_due(clock, create_monitored_server(), build_up_result(), NOT_FOUND, build_up_result())
    page = extract_text(client.get(PAGE))
    assert NOT_FOUND.error_message in page
    assert "The last probe failed" not in page
    assert get_detail(client)["endpoints"][0]["last_error"] is None


def test_outage_counts_from_the_start_of_the_first_failed_probe(client, clock):
    server = create_monitored_server()
    record_results(server, build_up_result())
    clock.shift(149)
    outage_start = timezone.now()
    for _ in range(3):
        clock.shift(30)
        record_results(server, TIMED_OUT)
        clock.shift(20)
    record_results(server, build_up_result())
    detail = get_detail(client)
    assert detail["uptime"]["24h"] == 50
    assert datetime.fromisoformat(detail["flips"][1]["at"]) == outage_start


def test_timeout_longer_than_the_interval_is_observed_time(client, clock):
    server = create_monitored_server()
    record_results(server, build_up_result(), interval=5)
    clock.shift(4 + 30)
    record_results(server, TIMED_OUT, interval=5)
    assert get_detail(client)["uptime"]["24h"] == 14.28


def test_throttling_is_shown_at_once_and_becomes_the_status(client, clock):
    server = create_monitored_server()
    record_when_due(clock, server, build_up_result(), THROTTLED)
    assert server.status == "up"
    assert "The last probe was throttled" in extract_text(client.get(PAGE))
    assert get_detail(client)["endpoints"][0]["last_error"]["status"] == "throttled"
    record_when_due(clock, server, THROTTLED, THROTTLED)
    assert (server.status, server.uptime) == ("throttled", 100)


def test_each_distinct_error_of_an_outage_is_in_history(client, clock):
    errors = [
        NOT_FOUND,
        build_failure(ErrorCode.SERVER_ERROR),
        replace(build_failure(ErrorCode.SERVER_ERROR), error_message="The server returned HTTP 503."),
    ]
    record_when_due(
        clock,
        create_monitored_server(),
        build_up_result(),
        NOT_FOUND,
        NOT_FOUND,
        *errors,
        errors[-1],
        build_up_result(),
    )
    page = extract_text(client.get(PAGE))
    assert [error.error_message for error in errors if error.error_message not in page] == []
    assert [error["reason"] for error in get_detail(client)["probe_errors"]] == [
        error.error_message for error in errors[::-1]
    ]


def test_local_network_outage_records_no_probe_error(client):
    server = create_monitored_server()
    record_results(server, build_up_result())
    record_results(server, build_failure(ErrorCode.DNS), is_offline=True)
    detail = get_detail(client)
    assert (detail["probe_errors"], detail["endpoints"][0]["failed_probe_count"]) == ([], 0)


def test_error_history_and_endpoint_uptime_are_pruned(client, clock, monkeypatch):
    monkeypatch.setattr(retention, "MAX_HISTORY_ROWS", 2)
    server = create_monitored_server()
    record_results(server, *(replace(NOT_FOUND, error_message=f"Request {index} failed.") for index in range(4)))
    clock.shift(31 * 86_400)
    retention.prune_history()
    assert [error["reason"] for error in get_detail(client)["probe_errors"]] == [
        "Request 3 failed.",
        "Request 2 failed.",
    ]
    assert not Endpoint.objects.get().rollups.exists()


def test_each_endpoint_has_its_own_status_and_uptime(client, clock):
    server = create_monitored_server(remotes=build_remotes(*URLS[:2]))
    for _ in range(3):
        record_results(server, NOT_FOUND)
        record_results(server, build_up_result(), position=1)
        clock.shift(100)
    assert f"This endpoint is down {URLS[0]}" in extract_text(client.get(PAGE))
    assert "1 endpoint down" in extract_text(client.get("/servers"))
    assert client.get("/api/v1/servers").json()["results"][0]["down_endpoint_count"] == 1
    endpoints = get_detail(client)["endpoints"]
    assert [(endpoint["status"], endpoint["uptime"]) for endpoint in endpoints] == [("down", 0), ("up", 100)]
    create_monitored_server(version="2.0.0", url=URLS[1])
    assert "endpoint down" not in extract_text(client.get("/servers"))


def test_failing_remote_does_not_lower_the_uptime_of_a_server_with_a_working_one(client, clock):
    server = create_monitored_server(remotes=build_remotes(*URLS[:2]))
    for result in (build_up_result(), NOT_FOUND, build_up_result()):
        record_results(server, result)
        record_results(server, HANDSHAKE_OK, position=1)
        clock.shift(10)
    detail = get_detail(client)
    assert (detail["uptime"]["24h"], detail["endpoints"][0]["uptime"]) == (100, 50)


def test_working_package_does_not_hide_down_remote(client, settings, monkeypatch):
    settings.PLAZA_SANDBOX = "all"
    record_results(create_monitored_server(packages=NPM_PACKAGES), NOT_FOUND)
    record_package_probe(monkeypatch, PackageProbeResult(False, "It crashed."))
    record_package_probe(monkeypatch, PackageProbeResult(True, "", probe_result=ProbeResult(Status.UP)))
    assert "1 endpoint down" in extract_text(client.get("/servers"))
    assert "This endpoint is down http://127.0.0.1:9/mcp" in extract_text(client.get(PAGE))
    assert [error["reason"] for error in get_detail(client)["probe_errors"]] == ["It crashed.", NOT_FOUND.error_message]


def test_remotes_beyond_the_limit_are_shown_as_unknown(client):
    record_results(create_monitored_server(remotes=build_remotes(*URLS), packages=NPM_PACKAGES), build_up_result())
    statuses = {endpoint["address"]: endpoint["status"] for endpoint in get_detail(client)["endpoints"]}
    assert [statuses.get(url) for url in (URLS[0], URLS[-1])] == ["up", "unknown"]
    page = extract_text(client.get(PAGE))
    assert "npm:notes-mcp Not checked" in page
    assert "Only the first 20 remote endpoints and 20 packages are monitored." in page
