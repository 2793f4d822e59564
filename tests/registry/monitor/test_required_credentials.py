import pytest

from registry.monitor.run_once import probe_due_endpoints
from tests.marketplace.servers.conftest import NPM_PACKAGES
from tests.marketplace.servers.html_parsing import extract_text, list_server_names
from tests.registry.monitor.probes import create_monitored_server
from tests.registry.protocol.peers import run_stub_server

pytestmark = pytest.mark.usefixtures("fast_probes")

NAME = "com.example/weather"
REQUIRED_SECRET = {"name": "X-Access", "isRequired": True, "isSecret": True}


def get_credential_claims(client):
    """Return the API's `auth`, the page's label, and the filter values that find the server."""
    label = extract_text(client.get(f"/servers/{NAME}")).partition("Credentials ")[2].split()[:1]
    values = [
        value for value in ("none", "required", "unknown") if list_server_names(client.get(f"/servers?auth={value}"))
    ]
    return client.get(f"/api/v1/servers/{NAME}").json()["auth"], label, values


REQUIRED, NOT_REQUIRED = ("token", ["Token"], ["required"]), ("none", ["None"], ["none"])


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (REQUIRED_SECRET, REQUIRED),
        ({"name": "X-Api-Key", "isRequired": True}, REQUIRED),
        ({"name": "Authorization", "value": "Bearer {key}", "variables": {"key": REQUIRED_SECRET}}, REQUIRED),
        (REQUIRED_SECRET | {"isRequired": False}, NOT_REQUIRED),
        ({"name": "X-Region", "isRequired": True}, NOT_REQUIRED),
    ],
)
def test_declared_secret_header_of_an_open_remote(client, header, expected):
    with run_stub_server() as peer:
        create_monitored_server(remotes=[{"type": "streamable-http", "url": peer.url, "headers": [header]}])
        assert probe_due_endpoints().server_count_by_status == {"up": 1}
    assert get_credential_claims(client) == expected


@pytest.mark.parametrize(
    "declaration",
    [
        {"environmentVariables": [REQUIRED_SECRET | {"name": "ACCESS"}]},
        {"packageArguments": [REQUIRED_SECRET | {"type": "named", "name": "--access"}]},
    ],
)
def test_package_with_a_required_secret_requires_credentials(client, declaration):
    create_monitored_server(url=None, packages=[NPM_PACKAGES[0] | declaration])
    assert get_credential_claims(client) == REQUIRED


def test_requirement_follows_the_latest_release_and_the_best_endpoint(client):
    package = NPM_PACKAGES[0] | {"environmentVariables": [REQUIRED_SECRET | {"name": "ACCESS"}]}
    with run_stub_server() as peer:
        create_monitored_server(remotes=[{"type": "streamable-http", "url": peer.url, "headers": [REQUIRED_SECRET]}])
        probe_due_endpoints()
    create_monitored_server(version="2.0.0", url=peer.url, packages=[package])
    assert get_credential_claims(client) == NOT_REQUIRED
    assert [endpoint["auth"] for endpoint in client.get(f"/api/v1/servers/{NAME}").json()["endpoints"]] == [
        "none",
        "token",
    ]
