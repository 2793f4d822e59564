import asyncio
import json
import subprocess

import pytest
from mcp import Client

from tests.support.catalog import build_record
from tests.support.site import Site
from tests.support.waiting import wait_until

pytestmark = pytest.mark.one_database
BUILTIN_SERVER_PATH = "/api/v1/servers/local.plaza/catalog"
COMMON_SCENARIOS = ["tools-list", "resources-list", "prompts-list", "dns-rebinding-protection"]
SCENARIOS = {
    "2025-11-25": [*COMMON_SCENARIOS, "server-initialize", "ping"],
    "2026-07-28": [
        *COMMON_SCENARIOS,
        "server-stateless",
        "caching",
        "http-header-validation",
        "sep-2164-resource-not-found",
    ],
}
MAX_UNTESTABLE_CHECKS = {"server-stateless": 4}


@pytest.fixture(scope="module")
def running_site(tmp_path_factory):
    # The allowlist excludes every listener of this test, so only the site's own endpoint is reachable.
    with Site(tmp_path_factory.mktemp("site"), PLAZA_ALLOWED_NETWORKS="127.0.9.0/24") as site:
        site.import_records(build_record("com.example/same-port", url=f"{site.url}/mcp"))
        yield site.start()


@pytest.mark.slow
def test_site_probes_own_endpoint_but_no_other_local_address(running_site):
    builtin_server = wait_until(
        lambda: (server := running_site.get(BUILTIN_SERVER_PATH).json())["status"] == "up" and server
    )
    assert (builtin_server["tool_count"], builtin_server["warnings"], builtin_server["protocol_version"]) == (
        7,
        [],
        "2026-07-28",
    )
    other_path = "/api/v1/servers/com.example/same-port"
    wait_until(lambda: "PLAZA_ALLOWED_NETWORKS" in running_site.get(other_path).json()["status_reason"])


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_official_client_searches_in_both_protocol_generations(running_site, mode):
    async def search_servers():
        async with Client(f"{running_site.url}/mcp", mode=mode) as client:
            return client.protocol_version, await client.call_tool("search_servers", {"query": "same port"})

    version, result = asyncio.run(search_servers())
    assert version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[mode]
    assert result.structured_content["results"][0]["name"] == "com.example/same-port"


@pytest.mark.slow
@pytest.mark.needs("conformance")
@pytest.mark.parametrize(
    ("protocol_version", "scenario"),
    [(protocol_version, name) for protocol_version, names in SCENARIOS.items() for name in names],
)
def test_conformance_scenario_passes(running_site, protocol_version, scenario, tmp_path):
    options = [
        "--url",
        f"{running_site.url}/mcp",
        "--scenario",
        scenario,
        "--spec-version",
        protocol_version,
        "-o",
        tmp_path,
    ]
    subprocess.run(["conformance", "server", *options], capture_output=True, cwd=tmp_path)
    checks = json.loads(next(tmp_path.rglob("checks.json")).read_text())
    failures = [check.get("errorMessage", "") for check in checks if check["status"] == "FAILURE"]
    assert any(check["status"] == "SUCCESS" for check in checks)
    # These checks call diagnostic tools that only the suite's own test server has.
    untestable_count = sum(message.startswith("Not testable") for message in failures)
    assert len(failures) == untestable_count <= MAX_UNTESTABLE_CHECKS.get(scenario, 0), failures


def test_legacy_handshake_is_stateless(running_site):
    """The suite's session lifecycle scenario applies only to servers that issue a session ID."""
    params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    initialize = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    response = running_site.send_request("POST", "/mcp", json=initialize)
    assert response.json()["result"]["protocolVersion"] == "2025-11-25"
    assert "Mcp-Session-Id" not in response.headers
    assert running_site.send_request("DELETE", "/mcp").status_code == 405
