import asyncio
import gzip
import threading
import time
from functools import partial
from urllib.parse import parse_qs, urlsplit

import pytest

from registry.protocol.http import client
from registry.protocol.http.ip_allowlist import IpAllowlist
from registry.protocol.result import RequestError
from tests.registry.protocol.peers import LOOPBACK, run_stub_server
from tests.support.ports import allocate_port

pytestmark = pytest.mark.one_database

GZIP = {"Content-Encoding": "gzip"}
send_request = partial(client.send_request, allowlist=LOOPBACK)
send_request_async = partial(client.send_request_async, allowlist=LOOPBACK)


def get_error_code(*args, **options):
    with pytest.raises(RequestError) as exception_info:
        send_request(*args, **options)
    return exception_info.value.code


def test_send_request_encodes_request_and_returns_any_status():
    with run_stub_server(
        lambda incoming: incoming.send_reply(418, gzip.compress(incoming.body), GZIP | {"ETag": "v1"})
    ) as server:
        response = send_request(
            "POST", server.url, params={"cursor": "a/b c&d:+%"}, json={"é": 1}, headers={"X-Sign": "s"}
        )

    assert (response.status_code, response.json(), response.headers["etag"]) == (418, {"é": 1}, "v1")
    (incoming,) = server.requests
    assert parse_qs(urlsplit(incoming.path).query) == {"cursor": ["a/b c&d:+%"]}
    assert (incoming.headers["X-Sign"], incoming.headers["Content-Type"]) == ("s", "application/json")


def test_headers_are_not_sent_to_another_origin():
    with (
        run_stub_server(lambda incoming: incoming.send_reply(200, b"there")) as other,
        run_stub_server(lambda incoming: incoming.send_reply(302, headers={"Location": other.url})) as origin_server,
    ):
        assert send_request("GET", origin_server.url, follow_redirects=False).status_code == 302
        assert send_request("GET", origin_server.url, headers={"X-Token": "secret"}).text == "there"

    assert [incoming.headers["X-Token"] for incoming in other.requests] == [None]


def test_max_bytes_applies_to_decompressed_body():
    with run_stub_server(lambda incoming: incoming.send_reply(200, gzip.compress(bytes(1_000_000)), GZIP)) as server:
        assert len(send_request("GET", server.url, max_bytes=1_000_000).content) == 1_000_000
        assert get_error_code("GET", server.url, max_bytes=999_999) == "too_large"


def test_timeout_covers_slow_response_body():
    def send_slowly(incoming):
        incoming.send_reply(200)
        while True:
            incoming.wfile.write(b" ")
            time.sleep(0.05)

    with run_stub_server(send_slowly) as server:
        assert get_error_code("GET", server.url, timeout=1) in ("timeout", "connect_timeout")


def test_send_request_raises_error_codes():
    url = f"http://127.0.0.1:{allocate_port()}/"

    assert get_error_code("GET", url) == "refused"
    assert get_error_code("GET", "file:///nowhere") == "bad_url"
    assert get_error_code("GET", url, allowlist=IpAllowlist()) == "address_not_allowed"


def test_async_requests_run_concurrently():
    barrier = threading.Barrier(5, timeout=20)

    def wait_and_reply(incoming):
        barrier.wait()
        incoming.send_reply(200, incoming.body)

    async def send_requests(url):
        return await asyncio.gather(*(send_request_async("POST", url, json={"index": index}) for index in range(5)))

    with run_stub_server(wait_and_reply) as server:
        assert [response.json()["index"] for response in asyncio.run(send_requests(server.url))] == [0, 1, 2, 3, 4]
