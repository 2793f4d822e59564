"""Slow clients and large requests do not occupy the site's request threads."""

import select
import socket
from contextlib import ExitStack, suppress

import pytest

from tests.support.site import Site
from tests.support.waiting import wait_until

pytestmark = pytest.mark.one_database

PING = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
JSON_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


@pytest.fixture(scope="module")
def running_site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        yield site.start("--no-worker")


def start_upload(site, path, body, headers):
    connection = socket.create_connection(("127.0.0.1", site.port), timeout=60)
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", *(f"{name}: {value}" for name, value in headers.items())]
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
    return connection


def read_status(connection):
    return int(connection.recv(4096).split()[1])


@pytest.mark.slow
def test_stalled_uploads_block_no_request_and_time_out(running_site):
    headers = JSON_HEADERS | {"Content-Length": len(PING)}
    with ExitStack() as stack:
        stalled = [stack.enter_context(start_upload(running_site, "/mcp", PING[:1], headers)) for _ in range(200)]
        assert running_site.get("/healthz").is_success
        # This one completes, which shows that the others were still pending during the request above.
        stalled[0].sendall(PING[1:])
        assert read_status(stalled[0]) == 200
        assert {read_status(connection) for connection in stalled[1:]} == {408}


@pytest.mark.parametrize("path", ["/language", "/mcp", "/v0.1/publish", "/accounts/login/"])
def test_oversized_body_is_refused_before_it_is_sent(running_site, path):
    headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": 500_000_000}
    with start_upload(running_site, path, b"", headers | {"Cookie": f"csrftoken={'a' * 32}"}) as connection:
        assert read_status(connection) == 413


def test_chunked_body_is_read_up_to_the_limit(running_site):
    assert running_site.send_request(
        "POST", "/mcp", headers=JSON_HEADERS, content=iter([PING[:9], PING[9:]])
    ).is_success
    oversized_chunk = b"%x\r\n%s\r\n" % (2_621_441, b" " * 2_621_441)
    with start_upload(running_site, "/mcp", oversized_chunk, {"Transfer-Encoding": "chunked"}) as connection:
        assert read_status(connection) == 413


def test_truncated_body_never_reaches_a_view(running_site):
    token, body = running_site.create_token("ada"), b'{"name": "truncated"}'
    for framing, content in (("Content-Length: 100", body), ("Transfer-Encoding: chunked", b"15\r\n%s\r\n" % body)):
        headers = dict([framing.split(": ")]) | {"Authorization": f"Bearer {token}"}
        with start_upload(running_site, "/api/v1/profiles", content, headers) as connection:
            connection.shutdown(socket.SHUT_WR)
            assert not connection.recv(4096).startswith(b"HTTP/1.1 2")
    assert running_site.send_request("POST", "/api/v1/profiles", token, json={"name": "complete"}).is_success
    assert "truncated" not in running_site.get("/api/v1/profiles", token=token).text


def test_one_address_cannot_buffer_unbounded_uploads(running_site):
    size = 2_500_000
    with ExitStack() as stack:
        uploads = [start_upload(running_site, "/mcp", b"", {"Content-Length": size + 1}) for _ in range(30)]
        for connection in map(stack.enter_context, uploads):
            with suppress(ConnectionError):
                connection.sendall(b" " * size)
        readable, _, _ = select.select(uploads, [], [], 60)
        assert read_status(readable[0]) == 429
    wait_until(
        lambda: running_site.send_request("POST", "/mcp", headers=JSON_HEADERS, content=PING + b" " * size).is_success
    )
