"""The HTTP session of one probe or request: allowlist, redirects, credentials and response size limits.

It uses aiohttp directly: through httpx, the requests alone cost more CPU than a whole handshake probe does now.
"""

import asyncio
import re
import zlib
from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from http import HTTPStatus

import aiohttp
from yarl import URL

from registry.protocol.http import connector
from registry.protocol.http.connector import AllowlistResolver, Connector, convert_client_error
from registry.protocol.http.ip_allowlist import ALLOW_ALL
from registry.protocol.http.proxy_routes import ProxyRoute, select_route
from registry.protocol.http.tls import get_tls_context
from registry.protocol.messages import MessageCode, ProbeMessage
from registry.protocol.result import ErrorCode, RequestError

VERSION = "0.1.0"
USER_AGENT = f"Plaza/{VERSION} (MCP server marketplace; lists what servers offer and never calls a tool)"
MAX_REDIRECTS = 5
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
CHUNK_BYTES = 64 * 1024
YIELD_INTERVAL_BYTES = 2 * 2**20
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")

Response = aiohttp.ClientResponse
Headers = Mapping[str, str]


def parse_url(text: str, base: URL | None = None) -> URL:
    with suppress(ValueError):
        url = base.join(URL(text.strip())) if base else URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    raise RequestError(ErrorCode.INVALID_URL, MessageCode.INVALID_URL())


def get_origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.raw_host, url.port


def build_too_large_error(max_bytes: int) -> RequestError:
    size = f"{max_bytes / 2**20:g} MiB" if max_bytes >= 2**20 else f"{max_bytes:,} bytes"
    return RequestError(ErrorCode.TOO_LARGE, MessageCode.RESPONSE_TOO_LARGE(size=size))


class HttpSession:
    """Has its own connection pool, so that no connection or cookie is shared between probes."""

    def __init__(self, resolver: AllowlistResolver, url: URL, credentials: Headers, cafile: str = "") -> None:
        self.resolver = resolver
        self.cafile = cafile
        self.origin = get_origin(url)
        self.credentials = {name.strip().title(): value.strip() for name, value in credentials.items()}
        for name, value in self.credentials.items():
            if not (HEADER_NAME.fullmatch(name) and HEADER_VALUE.fullmatch(value)):
                raise RequestError(ErrorCode.INVALID_CREDENTIAL, MessageCode.INVALID_HEADER())
        if url.user or url.password:
            basic_credentials = b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
            self.credentials.setdefault("Authorization", f"Basic {basic_credentials}")
        self.cookies: dict[str, str] = {}
        self.has_response = False
        # Where redirects led the latest request. `Response.url` may hold the IP address that a proxy was given.
        self.response_url = url
        self.proxy_route: ProxyRoute | None = None  # Of the latest request; None if it was direct.
        self._routes: dict[tuple[str, str | None, int | None], ProxyRoute | None] = {}
        self.connector = Connector(resolver)
        self._proxy_connector: Connector | None = None

    @property
    def last_address(self) -> str:
        """The IP address of the latest target, never that of a proxy. Empty if it is unknown."""
        return self.proxy_route.address if self.proxy_route else self.connector.socket_factory.last_address

    async def close(self) -> None:
        await self.connector.client.close()
        if self._proxy_connector:
            await self._proxy_connector.client.close()

    def build_timeout_error(self, message: ProbeMessage) -> RequestError:
        """Return a connect timeout if no connection was established, since the site's network may be the cause."""
        has_connected = self.connector.has_connected or (self._proxy_connector and self._proxy_connector.has_connected)
        return RequestError(ErrorCode.TIMEOUT, message) if has_connected else connector.build_connect_timeout_error()

    async def send_request(
        self, method: str, url: URL, headers: Headers, body: bytes | None = None, follow_redirects: bool = True
    ) -> Response:
        """Return when the response headers have arrived. The caller reads the body and releases the response."""
        for _ in range(MAX_REDIRECTS + 1):
            response = await self._send_once(method, url, headers, body)
            if not (follow_redirects and response.status in REDIRECT_STATUSES and "Location" in response.headers):
                self.response_url = url.with_user(None)
                return response
            response.release()
            try:
                url = parse_url(response.headers["Location"], url)
            except RequestError:
                raise RequestError(ErrorCode.REDIRECT, MessageCode.INVALID_REDIRECT()) from None
            if response.status == 303:
                method, body = "GET", None
        raise RequestError(ErrorCode.REDIRECT, MessageCode.TOO_MANY_REDIRECTS(limit=MAX_REDIRECTS))

    async def _send_once(self, method: str, url: URL, headers: Headers, body: bytes | None) -> Response:
        headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "gzip", **headers}
        if is_same_origin := get_origin(url) == self.origin:
            if self.cookies:
                headers["Cookie"] = "; ".join(self.cookies.values())
            headers |= self.credentials
        if "@" in url.raw_authority:
            url = url.with_user(None)
        try:
            response = await self._dispatch_request(method, url, headers, body)
        except RequestError as error:
            if error.code is not ErrorCode.DISCONNECTED or not self.has_response:
                raise
            # Some servers close the connection after each response without `Connection: close`. Retry once.
            self.has_response = False
            return await self._send_once(method, url, headers, body)
        self.has_response = True
        if is_same_origin:
            self._store_cookies(response)
        return response

    async def _dispatch_request(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> Response:
        if (key := get_origin(url)) not in self._routes:
            self._routes[key] = await select_route(self.resolver, url.origin())
        self.proxy_route = self._routes[key]
        if self.proxy_route:
            return await self._send_through_proxy(self.proxy_route, method, url, headers, body)
        client, tls = self.connector.client, get_tls_context(self.cafile) if url.scheme == "https" else True
        try:
            return await client.request(method, url, headers=headers, data=body, ssl=tls, allow_redirects=False)
        except (aiohttp.ClientError, OSError) as error:
            raise convert_client_error(error) from error

    async def _send_through_proxy(
        self, route: ProxyRoute, method: str, url: URL, headers: dict[str, str], body: bytes | None
    ) -> Response:
        # Its sockets lead only to the proxy, whose address may be private.
        self._proxy_connector = self._proxy_connector or Connector(AllowlistResolver(ALLOW_ALL))
        proxy, uses_tls = route.proxy, url.scheme == "https"
        try:
            response = await self._proxy_connector.client.request(
                method,
                url.with_host(route.address) if route.is_pinned else url,
                headers=headers | {"Host": url.host_port_subcomponent or ""} | ({} if uses_tls else proxy.headers),
                data=body,
                allow_redirects=False,
                proxy=proxy.url,
                proxy_headers=proxy.headers,
                server_hostname=(url.raw_host or "").rstrip(".") if uses_tls else None,
                ssl=get_tls_context(self.cafile) if uses_tls or proxy.scheme == "https" else True,
            )
        except (aiohttp.ClientError, OSError, RequestError) as error:
            raise route.convert_error(error, self._proxy_connector.has_connected) from error
        if response.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED and not uses_tls:
            response.release()
            raise route.convert_status(response.status)
        return response

    def _store_cookies(self, response: Response) -> None:
        """Load balancers use cookies for session affinity."""
        for header in response.headers.getall("Set-Cookie", ()):
            pair = header.partition(";")[0]
            if len(self.cookies) < 16 and len(pair) <= 4096 and HEADER_VALUE.fullmatch(pair):
                self.cookies[pair.partition("=")[0]] = pair


class BodyReader:
    """Iterates over the decompressed chunks of a response. Raises `RequestError` after `max_bytes`."""

    def __init__(self, response: Response, max_bytes: int) -> None:
        self.content = response.content
        self.max_bytes = max_bytes
        self.size = 0
        self.next_yield_size = YIELD_INTERVAL_BYTES
        is_compressed = response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip", "deflate")
        self.decompressor = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32) if is_compressed else None

    async def read_all(self) -> bytes:
        return b"".join([chunk async for chunk in self])

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._read_chunk()
        except zlib.error as error:
            raise RequestError(ErrorCode.INVALID_RESPONSE, MessageCode.INVALID_COMPRESSION()) from error
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise convert_client_error(error) from error
        if not chunk:
            raise StopAsyncIteration
        self.size += len(chunk)
        if self.size > self.max_bytes:
            raise build_too_large_error(self.max_bytes)
        return chunk

    async def _read_chunk(self) -> bytes:
        if not (decompressor := self.decompressor):
            return await self.content.read(CHUNK_BYTES)
        while not decompressor.eof:
            # A decompression bomb never waits for input, so it would block the loop. Yield rarely: it retains memory.
            if self.size > self.next_yield_size:
                self.next_yield_size += YIELD_INTERVAL_BYTES
                await asyncio.sleep(0)
            compressed = decompressor.unconsumed_tail or await self.content.read(connector.READ_BUFFER_BYTES)
            if (chunk := decompressor.decompress(compressed, CHUNK_BYTES)) or not compressed:
                return chunk
        return b""
