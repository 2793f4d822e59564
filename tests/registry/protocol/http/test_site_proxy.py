"""Probes and other requests of the site, through a forward proxy."""

import socket

import pytest

from registry.protocol.http import connector
from registry.protocol.http.client import send_request
from registry.protocol.http.ip_allowlist import IpAllowlist
from registry.protocol.result import RequestError
from tests.registry.protocol.peers import LOOPBACK, handle_mcp_request, probe_url, run_stub_server
from tests.support.ports import allocate_port
from tests.support.proxy import run_proxy, stub_resolver

pytestmark = pytest.mark.one_database

DEFAULT_ALLOWLIST = IpAllowlist()
# With `public`, names are looked up. The stub resolver gives only loopback addresses.
ALL_LOOPBACK = IpAllowlist.parse("public, 127.0.0.0/8")
FIRST_ADDRESS_ONLY = IpAllowlist.parse("public, 127.0.0.1/32")


def replace_host(server, host):
    return server.url.replace("127.0.0.1", host)


@pytest.mark.parametrize("variable", ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"])
def test_https_reaches_a_name_that_only_the_proxy_resolves(monkeypatch, proxy, server_context, variable):
    monkeypatch.delenv("ALL_PROXY")
    monkeypatch.setenv(variable, proxy.url)
    with run_stub_server(tls=server_context) as server:
        url = replace_host(server, "mcp.example")
        result = probe_url(url, allowlist=DEFAULT_ALLOWLIST)
        response = send_request("GET", url, allowlist=DEFAULT_ALLOWLIST)

    assert (result.status, result.capabilities["tools"][0]["name"], response.status_code) == ("up", "echo", 202)
    assert set(proxy.targets) == {"mcp.example"}
    assert not any("Proxy-Authorization" in incoming.headers for incoming in server.requests)


def test_http_is_forwarded_to_the_address_that_was_checked(monkeypatch, proxy):
    stub_resolver(monkeypatch, mcp="127.0.0.2")
    with run_stub_server(address="127.0.0.2") as server:
        result = probe_url(f"http://mcp.example:{server.port}/mcp", allowlist=ALL_LOOPBACK, headers={"X-Key": "secret"})

    assert (result.status, result.ip_address, set(proxy.targets)) == ("up", "127.0.0.2", {"127.0.0.2"})
    assert {(incoming.headers["Host"], incoming.headers["X-Key"]) for incoming in server.requests} == {
        (f"mcp.example:{server.port}", "secret")
    }


def test_error_from_a_host_addressed_by_ip_is_inconclusive(monkeypatch, proxy):
    stub_resolver(monkeypatch, mcp="127.0.0.1")
    with run_stub_server(lambda incoming: incoming.send_reply(404)) as server:
        by_name = replace_host(server, "mcp.example")
        assert [probe_url(url, allowlist=ALL_LOOPBACK).status for url in (by_name, server.url)] == ["unknown", "down"]
        assert len(server.requests) == len(proxy.targets) > 2
        assert probe_url(by_name, allowlist=IpAllowlist.parse("127.0.0.0/8, proxy")).status == "down"


def test_proxy_may_use_tls(monkeypatch, server_context):
    with (
        run_proxy(tls=server_context) as proxy,
        run_stub_server(tls=server_context) as secure,
        run_stub_server() as plain,
    ):
        monkeypatch.setenv("ALL_PROXY", proxy.url)
        assert [send_request("GET", server.url, allowlist=LOOPBACK).status_code for server in (secure, plain)] == [
            202,
            202,
        ]
    assert len(proxy.targets) == 2


def test_no_proxy_is_applied_to_each_redirect(monkeypatch, proxy):
    monkeypatch.setenv("no_proxy", "other.example, 127.0.0.2/31")
    with (
        run_stub_server(address="127.0.0.2") as direct,
        run_stub_server(lambda incoming: incoming.send_reply(307, headers={"Location": direct.url})) as proxied,
    ):
        assert send_request("GET", proxied.url, allowlist=LOOPBACK).status_code == 202
    assert proxy.targets == ["127.0.0.1"]


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("host", ["127.0.0.2", "[::ffff:127.0.0.2]", "0x7f.0.0.2", "mcp.example"])
def test_allowlist_applies_to_targets_and_redirects(monkeypatch, proxy, scheme, host):
    stub_resolver(monkeypatch, mcp="127.0.0.2")
    with run_stub_server(address="127.0.0.2") as forbidden:
        url = f"{scheme}://{host}:{forbidden.port}/mcp"
        assert probe_url(url, allowlist=FIRST_ADDRESS_ONLY).error_code == "address_not_allowed"
        with run_stub_server(lambda incoming: incoming.send_reply(307, headers={"Location": url})) as allowed:
            assert probe_url(allowed.url, allowlist=FIRST_ADDRESS_ONLY).error_code == "address_not_allowed"
    assert (set(proxy.targets), forbidden.requests) == ({"127.0.0.1"}, [])


def test_address_of_the_proxy_is_not_allowed_as_a_target(monkeypatch, proxy):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    location = {"Location": f"http://127.0.0.1:{proxy.server_port}/"}
    with run_stub_server(lambda incoming: incoming.send_reply(307, headers=location), address="127.0.0.2") as server:
        assert probe_url(server.url, allowlist=IpAllowlist.parse("127.0.0.2/32")).error_code == "address_not_allowed"
    assert proxy.targets == ["127.0.0.2"]


@pytest.mark.parametrize("origin", ["http://mcp.example", "https://wiki.corp", "https://wiki", "https://wiki."])
def test_unresolved_name_that_may_be_internal_needs_the_proxy_keyword(proxy, server_context, origin):
    with run_stub_server(tls=server_context if origin.startswith("https") else None) as server:
        url = f"{origin}:{server.port}/mcp"
        result = probe_url(url, allowlist=DEFAULT_ALLOWLIST)
        assert (result.status, proxy.targets) == ("unknown", [])
        assert "PLAZA_ALLOWED_NETWORKS" in result.error_message
        assert probe_url(url, allowlist=IpAllowlist.parse("public, proxy")).status == "up"


def test_unresolved_name_sends_no_request_to_a_server_without_its_certificate(proxy, server_context):
    with run_stub_server(tls=server_context) as internal:
        assert (
            probe_url(replace_host(internal, "alias.example"), allowlist=DEFAULT_ALLOWLIST).error_code == "certificate"
        )
    assert internal.requests == []


def test_unresolved_name_is_blocked_without_public_keyword(proxy, server_context):
    with run_stub_server(tls=server_context) as server:
        for setting in ("127.0.0.0/8", "10.0.0.0/8"):
            assert (
                probe_url(replace_host(server, "mcp.example"), allowlist=IpAllowlist.parse(setting)).status == "unknown"
            )
    assert proxy.targets == []


def test_allowlist_exception_bypasses_proxy(proxy):
    with run_stub_server() as server:
        assert probe_url(server.url, allowlist=IpAllowlist().with_exception("127.0.0.1", server.port)).status == "up"
    assert proxy.targets == []


@pytest.mark.parametrize("uses_tls", [False, True])
@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("http://ada:hunter2@127.0.0.1:{closed}", "could not connect to the proxy"),
        ("http://ada:hunter2@127.0.0.1:{port}", "HTTP 407"),
        ("https://ada:hunter2@127.0.0.1:{port}", "could not connect to the proxy"),
        ("socks5://ada:hunter2@127.0.0.1:{port}", "http:// or https://"),
        ("http://ada:hunter2@127.0.0.1:port", "http:// or https://"),
    ],
)
def test_unusable_proxy_is_internal_error(monkeypatch, proxy, server_context, uses_tls, template, expected):
    monkeypatch.setenv("ALL_PROXY", template.format(closed=allocate_port(), port=proxy.server_port))
    stub_resolver(monkeypatch, mcp="127.0.0.1")
    with run_stub_server(tls=server_context if uses_tls else None) as server:
        url = replace_host(server, "mcp.example")
        result = probe_url(url, allowlist=ALL_LOOPBACK)
        with pytest.raises(RequestError, match=expected):
            send_request("GET", url, allowlist=ALL_LOOPBACK)

    assert (result.status, result.error_code, server.requests) == ("unknown", "own_fault", [])
    assert expected in result.error_message
    assert "hunter2" not in repr(result)


def test_unresolved_proxy_name_is_internal_error(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    assert probe_url("https://mcp.example/mcp", allowlist=DEFAULT_ALLOWLIST).error_code == "own_fault"


def test_target_blocked_by_the_proxy_is_unknown(proxy, server_context):
    proxy.error_status = 403
    with run_stub_server() as plain, run_stub_server(tls=server_context) as secure:
        assert [probe_url(server.url).status for server in (plain, secure)] == ["unknown", "unknown"]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_proxy_5xx_or_timeout_is_network_error(monkeypatch, proxy, scheme):
    url = f"{scheme}://127.0.0.1:{allocate_port()}/mcp"
    assert probe_url(url).is_network_error

    monkeypatch.setattr(connector, "CONNECT_TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("ALL_PROXY", f"127.0.0.1:{silent.getsockname()[1]}")
        assert probe_url(url, timeout=0.5).error_code in ("connect_timeout", "own_fault")


def test_server_error_inside_tunnel_is_attributed_to_server(proxy, server_context):
    with (
        run_stub_server(lambda incoming: incoming.send_reply(503), tls=server_context) as failing,
        run_stub_server(handle_mcp_request) as healthy,
    ):
        assert (probe_url(failing.url).error_code, probe_url(healthy.url).status) == ("server_error", "up")
    assert len(proxy.targets) > 2
