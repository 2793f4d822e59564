"""Statuses and alerts of a server whose endpoints have different statuses."""

from dataclasses import dataclass

import pytest
from django.core.management import call_command
from django.db import connection
from django.test import Client

from marketplace.alerts.services import creation
from marketplace.profiles.services import profiles
from registry.catalog.services import releases
from registry.monitor import state_machine
from registry.monitor.run_once import probe_due_endpoints
from tests.marketplace.accounts.support import make_user, make_user_client
from tests.marketplace.profiles.support import PACKAGE, ProfileApi
from tests.mock_servers.runner import MockServers, run_mock_servers
from tests.support.catalog import build_document

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]

NAME = "user.olga/weather"
ENDPOINT_DOWN_MESSAGE = "This endpoint is down."
FIRST, SECOND = 0, 1


@dataclass
class EndpointPair:
    """Two remote endpoints of a server that also has a package, which is not probed."""

    mock_servers: MockServers

    def get_url(self, index):
        return self.mock_servers.expected[index]["url"]

    def set_kind_and_probe(self, index, kind):
        self.mock_servers.update_server(index, kind=kind)
        for _ in range(state_machine.FAILURE_THRESHOLD):
            probe_due_endpoints(probe_all=True)
        creation.process_changes()


@pytest.fixture
def owner():
    return make_user("olga")


@pytest.fixture
def endpoints(owner):
    with run_mock_servers("modern", servers=2, hosts=2) as mock_servers:
        remotes = [
            {"type": kind, "url": row["url"]}
            for kind, row in zip(("streamable-http", "sse"), mock_servers.expected, strict=True)
        ]
        releases.publish_release(build_document(NAME, url=None, remotes=remotes, packages=[PACKAGE]))
        probe_due_endpoints(probe_all=True)
        creation.process_changes()
        yield EndpointPair(mock_servers)


def create_user_with_pin(name, connection_id):
    user = make_user(name)
    profile = profiles.get_or_create_profile(user, "default")
    profiles.update_profile(profile, pause_when_down=True)
    profiles.enable_server(profile, profiles.get_server(NAME), connection_id=connection_id)
    return user


def get_sync_state(user):
    entry = ProfileApi(user).get_only_server()
    return entry["status"], entry["paused"]


def get_alert_kinds(*users):
    return [list(user.alerts.order_by("id").values_list("kind", flat=True)) for user in users]


def test_entry_status_and_alerts_follow_pinned_endpoint(endpoints, owner):
    first, second, package = (
        create_user_with_pin("ada", ""),
        create_user_with_pin("bob", "sse"),
        create_user_with_pin("lin", "npm"),
    )
    etag = ProfileApi(first).get_sync()["ETag"]

    endpoints.set_kind_and_probe(FIRST, "gone")
    assert ProfileApi(first).get_sync(etag).status_code == 200
    assert [get_sync_state(user) for user in (first, second, package)] == [
        ("down", True),
        ("up", False),
        ("unknown", False),
    ]
    assert get_alert_kinds(first, second, package, owner) == [["down"], [], [], ["down"]]
    assert endpoints.get_url(FIRST) in make_user_client(owner).get("/account/alerts").text
    alert = first.alerts.get()
    assert "404" in alert.error_message
    for path in ("/profiles/default", alert.path):
        assert [ENDPOINT_DOWN_MESSAGE in make_user_client(user).get(path).text for user in (first, second)] == [
            True,
            False,
        ]

    endpoints.set_kind_and_probe(SECOND, "gone")
    assert [get_sync_state(user) for user in (first, second, package)] == [
        ("down", True),
        ("down", True),
        ("unknown", False),
    ]
    assert get_alert_kinds(first, second, package, owner) == [["down"], ["down"], [], ["down", "down"]]

    endpoints.set_kind_and_probe(SECOND, "modern")
    assert get_alert_kinds(first, second, package, owner) == [
        ["down"],
        ["down", "recovered"],
        [],
        ["down", "down", "recovered"],
    ]

    endpoints.set_kind_and_probe(FIRST, "modern")
    assert get_sync_state(first) == ("up", False)
    assert get_alert_kinds(first, package) == [["down", "recovered"], []]
    assert get_alert_kinds(owner) == [["down", "down", "recovered", "recovered"]]


def test_install_panel_reports_working_alternative_endpoint(endpoints):
    endpoints.set_kind_and_probe(FIRST, "gone")
    pages = (Client().get(f"/servers/{NAME}{query}").text for query in ("?way=streamable-http", "?way=sse"))
    assert [ENDPOINT_DOWN_MESSAGE in page for page in pages] == [True, False]


def test_owner_who_uses_server_gets_one_alert_per_outage(endpoints, owner):
    profiles.enable_server(profiles.get_or_create_profile(owner, "default"), profiles.get_server(NAME))
    for index, kind in ((FIRST, "gone"), (SECOND, "gone"), (SECOND, "modern"), (FIRST, "modern")):
        endpoints.set_kind_and_probe(index, kind)
    assert get_alert_kinds(owner) == [["down", "down", "recovered", "recovered"]]


def test_removed_and_restored_down_endpoint_is_one_outage(endpoints):
    user = create_user_with_pin("ada", "")
    endpoints.set_kind_and_probe(FIRST, "gone")
    releases.publish_release(build_document(NAME, "2.0.0", url=endpoints.get_url(SECOND)))
    probe_due_endpoints(probe_all=True)
    releases.publish_release(build_document(NAME, "3.0.0", url=endpoints.get_url(FIRST)))
    endpoints.set_kind_and_probe(FIRST, "gone")
    assert [kind for kind in get_alert_kinds(user)[0] if kind != "changed"] == ["down"]


def test_package_added_during_outage_does_not_affect_alerts(endpoints, owner):
    releases.publish_release(build_document(NAME, "2.0.0", url=endpoints.get_url(FIRST)))
    endpoints.set_kind_and_probe(FIRST, "gone")
    releases.publish_release(build_document(NAME, "3.0.0", url=endpoints.get_url(FIRST), packages=[PACKAGE]))
    endpoints.set_kind_and_probe(FIRST, "gone")
    assert get_alert_kinds(owner) == [["down"]]
    endpoints.set_kind_and_probe(FIRST, "modern")
    assert get_alert_kinds(owner) == [["down", "recovered"]]


def test_pinned_endpoint_absent_from_latest_release_creates_alerts(endpoints, owner):
    user = create_user_with_pin("ada", "")
    releases.publish_release(build_document(NAME, "2.0.0", url=endpoints.get_url(SECOND)))
    for kind in ("gone", "modern"):
        endpoints.set_kind_and_probe(FIRST, kind)
    assert get_alert_kinds(user, owner) == [["changed", "down", "recovered"], ["changed"]]


def test_working_replacement_endpoint_ends_outage_for_owner(endpoints, owner):
    releases.publish_release(build_document(NAME, "2.0.0", url=endpoints.get_url(FIRST)))
    user = create_user_with_pin("ada", "")
    endpoints.set_kind_and_probe(FIRST, "gone")
    releases.publish_release(build_document(NAME, "3.0.0", url=endpoints.get_url(SECOND)))
    endpoints.set_kind_and_probe(SECOND, "modern")
    assert get_alert_kinds(user, owner) == [["down", "changed"], ["down", "recovered", "changed"]]


def test_ongoing_outage_is_migrated_for_notified_users(endpoints, owner):
    user = create_user_with_pin("ada", "sse")
    endpoints.set_kind_and_probe(FIRST, "gone")
    endpoints.set_kind_and_probe(SECOND, "gone")
    late_user = create_user_with_pin("bob", "sse")
    call_command("migrate", "alerts", "0005", verbosity=0)
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO alerts_outage (server_id) VALUES (%s)", [profiles.get_server(NAME).pk])
    call_command("migrate", verbosity=0)
    endpoints.set_kind_and_probe(SECOND, "modern")
    assert get_alert_kinds(user, owner, late_user) == [["down", "recovered"], ["down", "down", "recovered"], []]
