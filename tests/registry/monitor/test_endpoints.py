import pytest

from registry.catalog.services import metadata, releases
from registry.monitor.endpoint_specs import MAX_MONITORED_PER_KIND
from registry.monitor.models import Endpoint, RemoteHost
from registry.monitor.selectors import history
from registry.monitor.services import endpoints
from tests.registry.monitor.probes import (
    build_remotes,
    build_up_result,
    create_monitored_server,
    get_status,
    record_results,
)
from tests.support.catalog import build_document, build_record, import_test_records

pytestmark = pytest.mark.django_db

FIRST_URL, SECOND_URL = "http://127.0.0.1:9/a", "http://127.0.0.2:9/b"


def test_unchanged_url_keeps_its_history_and_gets_a_full_probe():
    server = create_monitored_server(url=FIRST_URL)
    record_results(server, build_up_result("forecast"))
    Endpoint.objects.update(protocol_variant="legacy")
    before = Endpoint.objects.get()
    server = create_monitored_server(version="2.0.0", remotes=build_remotes(SECOND_URL, FIRST_URL))
    added, retained = history.get_current_endpoints(server)
    assert (added.address, added.error_code) == (SECOND_URL, "new")
    assert (retained.pk, retained.status, retained.full_probe_due_at, retained.protocol_variant) == (
        before.pk,
        "up",
        None,
        "",
    )
    assert retained.due_at < before.due_at
    assert server.status == "up"


def test_replaced_url_resets_status():
    record_results(create_monitored_server(url=FIRST_URL), build_up_result())
    server = create_monitored_server(version="2.0.0", url=SECOND_URL)
    assert [endpoint.address for endpoint in history.get_current_endpoints(server)] == [SECOND_URL]
    assert server.status == "unknown"
    assert dict(RemoteHost.objects.values_list("name", "endpoint_count")) == {"127.0.0.1": 0, "127.0.0.2": 1}


def test_older_release_or_category_change_leaves_endpoints_unchanged():
    server = create_monitored_server(version="2.0.0", url=FIRST_URL)
    record_results(server, build_up_result())
    before = list(Endpoint.objects.values())
    metadata.update_metadata(server, category="travel")
    create_monitored_server(version="1.0.0", url=SECOND_URL)
    assert list(Endpoint.objects.values()) == before


@pytest.mark.parametrize(
    ("fields", "error_code"),
    [
        ({"url": "https://{tenant}.example.com/mcp"}, "url_template"),
        ({"url": "http://127.0.0.1:9/" + "长" * 1000}, "bad_url"),
        ({"url": None}, "no_endpoint"),
        ({"url": None, "packages": [{"registryType": "oci", "identifier": "weather"}]}, "unsupported_package"),
    ],
)
def test_unprobeable_server_is_unknown_with_error_code(fields, error_code):
    server = create_monitored_server(**fields)
    assert (server.status, server.error_code) == ("unknown", error_code)
    assert server.error_message
    assert not Endpoint.objects.filter(due_at__isnull=False).exists()


@pytest.mark.parametrize(
    ("remove", "restore"),
    [
        (
            lambda server: metadata.update_metadata(server, hidden=True),
            lambda server: metadata.update_metadata(server, hidden=False),
        ),
        (
            lambda server: releases.set_release_status(server, "deleted"),
            lambda server: releases.set_release_status(server, "active"),
        ),
    ],
)
def test_only_visible_servers_have_endpoints(remove, restore):
    server = create_monitored_server()
    record_results(server, build_up_result())
    remove(server)
    endpoints.consume_all_changes()
    assert not Endpoint.objects.exists()
    assert get_status(server) == "unknown"
    restore(server)
    endpoints.consume_all_changes()
    assert Endpoint.objects.get().due_at


def test_sync_server_endpoints_needs_no_consumer_and_is_not_repeated_by_it():
    server = releases.publish_release(build_document(url=FIRST_URL)).server
    endpoints.sync_server_endpoints(server)
    assert record_results(server, build_up_result()) == "up"
    before = list(Endpoint.objects.values())
    endpoints.consume_all_changes()
    assert list(Endpoint.objects.values()) == before


def test_remotes_are_deduplicated_and_limited():
    server = create_monitored_server(
        remotes=build_remotes(FIRST_URL, FIRST_URL, *(f"{SECOND_URL}/{index}" for index in range(100)))
    )
    addresses = [endpoint.address for endpoint in history.get_current_endpoints(server)]
    assert len(addresses) == len(set(addresses)) == MAX_MONITORED_PER_KIND


def test_probe_interval_grows_with_host_endpoint_count():
    import_test_records(
        *(
            build_record(f"com.example/s{index}", url=f"http://LOCALHOST:{9 + index % 2}/{index}")
            for index in range(600)
        )
    )
    create_monitored_server(url=FIRST_URL)
    assert {host.name: host.probe_interval_seconds for host in RemoteHost.objects.all()} == {
        "localhost": 600,
        "127.0.0.1": 300,
    }
