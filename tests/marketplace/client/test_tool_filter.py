"""A disabled tool cannot be listed or called through the entry that sync writes, in any host."""

import asyncio

import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

from marketplace.client.config_editors.config_file import open_document
from registry.hosts.loader import load_hosts
from tests.marketplace.client.support import KEYED_SERVER, build_package_server, build_remote_server


@pytest.mark.parametrize("kind", ["package", "remote"])
@pytest.mark.slow
def test_disabled_tool_cannot_be_listed_or_called(client_env, stub_site, mcp_url, kind):
    async def list_and_call_tool():
        entry = client_env.read_entries()["demo"]
        env = {name: client_env.env[name] for name in ("HOME", "PATH")} | entry.get("env", {})
        server = entry.get("url") or StdioServerParameters(command=entry["command"], args=entry["args"], env=env)
        async with Client(server) as client:
            tool_names = [tool.name for tool in (await client.list_tools()).tools]
            try:
                return tool_names, not (await client.call_tool("echo_open", {"text": "hello"})).is_error
            except MCPError:
                return tool_names, False

    client_env.install_program("npx", KEYED_SERVER.read_text())
    item = (
        build_package_server("demo", {"name": "DEMO_KEY", "value": "open"})
        if kind == "package"
        else build_remote_server("demo", f"{mcp_url}/open/mcp")
    )
    for disabled_tools, expected in (["other"], (["echo_open"], True)), (["echo_open"], ([], False)):
        stub_site.set_profile(item | {"disabled_tools": disabled_tools})
        client_env.run_sync()
        assert asyncio.run(list_and_call_tool()) == expected

    stub_site.set_profile(item)
    client_env.run_sync()
    assert "run" not in client_env.read_entries()["demo"].get("args", [])


@pytest.mark.parametrize("tool_name", ["erase", "${HOME}"])
def test_every_host_uses_its_filter_or_plaza_run(client_env, stub_site, tool_name):
    stub_site.set_profile(build_remote_server("demo", disabled_tools=[tool_name]))
    output = client_env.get_output("sync", "--host", ",".join(load_hosts()))
    assert output.count('"run",') == 1  # the snippet of JetBrains
    for host in (host for host in load_hosts().values() if host.get_default_config_paths()):
        text = client_env.get_config_path(host.id).read_text()
        entry = open_document(text, host.format, host.key_path[0], bool(host.name_field)).entries["demo"]
        assert entry.get(host.denylist_field) == [tool_name] or '"run"' in text, host.id
