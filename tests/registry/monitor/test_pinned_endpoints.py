import pytest

from marketplace.profiles.services import profiles
from registry.monitor.run_once import probe_due_endpoints
from tests.marketplace.accounts.support import make_auth_headers, make_user
from tests.registry.monitor.probes import create_monitored_server
from tests.registry.protocol.peers import handle_mcp_request, run_stub_server

pytestmark = pytest.mark.usefixtures("fast_probes")


def test_dropped_url_is_probed_only_while_a_profile_pins_it(client):
    user, failing_ports = make_user("ada"), set()

    def handle_request(request):
        request.send_reply(404) if request.server.server_port in failing_ports else handle_mcp_request(request)

    with run_stub_server(handle_request) as pinned, run_stub_server(handle_request) as latest:
        server, profile = create_monitored_server(url=pinned.url), profiles.get_or_create_profile(user, "default")
        probe_due_endpoints()
        server.refresh_from_db()
        profiles.enable_server(profile, server)
        create_monitored_server(version="2.0.0", url=latest.url)
        failing_ports.add(pinned.port)
        assert [probe_due_endpoints(probe_all=True).remote_count for _ in range(3)] == [2, 2, 2]

        (entry,) = client.get("/api/v1/sync", headers=make_auth_headers(user)).json()["servers"]
        assert entry["status"] == "down"
        detail = client.get(f"/api/v1/servers/{server.name}").json()
        assert (detail["status"], detail["uptime"]["24h"], detail["probe_errors"]) == ("up", 100, [])
        assert [endpoint["address"] for endpoint in detail["endpoints"]] == [latest.url]

        profiles.disable_server(profile, server)
        assert probe_due_endpoints(probe_all=True).remote_count == 1
