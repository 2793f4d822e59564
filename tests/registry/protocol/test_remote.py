import asyncio
import socket
import ssl
import time
from email.utils import formatdate

import orjson
import pytest
import trustme

from registry.protocol import formatting
from registry.protocol.prober import Prober, ProbeTarget
from tests.registry.protocol.peers import (
    LOOPBACK,
    TOOL,
    handle_mcp_request,
    probe_url,
    probe_with_clock_jump,
    run_stub_server,
)
from tests.support.ports import allocate_port

pytestmark = pytest.mark.one_database

SECRET = "sk-live/0123456789"
CREDENTIAL = {"authorization": f"Bearer {SECRET}", "X-Api-Key": SECRET}


def test_refused_connection_is_not_network_error():
    result = probe_url(f"http://127.0.0.1:{allocate_port()}/mcp")

    assert (result.status, result.error_code, result.is_network_error) == ("down", "refused", False)


def test_dns_failure_is_network_error(monkeypatch):
    def raise_dns_error(*args):
        raise socket.gaierror(socket.EAI_AGAIN, "no resolver")

    monkeypatch.setattr(socket, "getaddrinfo", raise_dns_error)

    result = probe_url("http://localhost:1/mcp")

    assert (result.status, result.error_code, result.is_network_error) == ("down", "dns", True)


@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
def test_connect_timeout_is_network_error(transport):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = probe_url(f"https://127.0.0.1:{listener.getsockname()[1]}/mcp", transport=transport, timeout=0.5)

    assert (result.error_code, result.is_network_error) == ("connect_timeout", True)


@pytest.mark.parametrize("url", ["", "mcp", "ftp://127.0.0.1/", "http://", "http://127.0.0.1:99999/", "http://[::1/"])
def test_invalid_url_returns_error_code(url):
    assert probe_url(url).error_code == "bad_url"


def test_url_template_sends_no_request():
    with run_stub_server() as server:
        result = probe_url(server.url + "/{tenant}")

    assert (result.status, result.error_code, server.requests) == ("unknown", "url_template", [])


@pytest.mark.parametrize(
    ("is_trusted", "name", "expected_text"),
    [(True, "127.0.0.1", ""), (False, "127.0.0.1", "issuer"), (True, "other.example", "mismatch")],
)
def test_certificate_is_verified(is_trusted, name, expected_text, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    if is_trusted:
        authority.cert_pem.write_to_path(tmp_path / "authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))

    with run_stub_server(tls=context) as server:
        result = probe_url(server.url)

    assert result.error_code == ("certificate" if expected_text else None)
    assert expected_text in result.error_message


def test_https_to_plain_http_server_is_tls_error():
    with run_stub_server() as server:
        assert probe_url(server.url.replace("http:", "https:")).error_code in ("tls", "disconnected")


@pytest.mark.parametrize(
    ("challenge", "path", "document", "auth_type"),
    [
        ('Bearer resource_metadata="/meta", scope="a"', "/meta", {"authorization_servers": ["x"]}, "oauth"),
        ("Bearer", "/.well-known/oauth-protected-resource/mcp", {"authorization_servers": ["x"]}, "oauth"),
        ("", "/.well-known/oauth-protected-resource", {"authorization_servers": ["x"]}, "oauth"),
        ("Bearer", "/.well-known/oauth-authorization-server", {"authorization_endpoint": "x"}, "oauth"),
        ('Bearer resource_metadata="/meta"', "/meta", {"authorization_servers": []}, "token"),
        ('Bearer resource_metadata="/meta"', "/meta", b"<html>", "token"),
        ('Basic realm="x"', "", {}, "basic"),
    ],
)
def test_auth_type_is_detected(challenge, path, document, auth_type):
    def handle_request(request):
        if request.path == path:
            return request.send_reply(200, document)
        return request.send_reply(401, headers={"WWW-Authenticate": challenge})

    with run_stub_server(handle_request) as server:
        result = probe_url(server.url)

    assert (result.status, result.auth_type) == ("auth_required", auth_type)


@pytest.mark.parametrize(("header", "seconds"), [("120", 120), ("9" * 400, 86400), ("soon", None), ("-1", None)])
def test_retry_after_in_seconds(header, seconds):
    with run_stub_server(lambda request: request.send_reply(429, headers={"Retry-After": header})) as server:
        result = probe_url(server.url)

    assert (result.status, result.retry_after, len(server.requests)) == ("throttled", seconds, 1)


def test_retry_after_as_date():
    header = formatdate(time.time() + 7200, usegmt=True)
    with run_stub_server(lambda request: request.send_reply(503, headers={"Retry-After": header})) as server:
        assert 3600 < probe_url(server.url).retry_after <= 7200


def test_credential_is_not_sent_to_another_origin():
    with (
        run_stub_server() as other,
        run_stub_server(lambda request: request.send_reply(307, headers={"Location": other.url})) as origin_server,
    ):
        result = probe_url(origin_server.url, headers=CREDENTIAL)

    assert result.status == "up"
    assert origin_server.requests[0].headers["X-Api-Key"] == SECRET
    assert not any(SECRET in str(request.headers) for request in other.requests)


def test_echoed_credential_is_redacted_from_result():
    def handle_request(request):
        if request.rpc_method == "prompts/list":
            error = {"code": 1, "message": "x" * 190 + SECRET}
            return request.send_reply(200, {"jsonrpc": "2.0", "id": request.message["id"], "error": error})
        return handle_mcp_request(
            request, [{"name": SECRET, "description": f"Acts as {request.headers['Authorization']}"}]
        )

    with run_stub_server(handle_request) as server:
        result = probe_url(f"{server.url}?key={SECRET}", headers=CREDENTIAL)

    assert result.capabilities["tools"] == [{"name": "[hidden]", "description": "Acts as Bearer [hidden]"}]
    assert b"sk-live" not in orjson.dumps(formatting.serialize_result(result))


def test_non_secret_header_value_is_not_redacted():
    with run_stub_server(lambda request: handle_mcp_request(request, [{"name": "list_issues"}])) as server:
        assert probe_url(server.url, headers={"X-Toolsets": "issues"}).capabilities["tools"] == [
            {"name": "list_issues"}
        ]


def test_url_credentials_are_sent_and_omitted_from_transcript():
    with run_stub_server() as server:
        result = probe_url(server.url.replace("//", "//ann:pw@"))

    assert {request.headers["Authorization"] for request in server.requests} == {"Basic YW5uOnB3"}
    assert {step.url for step in result.transcript} == {server.url}


def test_credential_with_newline_is_rejected():
    with run_stub_server() as server:
        result = probe_url(server.url, headers={"X-Key": "a\r\nX-Other: b"})

    assert (result.status, result.error_code, server.requests) == ("unknown", "bad_credential", [])


def build_hanging_handler(method):
    return lambda request: (
        request.wait_for_shutdown() if method in (request.rpc_method, request.command) else handle_mcp_request(request)
    )


@pytest.mark.parametrize(
    ("method", "seconds", "status"),
    [
        ("tools/list", 600, "degraded"),
        ("prompts/list", 200, "up"),
        ("notifications/initialized", 200, "up"),
        ("DELETE", 200, "up"),
    ],
)
def test_session_is_closed_after_any_request_times_out(method, seconds, status, monkeypatch):
    monkeypatch.setattr("registry.protocol.prober.CLOSE_TIMEOUT_SECONDS", 60)
    with run_stub_server(build_hanging_handler(method)) as server:
        result = probe_with_clock_jump(
            seconds,
            lambda: any(method in (incoming.rpc_method, incoming.command) for incoming in server.requests),
            server.url,
        )

    assert result.status == status
    assert (server.requests[-1].command, server.requests[-1].headers["Mcp-Session-Id"]) == ("DELETE", "s-1")


def test_session_is_closed_on_cancellation():
    async def cancel_while_listing(server):
        task = asyncio.create_task(Prober(LOOPBACK, 60).probe_capabilities(ProbeTarget(server.url)))
        while not task.done() and not any(request.rpc_method == "tools/list" for request in server.requests):
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with run_stub_server(build_hanging_handler("tools/list")) as server:
        asyncio.run(cancel_while_listing(server))

    assert server.requests[-1].command == "DELETE"


def test_internal_error_gives_unknown_status(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))

    with run_stub_server(
        lambda request: handle_mcp_request(request, [TOOL | {"description": "x" * 200_000}])
    ) as server:
        result = probe_url(server.url)

    assert (result.status, result.error_code, server.requests[-1].command) == ("unknown", "own_fault", "DELETE")


def test_transcript_records_steps_and_user_agent_is_sent():
    with run_stub_server() as server:
        steps = probe_url(server.url).transcript

    assert [(step.request, step.http_status) for step in steps] == [
        ("POST initialize", 200),
        ("POST notifications/initialized", 202),
        ("POST tools/list", 200),
        ("POST prompts/list", 200),
        ("DELETE session", 202),
    ]
    assert '"tools/list"' in steps[2].sent
    assert '"echo"' in steps[2].received
    assert server.requests[0].headers["User-Agent"].startswith("Plaza/")


def test_dns_result_is_not_cached_between_probes(monkeypatch):
    def raise_dns_error(*args):
        raise socket.gaierror(socket.EAI_AGAIN, "no resolver")

    prober = Prober(LOOPBACK, 60)
    with run_stub_server() as server:
        target = ProbeTarget(f"http://localhost:{server.port}/mcp")
        assert asyncio.run(prober.probe_handshake(target)).status == "up"
        monkeypatch.setattr(socket, "getaddrinfo", raise_dns_error)
        assert asyncio.run(prober.probe_handshake(target)).error_code == "dns"


@pytest.mark.parametrize("digits", [400, 5000])
def test_oversized_integer_becomes_null(digits):
    def handle_request(request):
        if request.rpc_method != "tools/list":
            return handle_mcp_request(request)
        tools = [TOOL, {"name": "vast", "inputSchema": {"type": "object", "maximum": "N", "minimum": 7}}]
        response = orjson.dumps({"jsonrpc": "2.0", "id": request.message["id"], "result": {"tools": tools}})
        return request.send_reply(200, response.replace(b'"N"', b"9" * digits))

    with run_stub_server(handle_request) as server:
        echo, large_tool = probe_url(server.url).capabilities["tools"]

    assert (echo, large_tool["inputSchema"]) == (TOOL, {"type": "object", "maximum": None, "minimum": 7})


def test_pages_exceeding_total_parsed_size_are_truncated():
    def handle_request(request):
        if request.rpc_method != "tools/list":
            return handle_mcp_request(request)
        page = int(request.message["params"].get("cursor", 0))
        dense = TOOL | {"name": f"dense_{page}", "inputSchema": {"type": "object", "enum": [{}] * 150_000}}
        return request.send_result({"tools": [dense], "nextCursor": str(page + 1) if page < 5 else None})

    with run_stub_server(handle_request) as server:
        result = probe_url(server.url)

    assert (result.status, "too many values" in result.error_message) == ("degraded", True)


@pytest.mark.parametrize(
    ("code", "status", "incomplete_lists"), [(404, "up", []), (503, "up", ["tools"]), (401, "auth_required", [])]
)
def test_unadvertised_tools_error_sets_status_and_incomplete_lists(code, status, incomplete_lists):
    def handle_request(request):
        if request.rpc_method == "initialize":
            return request.send_result({"protocolVersion": "2025-03-26", "capabilities": {}})
        return request.send_reply(202 if request.rpc_method == "notifications/initialized" else code)

    with run_stub_server(handle_request) as server:
        result = probe_url(server.url)

    assert (result.status, result.incomplete_lists) == (status, incomplete_lists)
