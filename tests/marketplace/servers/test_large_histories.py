from unittest.mock import Mock

import pytest

from marketplace.servers import selectors
from tests.marketplace.servers.test_history import record_snapshot
from tests.support.catalog import add_server

pytestmark = pytest.mark.django_db
HISTORY_PATH = "/api/v1/servers/com.example/weather/history"


def build_tools(count, description):
    return [{"name": f"tool{index}", "description": f"{description} {index}"} for index in range(count)]


def fetch_differences(client):
    response = client.get(HISTORY_PATH)
    assert len(response.content) < 300_000
    entry = response.json()["results"][0]
    differences, url = entry["differences"], entry["differences_next"]
    while url:
        page = client.get(url).json()
        differences, url = differences + page["results"], page["next"]
    assert len(differences) == entry["difference_count"]
    return differences


def test_large_diff_is_paginated_without_loss(client):
    server = add_server()
    record_snapshot(server, *build_tools(5000, "Old"))
    record_snapshot(server, *build_tools(5000, "New"))
    assert sorted(difference["after"] for difference in fetch_differences(client)) == sorted(
        f"New {n}" for n in range(5000)
    )


def test_one_large_difference_is_served_on_its_own_page(client):
    server = add_server()
    record_snapshot(server, *build_tools(1, "Old"))
    record_snapshot(server, *build_tools(1, "a" * 1_000_000))
    assert [len(difference["after"]) for difference in fetch_differences(client)] == [1_000_002]


def test_long_name_is_truncated_in_differences(client):
    server, name = add_server(), "a" * 100_000
    for kind in ("string", "number"):
        schema = {"properties": {name: {"properties": {f"p{index}": {"type": kind} for index in range(100)}}}}
        record_snapshot(server, {"name": name, "inputSchema": schema})
    differences = fetch_differences(client)
    assert {difference["item"].rpartition(".")[2] for difference in differences} == {
        f"p{index}" for index in range(100)
    }
    assert len(str(differences)) < 200_000


@pytest.mark.parametrize("path", [HISTORY_PATH, HISTORY_PATH.removeprefix("/api/v1")])
@pytest.mark.parametrize(("of", "function_name"), [("snapshots", "diff_capabilities"), ("releases", "diff_releases")])
def test_repeated_request_uses_cached_diff(client, monkeypatch, path, of, function_name):
    add_server()
    server = add_server(version="2.0.0")
    record_snapshot(server, *build_tools(1, "Old"))
    record_snapshot(server, *build_tools(1, "New"))
    client.get(path, {"of": of})
    monkeypatch.setattr(selectors, function_name, compute_diff := Mock(return_value=[]))
    assert ("New" if of == "snapshots" else "2.0.0") in client.get(path, {"of": of}).text
    compute_diff.assert_not_called()


def test_differences_return_404_for_unknown_entry_or_page(client):
    record_snapshot(add_server(), *build_tools(1, "Old"))
    add_server("com.example/other")
    entry_id = client.get(HISTORY_PATH).json()["results"][0]["id"]
    status_codes = [
        client.get(f"/api/v1/servers/com.example/{name}/differences", {"entry": entry_id, "page": page}).status_code
        for name, page in [("weather", 1), ("weather", 2), ("other", 1)]
    ]
    assert status_codes == [200, 404, 404]
