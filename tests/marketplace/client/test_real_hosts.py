"""Real hosts read the files that sync wrote, in an empty home and through their `mcp` commands alone."""

import json
import os
import re

import pytest

from tests.marketplace.client.support import (
    KEYED_SERVER,
    build_package_server,
    build_remote_server,
    build_secret_input,
    get_secret_variable,
)
from tests.registry.hosts.programs import run_host

pytestmark = [pytest.mark.one_database, pytest.mark.slow]

OWN_SETTINGS = {
    "codex": "check_for_update_on_startup = false\n\n[analytics]\nenabled = false\n",
    "gemini-cli": '{\n  // mine\n  "privacy": {"usageStatisticsEnabled": false}\n}\n',
    "opencode": '{\n  // mine\n  "autoupdate": false,\n}\n',
}
KEYS = ["open", "keyed", "local"]


@pytest.fixture
def sync_and_run(client_env, stub_site, mcp_url):
    """Sync three servers into a host, and run its command without access to the site or to secret variables."""
    client_env.install_program("npx", KEYED_SERVER.read_text())
    keyed = build_remote_server("keyed", f"{mcp_url}/mcp", requires_key=True)
    local = build_package_server("local", build_secret_input("DEMO_KEY"))
    stub_site.set_profile(build_remote_server("open", f"{mcp_url}/open/mcp"), keyed, local)

    def run(host_id, *command):
        client_env.get_config_path(host_id, OWN_SETTINGS.get(host_id))
        client_env.get_output(
            "sync",
            "--host",
            host_id,
            **{get_secret_variable(local): "swordfish", get_secret_variable(keyed): "hunter2"},
        )
        assert not re.search("hunter2|swordfish", client_env.get_config_path(host_id).read_text())
        stub_site.response_override = (503, b"")
        env = {"HOME": str(client_env.home), "PATH": f"{client_env.bin}{os.pathsep}{os.environ['PATH']}"}
        result = run_host(command, env, client_env.bin)
        stub_site.response_override = None
        return result

    return run


def parse_connected_keys(output):
    return sorted(re.findall(r"\b(open|keyed|local)\b.*\b[Cc]onnected", re.sub(r"\x1b\[[\d;]*m", "", output)))


@pytest.mark.needs("opencode")
def test_opencode_connects_to_all_servers(sync_and_run):
    result = sync_and_run("opencode", "opencode", "mcp", "list")
    assert parse_connected_keys(result.stdout + result.stderr) == sorted(KEYS), result.stdout + result.stderr


@pytest.mark.needs("claude")
def test_claude_code_connects_to_remote_and_lists_commands(sync_and_run):
    """Claude Code starts no command in an untrusted directory. The Inspector test starts those of the same file."""
    result = sync_and_run("claude-code", "claude", "mcp", "list")
    assert "open" in parse_connected_keys(result.stdout), result.stdout + result.stderr
    assert re.findall(r"^(\w+): .*plaza run ", result.stdout, re.MULTILINE) == ["keyed", "local"]


@pytest.mark.needs("mcp-inspector")
@pytest.mark.parametrize(
    ("key", "tool"), [("open", "echo_open"), ("keyed", "echo_hunter2"), ("local", "echo_swordfish")]
)
def test_inspector_lists_tools(sync_and_run, client_env, key, tool):
    options = ["--config", client_env.get_config_path("claude-code"), "--server", key, "--method", "tools/list"]
    result = sync_and_run("claude-code", "mcp-inspector", "--cli", *options)
    assert [item["name"] for item in json.loads(result.stdout)["tools"]] == [tool]


@pytest.mark.needs("codex")
def test_codex_lists_servers(sync_and_run):
    servers = json.loads(sync_and_run("codex", "codex", "mcp", "list", "--json").stdout)
    transports = {server["name"]: server["transport"]["type"] for server in servers}
    assert transports == {"open": "streamable_http", "keyed": "stdio", "local": "stdio"}


@pytest.mark.needs("gemini")
def test_gemini_lists_servers(sync_and_run):
    result = sync_and_run("gemini-cli", "gemini", "mcp", "list")
    assert re.findall(r"\b(open|keyed|local): ", result.stdout + result.stderr) == KEYS
