"""Server crashes and hangs, site outages, and termination of the gateway."""

import os
import signal
import ssl

import pytest
import trustme

from tests.marketplace.client.support import (
    StubSite,
    build_package_server,
    build_remote_server,
    build_secret_input,
    get_secret_variable,
)
from tests.marketplace.gateway.support import MockPackage, get_text, has_exited, make_listing, run_sdk_server
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until

pytestmark = pytest.mark.one_database


def test_server_starts_on_first_call_and_restarts_after_crash(client_env, stub_site, connect):
    crashing, other = (MockPackage(client_env, key, make_listing("echo", "hang")) for key in ("crashing", "other"))
    stub_site.set_profile(crashing.item, other.item)
    host = connect()
    assert len(host.list_tools()) == 4
    assert crashing.get_events("pid") == other.get_events("pid") == []

    request_id = host.start_request("tools/call", name="crashing__hang")
    wait_until(lambda: "tools/call" in crashing.get_events("method"))
    assert host.get_tool_text("other__echo") == "other echo"
    os.kill(crashing.get_events("pid")[0], signal.SIGKILL)
    response = host.wait_for_response(request_id)
    assert response["isError"]
    assert "com.example/crashing did not finish the call: its process was killed by signal 9" in get_text(response)

    assert host.get_tool_text("crashing__echo") == "crashing echo"
    assert [params["name"] for params in crashing.get_events("params") if "name" in params] == ["hang", "echo"]
    assert (len(crashing.get_events("pid")), len(other.get_events("pid"))) == (2, 1)


@pytest.mark.slow
def test_remotes_reconnect_after_crash_during_call(stub_site, connect):
    port, paths = allocate_port(), {"http": "http/mcp", "stateless": "stateless/mcp", "sse": "sse/sse"}
    with run_sdk_server(port) as (url, process):
        transports = {key: "sse" if key == "sse" else "streamable-http" for key in paths}
        idle = build_remote_server("idle", f"{url}/http/mcp")
        stub_site.set_profile(
            idle,
            *(build_remote_server(key, f"{url}/{path}?key=hunter2", transports[key]) for key, path in paths.items()),
        )
        host = connect()
        wait_until(lambda: len(host.list_tools()) == 32)
        calls = {key: host.start_request("tools/call", name=f"{key}__wait", arguments={"tag": "x"}) for key in paths}
        wait_until(lambda: host.get_tool_text("idle__times_seen", event="started x") == "3")
        process.kill()
        process.wait()
        for key, request_id in calls.items():
            assert f"com.example/{key} did not finish the call" in get_text(host.wait_for_response(request_id))
            assert (
                host.get_tool_text(f"{key}__add", a=1, b=1)
                == f"com.example/{key} is not available: it cannot be reached."
            )
    with run_sdk_server(port):
        for key in paths:
            assert host.get_tool_text(f"{key}__times_seen", event="started x") == "0"
        wait_until(lambda: host.get_tool_text("idle__times_seen", event="started x") == "0")
    assert "hunter2" not in host.log_path.read_text()


@pytest.mark.slow
def test_failing_server_reports_reason_and_does_not_affect_others(client_env, stub_site, connect):
    def create_package(key, **config):
        server = MockPackage(client_env, key, make_listing("echo", "hang"))
        server.set_config(make_listing("echo", "hang", **config))
        return server

    healthy, silent_package, approved = (
        create_package("healthy"),
        create_package("mute", silent=True),
        {"listing": make_listing("echo"), "snapshot": "s"},
    )
    stub_site.set_profile(
        *(
            healthy.item,
            create_package("quits", exit=3).item,
            silent_package.item | {"listing": None, "snapshot": None},
        ),
        build_package_server("keyless", build_secret_input("DEMO_KEY"), **approved),
        build_package_server("paused", paused=True, pause_reason="It was withdrawn.", **approved),
        build_remote_server("locked", f"{stub_site.url}/mcp", "sse", requires_key=True, **approved),
    )
    host = connect(
        "--timeout", "2", env={get_secret_variable(build_remote_server("locked", requires_key=True)): "hunter2"}
    )
    assert host.get_tool_text("quits__echo") == "com.example/quits is not available: its process exited with status 3."
    assert "requires the secret DEMO_KEY" in host.get_tool_text("keyless__echo")
    assert "is paused. It was withdrawn." in host.get_tool_text("paused__echo")
    assert "it rejected the secret (HTTP 401)" in host.get_tool_text("locked__echo")
    assert "paused__echo" not in host.list_tools()
    assert "it did not respond within 2 seconds" in host.get_tool_text("healthy__hang")
    wait_until(lambda: "notifications/cancelled" in healthy.get_events("method"))
    wait_until(lambda: host.get_tool_text("healthy__echo") == "healthy echo")


@pytest.mark.slow
def test_package_environment_contains_only_its_own_secrets(client_env, stub_site, connect):
    servers = [
        MockPackage(client_env, key, make_listing("environment"), build_secret_input(f"{key.upper()}_KEY"))
        for key in ("one", "two")
    ]
    stub_site.set_profile(*(server.item for server in servers))
    secrets = {get_secret_variable(servers[0].item): "hunter2", get_secret_variable(servers[1].item): "swordfish"}
    host = connect(env=secrets | {"AWS_SECRET_ACCESS_KEY": "x"})
    environment = host.call_tool("one__environment")["structuredContent"]
    assert environment["ONE_KEY"] == "hunter2"
    assert environment.keys() <= {"ONE_KEY", "HOME", "PATH", "LC_CTYPE"}


@pytest.mark.parametrize("signal_number", [None, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_packages_exit_with_gateway(client_env, stub_site, connect, signal_number):
    package = MockPackage(client_env, "daemon", make_listing("ignore_sigterm"))
    stub_site.set_profile(package.item)
    host = connect()
    host.start_request("tools/call", name="daemon__ignore_sigterm")
    pids = wait_until(lambda: package.get_events("child_pid")) + package.get_events("pid")
    assert not any(map(has_exited, pids))
    if signal_number:
        host.process.send_signal(signal_number)
    assert host.close() == -(signal_number or 0)
    wait_until(lambda: all(map(has_exited, pids)))


@pytest.mark.slow
def test_cached_profile_is_served_during_site_outage(client_env, stub_site, connect):
    first, second = (MockPackage(client_env, key, make_listing("echo")) for key in ("first", "second"))
    stub_site.set_profile(first.item)
    host = connect()
    stub_site.response_override = (503, b"")
    wait_until(lambda: "Using the cached profile" in host.log_path.read_text())
    assert host.get_tool_text("first__echo") == "first echo"
    stub_site.set_profile(first.item, second.item)
    stub_site.response_override = None
    wait_until(lambda: "second__echo" in host.list_tools())
    stub_site.stop()
    assert connect().get_tool_text("second__echo") == "second echo"


def test_connect_reports_error_without_profile(client_env, stub_site):
    assert "rejected the token" in client_env.get_output(
        "connect", "--check", "--interval", "9999", PLAZA_TOKEN="x", status=1
    )
    assert "No site is set" in client_env.get_output("connect", PLAZA_URL=None, status=1)


@pytest.mark.slow
def test_http_transport_verifies_certificates_and_uses_proxy(client_env, stub_site, connect):
    authority, secure, context = trustme.CA(), StubSite(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    secure.get_request = lambda: (context.wrap_socket(secure.socket.accept()[0], server_side=True), ("", 0))
    secure.response_override = (418, b"")
    authority.cert_pem.write_to_path(client_env.home / "ca.pem")
    approved = {"transport": "sse", "listing": make_listing("echo"), "snapshot": "s"}
    stub_site.set_profile(
        build_remote_server("secure", secure.url.replace("http", "https"), **approved),
        # A loopback address that the gateway does not recognize as one, so it uses the proxy.
        build_remote_server("proxied", "http://127.1:9/sse", requires_key=True, **approved),
    )
    try:
        assert "its certificate is not trusted" in connect().get_tool_text("secure__echo")
        env = {"SSL_CERT_FILE": str(client_env.home / "ca.pem"), "HTTP_PROXY": stub_site.url}
        host = connect(env=env | {get_secret_variable(build_remote_server("proxied", requires_key=True)): "hunter2"})
        assert "it returned HTTP 418" in host.get_tool_text("secure__echo")
    finally:
        secure.stop()
    assert "HTTP 401" in host.get_tool_text("proxied__echo")
    assert ("GET", "http://127.1:9/sse", 401) in stub_site.requests
