"""A real site, real servers of each transport, and real hosts that start the entry from `plaza sync`."""

import json
import os
import re
import shutil

import pytest

from tests.marketplace.client.support import ClientEnvironment, build_package_server, build_remote_server
from tests.marketplace.client.test_real_hosts import OWN_SETTINGS
from tests.marketplace.gateway.support import MockHost
from tests.registry.hosts.programs import run_host
from tests.support.site import Site
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.one_database, pytest.mark.needs("mcp-inspector", "opencode", "mcp-server-everything")]


@pytest.mark.slow
def test_real_hosts_use_gateway_entry_from_sync(tmp_path, demo_url):
    items = [
        build_package_server("everything"),
        build_remote_server("http", f"{demo_url}/http/mcp"),
        build_remote_server("sse", f"{demo_url}/sse/sse", "sse"),
    ]
    with Site(tmp_path / "site", PLAZA_EMBEDDING_MODEL="", PLAZA_SANDBOX="off") as site:
        site.import_records(*({"server": {"description": "A demo.", **item["server"]}} for item in items))
        site.run("sweep", "--all")
        client_env = ClientEnvironment(tmp_path / "home", site.url, site.create_token("ada"))
        site.start("--no-worker")
        program = shutil.which("mcp-server-everything")
        client_env.install_program("npx", f"import os\nos.execv({program!r}, [{program!r}, 'stdio'])")
        client_env.env["PATH"] += os.pathsep + os.environ["PATH"]
        for item in items:
            client_env.get_output("add", item["name"])
        for host_id in ("opencode", "cursor"):
            client_env.get_config_path(host_id, OWN_SETTINGS.get(host_id))
            client_env.get_output("sync", "--gateway", "--host", host_id)

        host = MockHost(client_env, "--interval", "0.2")
        try:
            wait_until(lambda: "everything__echo" in host.list_tools())
            assert host.call_tool("http__add", a=1, b=2)["structuredContent"] == {"total": 3}
            assert sum(name.startswith("http__") for name in host.list_tools()) == 8
            path = "/api/v1/profiles/default/servers/com.example/http"
            site.send_request("PUT", path, client_env.env["PLAZA_TOKEN"], json={"disabled_tools": ["fail"]})
            wait_until(lambda: "http__fail" not in host.list_tools())
        finally:
            host.close()

    def run(*command):
        """Run with the site stopped, and without Plaza's environment variables."""
        return run_host(command, {"HOME": str(client_env.home), "PATH": client_env.env["PATH"]}, client_env.bin)

    def run_inspector(*options):
        entry = ["--config", client_env.get_config_path("cursor"), "--server", "plaza"]
        return json.loads(run("mcp-inspector", "--cli", *entry, "--method", *options).stdout)

    names = {item["name"] for item in run_inspector("tools/list")["tools"]}
    assert names >= {"everything__get-sum", "http__add", "sse__add", "sse__fail"}
    assert "http__fail" not in names
    for name in ("everything__get-sum", "http__add", "sse__add"):
        result = run_inspector("tools/call", "--tool-name", name, "--tool-arg", "a=20", "--tool-arg", "b=22")
        assert "42" in result["content"][0]["text"]

    process_result = run("opencode", "mcp", "list")
    assert re.search(
        r"\bplaza\b.*\bconnected", re.sub(r"\x1b\[[\d;]*m", "", process_result.stdout + process_result.stderr)
    )
