"""`plaza run` applies the profile to packages and remotes alike."""

import json
import signal
import subprocess

import pytest

from tests.marketplace.client.support import build_package_server, build_remote_server
from tests.marketplace.gateway.support import SDK_SERVER, MockPackage, has_exited, make_listing
from tests.support.waiting import wait_until

pytestmark = pytest.mark.one_database

ECHO_SERVER = "import sys\nfor line in sys.stdin.buffer: sys.stdout.buffer.write(line)"


@pytest.mark.parametrize("modern", [False, True])
@pytest.mark.parametrize("kind", ["package", "remote"])
@pytest.mark.slow
def test_disabled_tool_is_neither_listed_nor_called(client_env, stub_site, run_server, demo_url, kind, modern):
    client_env.install_program("npx", SDK_SERVER.read_text())
    item = build_package_server("demo") if kind == "package" else build_remote_server("demo", f"{demo_url}/http/mcp")
    stub_site.set_profile(item | {"disabled_tools": ["picture"]})
    host = run_server("demo", modern=modern)
    assert {"add", "picture"} & host.list_tools().keys() == {"add"}
    assert host.call_tool("picture") == {"code": -32602, "message": "Unknown tool: picture"}
    assert host.call_tool("add", a=1, b=2)["structuredContent"] == {"total": 3}


def test_changes_on_the_site_apply_without_a_sync(client_env, stub_site, run_server):
    files = MockPackage(client_env, "files", make_listing("a", "b", "c", "delete", "read"))
    stub_site.set_profile(files.item)
    client_env.run_sync()
    stub_site.set_profile(files.item | {"disabled_tools": ["delete"]})
    host = run_server("files")
    assert [tool["name"] for tool in host.send_request("tools/list", cursor="3")["tools"]] == ["read"]
    assert host.get_tool_text("delete") == "Unknown tool: delete"

    stub_site.set_profile(files.item | {"paused": True, "pause_reason": "It was hidden as malware."})
    wait_until(lambda: "hidden as malware" in host.get_tool_text("read"), 20)
    stub_site.stop()
    assert "hidden as malware" in client_env.get_output("run", "files", status=1)


def test_process_without_a_token_follows_the_next_sync(client_env, stub_site, run_server):
    files = MockPackage(client_env, "files", make_listing("read"))
    stub_site.set_profile(files.item)
    client_env.run_sync()
    host = run_server("files", env={"PLAZA_TOKEN": None})
    assert host.get_tool_text("read") == "files read"
    stub_site.set_profile()
    client_env.run_sync("--yes")
    wait_until(lambda: "not in the profile" in host.get_tool_text("read"), 20)


def test_batches_are_filtered_and_other_lines_are_forwarded_unchanged(client_env, stub_site):
    client_env.install_program("npx", ECHO_SERVER)
    stub_site.set_profile(build_package_server("echo", disabled_tools=["delete"]))

    def build_call(name, **fields):
        return {"method": "tools/call", "params": {"name": name}, **fields}

    unchanged = '{"id": 1.0, "method": "tools/call", "params": {"name": "读", "big": 1e400}}'
    messages = [
        [build_call("delete", id=2), build_call("read", id=3)],
        build_call("delete"),
        build_call(["delete"], id=4),
        [{"id": 5, "result": {"tools": [{"name": "delete"}, {"name": "read"}]}}],
    ]
    process = client_env.start("run", "echo", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    lines = [unchanged, "", *map(json.dumps, messages), "{'method': 'tools/call'}"]
    output_lines = process.communicate("\n".join(lines) + "\n", timeout=120)[0].splitlines()

    echoed = [line for line in output_lines if '"error"' not in line]
    assert echoed[0] == unchanged
    assert [json.loads(line) for line in echoed[1:]] == [
        [build_call("read", id=3)],
        [{"id": 5, "result": {"tools": [{"name": "read"}]}}],
    ]
    batch, non_string_name, unparsed = (json.loads(line) for line in output_lines if line not in echoed)
    assert (batch[0]["id"], non_string_name["id"], unparsed["error"]["code"]) == (2, 4, -32700)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_package_ends_with_the_relay(client_env, stub_site, run_server, signal_number):
    files = MockPackage(
        client_env, "files", make_listing("ignore_sigterm" if signal_number == signal.SIGKILL else "block")
    )
    stub_site.set_profile(files.item)
    host = run_server("files")
    host.start_request("tools/call", name=next(iter(host.list_tools())))
    wait_until(lambda: "tools/call" in files.get_events("method"))
    host.process.send_signal(signal_number)
    wait_until(lambda: all(map(has_exited, files.get_events("pid") + files.get_events("child_pid"))))
