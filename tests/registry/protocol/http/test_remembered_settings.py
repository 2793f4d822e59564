"""The gateway uses the proxy and the certificate authority that sync saw, although its host passes neither."""

from tests.marketplace.client.support import build_remote_server
from tests.registry.protocol.http.test_client_proxy import serve_echo_tool
from tests.registry.protocol.peers import TOOL, run_stub_server


def test_gateway_uses_network_settings_saved_by_sync(client_env, stub_site, connect, proxy, authority, server_context):
    with run_stub_server(serve_echo_tool, tls=server_context) as server:
        stub_site.set_profile(
            build_remote_server("demo", server.url.replace("127.0.0.1", "mcp.example"), listing={"tools": [TOOL]})
        )
        client_env.run_sync("--gateway", HTTPS_PROXY=proxy.url, SSL_CERT_FILE=authority.cafile)
        assert connect().get_tool_text("demo__echo") == "echoed"
    assert set(proxy.targets) == {"mcp.example"}
