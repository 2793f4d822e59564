"""The ASGI application. Django gets a request only when its body is complete, so a slow client holds no thread."""

import asyncio
import logging
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from io import BytesIO
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIApplication, WSGIEnvironment

import orjson
from django.conf import settings
from django.http import HttpRequest

from marketplace.accounts.rate_limits import get_client_address
from marketplace.core.concurrency import RETRY_AFTER_SECONDS, RequestPool

logger = logging.getLogger(__name__)

# A body has BODY_TIMEOUT_SECONDS, plus one second for each MIN_BODY_BYTES_PER_SECOND received.
BODY_TIMEOUT_SECONDS = 20
MIN_BODY_BYTES_PER_SECOND = 16 * 2**10
MAX_BUFFERED_BYTES_PER_CLIENT = 64 * 2**20
MAX_BUFFERED_BYTES = 512 * 2**20
MAX_SMALL_REQUEST_BYTES = 32 * 2**10
# Charged for every request, so that a client's queue is limited too.
REQUEST_OVERHEAD_BYTES = 16 * 2**10

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class Response(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


class RequestError(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.response = build_error_response(status, message)


class MemoryBudget:
    """Limits the bytes that requests in progress hold, for each client and in total."""

    def __init__(self) -> None:
        self.bytes_by_client: Counter[str] = Counter()
        self.total_bytes = 0

    @contextmanager
    def track_request(self, client_key: str) -> Iterator[Callable[[int], None]]:
        """Yield a function that reserves bytes until the request ends, or raises `RequestError`."""
        request_bytes = 0

        def reserve_bytes(byte_count: int) -> None:
            nonlocal request_bytes
            request_bytes += byte_count
            self.total_bytes += byte_count
            self.bytes_by_client[client_key] += byte_count
            if self.bytes_by_client[client_key] > MAX_BUFFERED_BYTES_PER_CLIENT:
                raise RequestError(429, "Too many requests from this address are in progress.")
            if self.total_bytes > MAX_BUFFERED_BYTES and request_bytes > MAX_SMALL_REQUEST_BYTES:
                raise RequestError(503, "Too many uploads are in progress.")

        try:
            yield reserve_bytes
        finally:
            self.total_bytes -= request_bytes
            self.bytes_by_client[client_key] -= request_bytes
            if not self.bytes_by_client[client_key]:
                del self.bytes_by_client[client_key]


class AsgiApplication:
    def __init__(self, wsgi_application: WSGIApplication) -> None:
        self.wsgi_application = wsgi_application
        self.pool = RequestPool()
        self.memory_budget = MemoryBudget()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        request = HttpRequest()
        request.META = environ = build_environ(scope)
        client_key = get_client_address(request)
        try:
            with self.memory_budget.track_request(client_key) as reserve_bytes:
                reserve_bytes(REQUEST_OVERHEAD_BYTES + sum(len(value) for _name, value in scope["headers"]))
                await read_body(environ, receive, reserve_bytes)
                response = await self._run_in_pool(environ, client_key)
        except RequestError as error:
            response = error.response
        headers = [
            (name.lower().encode("latin-1"), value.strip().encode("latin-1")) for name, value in response.headers
        ]
        await send({"type": "http.response.start", "status": response.status, "headers": headers})
        await send({"type": "http.response.body", "body": response.body})

    async def _run_in_pool(self, environ: WSGIEnvironment, client_key: str) -> Response:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Response] = loop.create_future()

        def set_response(response: Response) -> None:
            if not future.cancelled():
                future.set_result(response)

        def run_request() -> None:
            try:
                response = call_wsgi_application(self.wsgi_application, environ)
            except BaseException:
                logger.exception("The request for %s raised outside Django's handlers", environ["PATH_INFO"])
                response = build_error_response(500, HTTPStatus(500).phrase)
            loop.call_soon_threadsafe(set_response, response)

        self.pool.submit_task(client_key, run_request)
        return await future


async def read_body(environ: WSGIEnvironment, receive: Receive, reserve_bytes: Callable[[int], None]) -> None:
    """Fill `wsgi.input`. An oversized body is left unread, and `limit_body_size` refuses its CONTENT_LENGTH."""
    max_size, size = settings.DATA_UPLOAD_MAX_MEMORY_SIZE, 0
    declared_size = int(environ.get("CONTENT_LENGTH") or 0)
    has_body = declared_size or "HTTP_TRANSFER_ENCODING" in environ
    if not has_body or declared_size > max_size:
        return
    deadline = asyncio.get_running_loop().time() + BODY_TIMEOUT_SECONDS
    while has_body and size <= max_size:
        try:
            async with asyncio.timeout_at(deadline + size / MIN_BODY_BYTES_PER_SECOND):
                message = await receive()
        except TimeoutError:
            raise RequestError(408, f"Timed out reading the request body after {size:,} bytes.") from None
        if message["type"] == "http.disconnect":
            raise RequestError(400, f"The request body ended after {size:,} bytes.")
        chunk, has_body = message.get("body", b""), message.get("more_body", False)
        reserve_bytes(len(chunk))
        size += environ["wsgi.input"].write(chunk)
    if size < declared_size:
        raise RequestError(400, f"The request body ended after {size:,} of {declared_size:,} bytes.")
    environ["CONTENT_LENGTH"] = str(size)
    environ["wsgi.input"].seek(0)


def build_environ(scope: Message) -> WSGIEnvironment:
    environ = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(scope["raw_path"]).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "REMOTE_ADDR": scope["client"][0],
        "wsgi.url_scheme": "http",
        "wsgi.input": BytesIO(),
        "wsgi.errors": sys.stderr,
    }
    for name, value in scope["headers"]:
        # `X_Forwarded_For` would get the key of a header that the proxy sets.
        if b"_" not in name:
            key = name.decode("latin-1").upper().replace("-", "_")
            key = key if key in ("CONTENT_LENGTH", "CONTENT_TYPE") else f"HTTP_{key}"
            separator = "; " if key == "HTTP_COOKIE" else ","
            is_repeated = key in environ and key != "CONTENT_LENGTH"
            environ[key] = (environ[key] + separator if is_repeated else "") + value.decode("latin-1")
    return environ


def call_wsgi_application(application: WSGIApplication, environ: WSGIEnvironment) -> Response:
    """Buffer the whole response, so that a slow reader holds no thread."""
    response_start: list[Any] = []
    chunks: Any = application(environ, lambda *arguments: response_start.extend(arguments))  # type: ignore[arg-type]
    with closing(chunks):
        return Response(int(response_start[0][:3]), response_start[1], b"".join(chunks))


def build_error_response(status: int, message: str) -> Response:
    headers = [("Content-Type", "application/json"), ("Connection", "close")]
    if status in (429, 503):
        headers.append(("Retry-After", str(RETRY_AFTER_SECONDS)))
    return Response(status, headers, orjson.dumps({"error": message}))
