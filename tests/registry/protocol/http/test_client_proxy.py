"""The commands on a user's computer, through a forward proxy."""

import pytest

from tests.marketplace.client.support import build_remote_server
from tests.registry.protocol.peers import TOOL, handle_mcp_request, run_stub_server
from tests.support.ports import allocate_port
from tests.support.proxy import run_proxy

pytestmark = pytest.mark.one_database


def serve_account(incoming):
    body = b'{"username": "ada", "scopes": ["sync"]}'
    incoming.send_reply(200, body, {"Content-Length": len(body)})


def serve_echo_tool(incoming):
    if incoming.rpc_method == "tools/call":
        return incoming.send_result({"content": [{"type": "text", "text": "echoed"}]})
    return handle_mcp_request(incoming)


@pytest.mark.parametrize("variable", ["https_proxy", "ALL_PROXY"])
@pytest.mark.parametrize("proxy_uses_tls", [False, True])
def test_login_uses_the_proxy(client_env, authority, server_context, variable, proxy_uses_tls):
    with (
        run_proxy(credentials="ada:p@ss", tls=server_context if proxy_uses_tls else None) as proxy,
        run_stub_server(serve_account, tls=server_context) as site,
    ):
        url = f"https://mcp.example:{site.port}"
        environment = {variable: proxy.url.replace("//", "//ada:p%40ss@"), "PLAZA_URL": url}
        assert "SSL_CERT_FILE adds" in client_env.get_output("login", url, status=1, **environment)
        assert "ada" in client_env.get_output("login", url, SSL_CERT_FILE=authority.cafile, **environment)
    assert set(proxy.targets) == {"mcp.example"}


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("http://ada:hunter2@127.0.0.1:{closed}", "through the proxy failed"),
        ("http://ada:hunter2@127.0.0.1:{port}", "407"),
        ("socks5://ada:hunter2@127.0.0.1:{port}", "ALL_PROXY must be an http:// or https:// URL"),
    ],
)
def test_proxy_error_message_omits_password(client_env, proxy, template, expected):
    proxy_url = template.format(closed=allocate_port(), port=proxy.server_port)
    output = client_env.get_output("list", status=1, PLAZA_URL="https://mcp.example", ALL_PROXY=proxy_url)
    assert expected in output
    assert "hunter2" not in output


@pytest.mark.parametrize("uses_tls", [False, True])
def test_gateway_uses_the_proxy_except_for_loopback(stub_site, connect, proxy, authority, server_context, uses_tls):
    with run_stub_server(serve_echo_tool, tls=server_context if uses_tls else None) as server:
        url = server.url.replace("127.0.0.1", "mcp.example")
        stub_site.set_profile(build_remote_server("demo", url, listing={"tools": [TOOL]}))
        host = connect(env={"ALL_PROXY": proxy.url, "SSL_CERT_FILE": authority.cafile})
        assert host.get_tool_text("demo__echo") == "echoed"
    assert set(proxy.targets) == {"mcp.example"}
    assert not any("Proxy-Authorization" in incoming.headers for incoming in server.requests)
