"""`plaza run`, started as a host starts it: by the command in its file, with no environment and no site."""

import asyncio
import json
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from mcp import Client, StdioServerParameters

from registry.hosts.connection_options import find_connection_option
from tests.marketplace.client.support import (
    KEYED_SERVER,
    PACKAGE_INDEX_URL,
    PLAZA_EXECUTABLE,
    REPORTER_SCRIPT,
    build_package_server,
    build_remote_server,
    build_secret_input,
    get_secret_variable,
    is_listening,
    run_keyed_server,
)
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until

INITIALIZE_PARAMS = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}
HANDSHAKE_MESSAGES = [
    {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE_PARAMS},
    {"jsonrpc": "2.0", "method": "notifications/initialized"},
]
LIST_TOOLS_REQUEST = {"jsonrpc": "2.0", "id": 2, "method": "tools/list"}


def encode_messages(*messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def run_command(command, text="", **env):
    return subprocess.run(command, env=env, input=text, capture_output=True, text=True, timeout=120)


def sync_server(client_env, stub_site, item, key="hunter2"):
    stub_site.set_profile(item)
    client_env.run_sync(**{secret.variable: key for secret in find_connection_option(item["server"]).inputs})
    return client_env.get_entry_command(item["key"])


def test_package_receives_only_its_own_secret(client_env, stub_site):
    client_env.install_program("npx", REPORTER_SCRIPT)
    first_server = build_package_server("one", build_secret_input("ONE_KEY"), {"name": "MODE", "default": "fast"})
    second_server = build_package_server("two", build_secret_input("TWO_KEY"))
    stub_site.set_profile(first_server, second_server)
    client_env.run_sync(**{get_secret_variable(first_server): "first", get_secret_variable(second_server): "second"})
    stub_site.stop()

    host_result = run_command(client_env.get_entry_command("one"))
    shell_result = run_command(
        [PLAZA_EXECUTABLE, "run", "one"],
        **client_env.build_environment(PLAZA_URL=None, TWO_KEY="second", CLOUD_KEY="third"),
    )
    for result in host_result, shell_result:
        invocation = json.loads(result.stdout)
        assert (result.returncode, invocation["argv"]) == (
            7,
            ["-y", f"--registry={PACKAGE_INDEX_URL}", "@made.up/one@1.0.0"],
        )
        assert {"ONE_KEY": "first", "MODE": "fast", "HOME": str(client_env.home)}.items() <= invocation["env"].items()
        assert not {"TWO_KEY", "CLOUD_KEY", "PLAZA_TOKEN"} & invocation["env"].keys()


def test_run_reports_why_server_cannot_start(client_env, stub_site):
    stub_site.set_profile(
        build_package_server("one", build_secret_input("KEY")),
        build_package_server("two"),
        build_package_server("off", paused=True, pause_reason="Withdrawn."),
    )
    client_env.run_sync()
    expected_messages = {
        "one": "requires the secret KEY",
        "two": "npx is not installed",
        "off": "Withdrawn",
        "x": "not in the profile",
    }
    (client_env.bin / "npx").unlink()
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("os.execve")
        patch.setattr("os.defpath", str(client_env.bin))
        for name, message in expected_messages.items():
            assert message in client_env.get_output("run", name, status=1)


@pytest.mark.parametrize(
    ("transport", "path", "mode"),
    [("streamable-http", "/mcp", "legacy"), ("streamable-http", "/mcp", "auto"), ("sse", "/sse", "legacy")],
)
def test_remote_receives_secret_header_in_each_protocol_variant(client_env, stub_site, mcp_url, transport, path, mode):
    command = sync_server(
        client_env, stub_site, build_remote_server("demo", mcp_url + path, transport, requires_key=True)
    )
    stub_site.stop()

    async def call_first_tool():
        async with Client(StdioServerParameters(command=command[0], args=command[1:]), mode=mode) as client:
            [tool] = (await client.list_tools()).tools
            return client.protocol_version, (await client.call_tool(tool.name, {"text": "你好"})).content[0].text

    version, text = asyncio.run(call_first_tool())
    assert (version >= "2026", text) == (mode == "auto", "你好")


def test_pipelined_requests_all_get_responses(client_env, stub_site, mcp_url):
    command = sync_server(client_env, stub_site, build_remote_server("demo", f"{mcp_url}/mcp", requires_key=True))
    result = run_command(command, "not json\n" + encode_messages(*HANDSHAKE_MESSAGES, LIST_TOOLS_REQUEST))
    error, _, response = map(json.loads, result.stdout.splitlines())
    assert (error["error"]["code"], response["result"]["tools"][0]["name"]) == (-32700, "echo_hunter2")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("url", "transport", "message"),
    [
        ("{url}/mcp", "streamable-http", "rejected the secret (HTTP 401)"),
        ("{url}/sse?key={{key}}", "sse", "rejected the secret (HTTP 401)"),
        ("http://127.0.0.1:{closed}/mcp?key={{key}}", "streamable-http", "it cannot be reached"),
    ],
)
def test_error_message_omits_secret(client_env, stub_site, mcp_url, url, transport, message):
    item = build_remote_server("demo", url.format(url=mcp_url, closed=allocate_port()), transport, requires_key=True)
    remote = item["server"]["remotes"][0]
    remote["variables"] = remote["headers"][0]["variables"]
    result = run_command(
        sync_server(client_env, stub_site, item, key="stale-key"), encode_messages(HANDSHAKE_MESSAGES[0])
    )
    assert message in json.loads(result.stdout)["error"]["message"]
    assert "stale-key" not in result.stdout + result.stderr


@contextmanager
def start_process(command):
    with subprocess.Popen(command, env={}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def open_session(command, stop_signal=signal.SIGTERM):
    with start_process(command) as process:

        def send_messages(*messages):
            print(encode_messages(*messages), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield send_messages
        process.send_signal(stop_signal)
        process.wait(120)


def test_session_is_reopened_after_server_restart(client_env, stub_site):
    port = allocate_port()
    with open_session(
        sync_server(
            client_env, stub_site, build_remote_server("demo", f"http://127.0.0.1:{port}/mcp", requires_key=True)
        )
    ) as send_messages:
        with run_keyed_server(port):
            send_messages(*HANDSHAKE_MESSAGES)
            assert "result" in send_messages(LIST_TOOLS_REQUEST)
        assert "error" in send_messages(LIST_TOOLS_REQUEST | {"id": 3})
        with run_keyed_server(port):
            assert send_messages(LIST_TOOLS_REQUEST | {"id": 4})["result"]["tools"]


def sync_http_package(client_env, stub_site, port):
    client_env.install_program("npx", KEYED_SERVER.read_text())
    remote = {"type": "streamable-http", "url": f"http://127.0.0.1:{port}/open/mcp"}
    item = build_package_server(
        "demo", build_secret_input("DEMO_KEY"), {"name": "DEMO_PORT", "value": str(port)}, transport=remote
    )
    return sync_server(client_env, stub_site, item)


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_http_package_is_started_and_stopped(client_env, stub_site, stop_signal):
    port = allocate_port()
    with open_session(sync_http_package(client_env, stub_site, port), stop_signal) as send_messages:
        assert send_messages(*HANDSHAKE_MESSAGES)["result"]["serverInfo"]["name"] == "demo"
    wait_until(lambda: not is_listening(port))


@pytest.mark.slow
def test_second_process_restarts_shared_package_after_first_exits(client_env, stub_site):
    command = sync_http_package(client_env, stub_site, allocate_port())
    with ExitStack() as first:
        first.enter_context(open_session(command))(*HANDSHAKE_MESSAGES)
        with open_session(command) as send_messages:
            send_messages(*HANDSHAKE_MESSAGES)
            first.close()
            wait_until(lambda: "result" in send_messages(LIST_TOOLS_REQUEST))


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
@pytest.mark.slow
def test_signal_exits_cleanly_with_unresponsive_server(client_env, stub_site, transport, stop_signal):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        item = build_remote_server(
            "demo", f"http://127.0.0.1:{listener.getsockname()[1]}", transport, requires_key=True
        )
        with start_process(sync_server(client_env, stub_site, item)) as process:
            print(encode_messages(*HANDSHAKE_MESSAGES), file=process.stdin, flush=True)
            with listener.accept()[0]:
                process.send_signal(stop_signal)
                assert process.wait(120) == 0


@pytest.mark.slow
def test_signal_exits_when_host_stops_reading(client_env, stub_site, mcp_url):
    call = LIST_TOOLS_REQUEST | {
        "method": "tools/call",
        "params": {"name": "echo_hunter2", "arguments": {"text": "x" * 500_000}},
    }
    with start_process(
        sync_server(client_env, stub_site, build_remote_server("demo", f"{mcp_url}/mcp", requires_key=True))
    ) as process:
        print(encode_messages(*HANDSHAKE_MESSAGES, call), file=process.stdin, flush=True)
        process.stdout.readline()
        process.stdout.read(1)
        process.terminate()
        assert process.wait(120) == 0


@pytest.mark.slow
def test_run_sends_nothing_to_other_process_on_package_port(client_env, stub_site):
    command = sync_http_package(client_env, stub_site, stub_site.server_port)
    stub_site.requests.clear()
    result = run_command(command, encode_messages(*HANDSHAKE_MESSAGES))
    assert f"Port {stub_site.server_port} is already in use." in json.loads(result.stdout)["error"]["message"]
    assert stub_site.requests == []
