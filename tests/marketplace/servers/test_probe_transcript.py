"""Pages and admin views that show the results of real probes."""

import pytest
from django.contrib.auth.models import Permission

from registry.catalog.models import Origin, Server
from registry.monitor.models import Endpoint
from registry.monitor.run_once import probe_due_endpoints
from registry.monitor.services import endpoints, packages
from tests.marketplace.accounts.support import make_user, make_user_client
from tests.mock_servers.runner import run_mock_servers
from tests.registry.sandbox.index import build_package_entry, run_package_index
from tests.support.catalog import add_server

pytestmark = pytest.mark.django_db(transaction=True)

PACKAGE_ADMIN_PATH = "/admin/insight/package/"


@pytest.fixture
def admin():
    return make_user_client(make_user("boss", is_staff=True, is_superuser=True))


def get_approved_addresses():
    return set(Endpoint.objects.filter(is_approved=True).values_list("address", flat=True))


def test_page_shows_tool_diff_and_probe_transcript(client):
    tool = {"name": "add", "inputSchema": {"type": "object"}}
    with run_mock_servers("modern", servers=1, hosts=1) as mock_servers:
        server = add_server(url=mock_servers.get_server("modern")["url"])
        assert client.get(f"/api/v1/servers/{server.name}/exchange").status_code == 404
        for description in ("Adds two numbers", "Adds three numbers"):
            mock_servers.update_server(0, tools=[tool | {"description": description}])
            probe_due_endpoints(probe_all=True)
    html = client.get(server.get_absolute_url()).text
    assert "Adds <del>two </del><ins>three </ins>numbers" in html
    assert "POST tools/list" in html
    steps = client.get(f"/api/v1/servers/{server.name}/exchange").json()["steps"]
    assert any("three" in step["received"] for step in steps)


@pytest.mark.needs("bwrap")
@pytest.mark.one_database
def test_approved_package_is_probed_and_page_shows_stderr(admin, client, monkeypatch):
    with run_package_index() as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.settings["UV_DEFAULT_INDEX"])
        server = add_server(url=None, packages=[index.publish_pypi("crashing", "1 / 0")])
        endpoints.consume_all_changes()
        assert not packages.probe_next_package()
        assert "self-test passes" in admin.get(PACKAGE_ADMIN_PATH).text
        admin.post(PACKAGE_ADMIN_PATH, {"action": "approve_packages", "_selected_action": [Endpoint.objects.get().pk]})
        assert "Queued" in admin.get(PACKAGE_ADMIN_PATH).text
        assert packages.probe_next_package()
        assert not packages.probe_next_package()
        assert "<strong>Does not start" in admin.get(PACKAGE_ADMIN_PATH, {"result": "fails"}).text
        admin.post(PACKAGE_ADMIN_PATH, {"action": "probe_again", "_selected_action": [Endpoint.objects.get().pk]})
        assert packages.probe_next_package()
    html = client.get(server.get_absolute_url()).text
    for expected in ("Does not start", "ZeroDivisionError", "does not declare this server name"):
        assert expected in html


def test_approve_seed_requires_permission_and_approves_only_seed_packages(admin):
    seed_packages = [
        build_package_entry("npm", "@modelcontextprotocol/server-memory"),
        build_package_entry("npm", "added-later"),
    ]
    add_server("io.github.modelcontextprotocol/server-memory", url=None, packages=seed_packages)
    add_server("com.example/pretender", url=None, packages=[build_package_entry("npm", "pretender")])
    Server.objects.filter(name="com.example/pretender").update(origin=Origin.SEED)
    viewer = make_user("viewer", is_staff=True)
    viewer.user_permissions.add(Permission.objects.get(codename="view_package"))
    assert make_user_client(viewer).post(f"{PACKAGE_ADMIN_PATH}approve-seed/").status_code == 403
    assert admin.get(f"{PACKAGE_ADMIN_PATH}approve-seed/").status_code == 405
    assert get_approved_addresses() == set()
    assert "1 package was updated" in admin.post(f"{PACKAGE_ADMIN_PATH}approve-seed/", follow=True).text
    assert get_approved_addresses() == {"npm:@modelcontextprotocol/server-memory"}
    assert "approve-seed" not in admin.get(PACKAGE_ADMIN_PATH).text


def test_admin_shows_sandbox_self_test_error(admin, monkeypatch):
    monkeypatch.setattr("marketplace.sandbox_admin.admin.run_self_test", lambda: "bubblewrap is not installed.")
    assert "bubblewrap is not installed." in admin.get(PACKAGE_ADMIN_PATH).text
