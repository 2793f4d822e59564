"""HTTP requests other than probes: mirrors, imports, webhooks, namespace verification and package lookups.

httpx encodes the request and decodes the response. `HttpSession` sends it, because httpx's transport has no timeout
for a whole request, no limit on decompression, and no IP allowlist.
"""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec

import httpx

from registry.protocol.http.connector import AllowlistResolver
from registry.protocol.http.ip_allowlist import IpAllowlist
from registry.protocol.http.session import BodyReader, HttpSession, parse_url
from registry.protocol.messages import MessageCode
from registry.protocol.result import ErrorCode, RequestError

MAX_BYTES = 8 * 2**20
TIMEOUT_SECONDS = 30
# `HttpSession` sets these and decodes the body accordingly.
FRAMING_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding", "content-encoding"}
CROSS_ORIGIN_HEADERS = {"Accept", "Content-Type", "User-Agent"}


P = ParamSpec("P")


def _make_blocking(function: Callable[P, Coroutine[Any, Any, httpx.Response]]) -> Callable[P, httpx.Response]:
    def run_in_thread(*args: P.args, **kwargs: P.kwargs) -> httpx.Response:
        with ThreadPoolExecutor(1) as executor:  # The caller's thread may already run an event loop.
            return executor.submit(asyncio.run, function(*args, **kwargs)).result()

    return run_in_thread


async def send_request_async(
    method: str,
    url: str,
    *,
    allowlist: IpAllowlist,
    headers: Mapping[str, str] | None = None,
    params: Mapping[str, Any] | None = None,
    content: bytes | None = None,
    json: Any = None,
    timeout: float = TIMEOUT_SECONDS,
    max_bytes: int = MAX_BYTES,
    follow_redirects: bool = True,
    cafile: str | None = None,
) -> httpx.Response:
    """Return the response, whatever its status, within a total of `timeout` seconds, or raise `RequestError`.

    `headers` are not sent to another origin after a redirect. `cafile` adds certificate authorities.
    """
    url = str(parse_url(url))
    try:
        prepared = httpx.Request(method, url, headers=headers, params=params, content=content, json=json)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise RequestError(ErrorCode.INVALID_URL, MessageCode.INVALID_URL()) from error
    target = parse_url(str(prepared.url))
    origin_headers = {name.title(): value for name, value in prepared.headers.items() if name not in FRAMING_HEADERS}
    common_headers = {name: origin_headers.pop(name) for name in CROSS_ORIGIN_HEADERS if name in origin_headers}
    session = HttpSession(AllowlistResolver(allowlist), target, origin_headers, cafile or "")
    try:
        async with asyncio.timeout(timeout):
            body = prepared.read() or None
            async with await session.send_request(method, target, common_headers, body, follow_redirects) as response:
                content = await BodyReader(response, max_bytes).read_all()
    except TimeoutError:
        raise session.build_timeout_error(MessageCode.REQUEST_TIMEOUT(seconds=f"{timeout:g}")) from None
    finally:
        await session.close()
    raw_headers = [pair for pair in response.raw_headers if pair[0].decode("latin-1").lower() not in FRAMING_HEADERS]
    return httpx.Response(response.status, headers=raw_headers, content=content, request=prepared)


send_request = _make_blocking(send_request_async)
