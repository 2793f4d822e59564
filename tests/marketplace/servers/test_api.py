import pytest
from django.core.management import call_command

from marketplace.servers.api import serializers
from registry.catalog.services import metadata, releases
from registry.monitor.run_once import probe_due_endpoints
from tests.mock_servers.runner import run_mock_servers
from tests.support.catalog import add_server, build_record, import_test_records

pytestmark = pytest.mark.django_db


def list_result_names(response):
    return [server["name"] for server in response.json()["results"]]


def test_server_list_pagination_returns_each_server_once(client, django_assert_max_num_queries):
    import_test_records(
        *(
            build_record(f"com.example/s{index}", url=None if index == 3 else "http://127.0.0.1:9/")
            for index in range(25)
        )
    )
    page = client.get("/api/v1/servers?limit=10")
    server_names = list_result_names(page)
    while page.json()["next"]:
        with django_assert_max_num_queries(4):
            page = client.get(page.json()["next"])
        server_names += list_result_names(page)
    assert page.json()["count"] == 25
    assert server_names == [f"com.example/s{index}" for index in range(25)]
    assert set(page.json()["results"][0]) == set(serializers.ServerHitSerializer().fields)


def test_server_list_applies_filters_and_query(client):
    import_test_records(
        build_record("com.example/maps", category="location", tools=["geocode"]), build_record("com.example/bank")
    )
    assert list_result_names(client.get("/api/v1/servers?category=location")) == ["com.example/maps"]
    assert list_result_names(client.get("/api/v1/servers?status=up")) == []
    assert client.get("/api/v1/servers?q=geocode").json()["results"][0]["matched_tools"] == ["geocode"]


@pytest.mark.parametrize("query", ["limit=x", "limit=0", "status=fine", "category=%00", "cursor=!"])
def test_server_list_error_names_invalid_parameter(client, query):
    response = client.get(f"/api/v1/servers?{query}")
    assert response.status_code == 400
    assert response.json()["error"].startswith(query.partition("=")[0])


@pytest.mark.django_db(transaction=True)
def test_server_detail_includes_probe_results(client):
    with run_mock_servers("modern") as mock_servers:
        expected = mock_servers.get_server("modern")
        add_server(url=expected["url"])
        probe_due_endpoints(probe_all=True)
    server = client.get("/api/v1/servers/com.example%2Fweather").json()
    assert set(server) == set(serializers.ServerDetailSerializer().fields)
    assert (server["status"], server["tool_count"], len(server["tools"])) == ("up", *[expected["tools"]] * 2)
    assert server["observed"]["by"] is None
    assert set(server["uptime"]) == {"24h", "7d", "30d", "90d"}


def test_hidden_and_withdrawn_servers_return_404(client):
    metadata.update_metadata(add_server("com.example/hidden"), hidden=True)
    releases.set_release_status(add_server("com.example/withdrawn"), "deleted")
    assert list_result_names(client.get("/api/v1/servers")) == []
    for name in ("hidden", "withdrawn", "never"):
        response = client.get(f"/api/v1/servers/com.example/{name}")
        assert (response.status_code, response.json()) == (
            404,
            {"error": f"There is no server named com.example/{name}."},
        )


def test_models_have_no_missing_migrations():
    call_command("makemigrations", "--check", "--dry-run")


@pytest.mark.parametrize("subpath", ["", "/config?host=zed", "/differences", "/findings", "/history", "/similar"])
def test_every_server_endpoint_returns_404_after_withdrawal(client, subpath):
    server = add_server()
    assert client.get(f"/api/v1/servers/{server.name}{subpath}").status_code == 200
    releases.set_release_status(server, "deleted")
    assert client.get(f"/api/v1/servers/{server.name}{subpath}").status_code == 404
