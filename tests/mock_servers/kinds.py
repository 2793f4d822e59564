"""The common kinds of mock server: the `all` mix."""

import asyncio
import secrets
import struct
import zlib
from functools import cache
from urllib.parse import parse_qs, urlsplit

from tests.mock_servers.server import MODERN_VERSION, VERSION_KEY, HttpExchange, Json, MockServer, format_event


class Modern(MockServer, kind="modern"):
    """2026-07-28 only: stateless, and strict about its headers."""

    version = MODERN_VERSION

    async def handle(self, exchange: HttpExchange) -> None:
        requested_version = ((exchange.message.get("params") or {}).get("_meta") or {}).get(VERSION_KEY)
        header_values = (exchange.headers.get("mcp-protocol-version"), exchange.headers.get("mcp-method"))
        if exchange.method != "POST":
            exchange.send(405)
        elif requested_version != MODERN_VERSION:
            data = {"supported": [MODERN_VERSION], "requested": requested_version or ""}
            exchange.send(400, exchange.build_error(-32022, "Unsupported protocol version", data))
        elif header_values != (requested_version, exchange.message.get("method")):
            exchange.send(400, exchange.build_error(-32020, "Header mismatch"))
        elif "error" in (message := self.build_response(exchange)):
            exchange.send(404, message)
        else:
            await self.send_response(exchange, message, {})


class Legacy(MockServer, kind="legacy-json"):
    """2025-11-25 with sessions and JSON responses."""

    async def handle(self, exchange: HttpExchange) -> None:
        session = exchange.headers.get("mcp-session-id")
        if exchange.method == "GET":
            exchange.send(405)
        elif exchange.method == "POST" and "text/event-stream" not in exchange.headers.get("accept", ""):
            exchange.send(406, exchange.build_error(-32000, "Not Acceptable"))
        elif exchange.message.get("method") == "initialize":
            session = secrets.token_hex(8)
            self.sessions[session] = False
            await self.send_response(exchange, self.build_response(exchange), {"Mcp-Session-Id": session})
        elif session not in self.sessions:
            exchange.send(404 if session else 400, exchange.build_error(-32000, "No valid session"))
        elif exchange.method == "DELETE":
            del self.sessions[session]
            exchange.send(200)
        elif self.version >= "2025-06-18" and exchange.headers.get("mcp-protocol-version") != self.version:
            exchange.send(400, exchange.build_error(-32000, "Wrong or missing MCP-Protocol-Version"))
        elif "id" not in exchange.message or "method" not in exchange.message:
            self.sessions[session] |= exchange.message.get("method") == "notifications/initialized"
            exchange.send(202)
        elif not self.sessions[session] and exchange.message["method"] != "ping":
            await self.send_response(exchange, exchange.build_error(-32602, "Not initialized"), {})
        else:
            await self.send_response(exchange, self.build_response(exchange), {})


class LegacyStream(Legacy, kind="legacy-stream"):
    """2025-06-18 with sessions and event stream responses."""

    version = "2025-06-18"

    async def send_response(self, exchange: HttpExchange, message: Json, headers: dict[str, str]) -> None:
        exchange.start_stream({"Content-Type": "text/event-stream", **headers})
        await exchange.send_chunk(format_event(message))
        await exchange.send_chunk(b"")


class OldSse(MockServer, kind="old-sse"):
    """2024-11-05: a GET stream sends the URL to POST to, and carries the responses."""

    transport = "sse"
    version = "2024-11-05"

    async def handle(self, exchange: HttpExchange) -> None:
        url = urlsplit(exchange.target)
        self.streams = {key: stream for key, stream in self.streams.items() if not stream.writer.is_closing()}
        stream = self.streams.get(parse_qs(url.query).get("session", [""])[0])
        if exchange.method == "GET":
            session = secrets.token_hex(8)
            self.streams[session] = exchange
            exchange.start_stream({"Content-Type": "text/event-stream"})
            await exchange.send_chunk(f"event: endpoint\ndata: {url.path}/messages?session={session}\n\n".encode())
        elif stream is None:
            exchange.send(405)
        else:
            exchange.send(202)
            if "id" in exchange.message and "method" in exchange.message:
                await stream.send_chunk(format_event(self.build_response(exchange)))


class Paged(Modern, kind="paged"):
    """Two items per page."""

    page_size = 2

    def __init__(self, tools: list[Json]) -> None:
        super().__init__([*tools, *({"name": f"extra_{n}", "inputSchema": {"type": "object"}} for n in range(5))])


class DualProtocol(Legacy, kind="dual-era"):
    """Uses 2026-07-28 for a request that carries its metadata, and 2025-11-25 otherwise."""

    async def handle(self, exchange: HttpExchange) -> None:
        if VERSION_KEY in ((exchange.message.get("params") or {}).get("_meta") or {}):
            await Modern(self.tools).handle(exchange)
        else:
            await super().handle(exchange)


class Mislabelled(OldSse, kind="mislabelled-sse"):
    """Uses HTTP+SSE, but is declared as Streamable HTTP."""

    transport = "streamable-http"


class NoisyStream(Legacy, kind="chatty"):
    """An empty priming event, a comment and a log line come first; CRLF line ends; the stream stays open."""

    async def send_response(self, exchange: HttpExchange, message: Json, headers: dict[str, str]) -> None:
        log = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "hi"}}
        exchange.start_stream({"Content-Type": "text/event-stream; charset=utf-8", **headers})
        for part in (b"id: 1\ndata: \n\n", b": keep-alive\n\n", format_event(log), format_event(message)):
            await exchange.send_chunk(part.replace(b"\n", b"\r\n"))


class Redirect(Legacy, kind="redirect"):
    """Redirects /mcp to /mcp/ with a 307."""

    async def handle(self, exchange: HttpExchange) -> None:
        if exchange.target.endswith("/"):
            await super().handle(exchange)
        else:
            exchange.send(307, headers={"Location": exchange.target + "/"})


class BreaksOnDiscover(Legacy, kind="fragile"):
    """Returns 500 permanently after it receives server/discover, as some servers from 2025 do."""

    version = "2025-03-26"
    is_broken = False

    async def handle(self, exchange: HttpExchange) -> None:
        self.is_broken = self.is_broken or exchange.message.get("method") == "server/discover"
        if self.is_broken:
            exchange.send(500, b"Internal Server Error", {"Content-Type": "text/plain"})
        else:
            await super().handle(exchange)


class MissingMethod(Legacy, kind="missing-method"):
    """Advertises prompts and resources, and implements neither."""

    def build_response(self, exchange: HttpExchange) -> Json:
        if exchange.message["method"].startswith(("prompts/", "resources/")):
            return exchange.build_error(-32601, "Method not found")
        return super().build_response(exchange)


class OffSpecTool(Modern, kind="off-spec-tool"):
    """One tool has no input schema and another a NUL in its text; all of them still count."""

    def __init__(self, tools: list[Json]) -> None:
        invalid_tools = [
            {"name": "no_schema"},
            {"name": "nul", "description": "a\0b", "inputSchema": {"type": "object"}},
        ]
        super().__init__([*tools, *invalid_tools])


class Markup(Modern, kind="markup"):
    """Its text looks like HTML and template code, and must stay text."""

    def __init__(self, tools: list[Json]) -> None:
        text = "<script>document.title='ran'</script> {{ 7*7 }} [x](javascript:void(0))"
        super().__init__([*tools, {"name": "markup", "description": text, "inputSchema": {"type": "object"}}])


class ListFails(Modern, kind="list-fails"):
    """The handshake succeeds and tools/list fails."""

    expected_statuses, lists_tools = ("degraded",), False

    async def handle(self, exchange: HttpExchange) -> None:
        if exchange.message.get("method") == "tools/list":
            exchange.send(200, exchange.build_error(-32603, "Internal error"))
        else:
            await super().handle(exchange)


class EndlessPages(Modern, kind="endless-pages"):
    """There is always another page of tools. Each after the first repeats a tool."""

    expected_statuses, expected_error_code = ("degraded",), "list_cut_short"

    def build_page(self, key: str, cursor: str | None) -> Json:
        if key != "tools":
            return super().build_page(key, cursor)
        return {key: self.tools[:1] if cursor else self.tools, "nextCursor": secrets.token_hex(4)}


class FixedResponse(MockServer):
    """Sends the same HTTP response to every request."""

    expected_statuses, lists_tools = ("down",), False
    response: tuple[int, bytes, dict[str, str]]

    async def handle(self, exchange: HttpExchange) -> None:
        exchange.send(*self.response)


class NeedsAuth(FixedResponse, kind="auth"):
    """401 with a bearer challenge."""

    expected_statuses = ("auth_required",)
    response = (401, b'{"error":"invalid_token"}', {"WWW-Authenticate": 'Bearer realm="mcp"'})


class Forbidden(FixedResponse, kind="forbidden"):
    """403 from a firewall, with no challenge."""

    expected_statuses = ("unknown",)
    response = (403, b"<html>Access denied</html>", {"Content-Type": "text/html"})


class Throttled(FixedResponse, kind="throttled"):
    """429 with Retry-After."""

    expected_statuses = ("throttled",)
    response = (429, b"slow down", {"Retry-After": "120", "Content-Type": "text/plain"})


class WebPage(FixedResponse, kind="web-page"):
    """200, with a parked domain's HTML."""

    response = (200, b"<html><h1>For sale</h1></html>", {"Content-Type": "text/html"})


class Gone(FixedResponse, kind="gone"):
    """404."""

    response = (404, b"Not Found", {"Content-Type": "text/plain"})


class BadGateway(FixedResponse, kind="bad-gateway"):
    """502."""

    response = (502, b"<html>Bad Gateway</html>", {"Content-Type": "text/html"})


class Hang(FixedResponse, kind="hang"):
    """Accepts the request and never responds."""

    async def handle(self, exchange: HttpExchange) -> None:
        pass


class KeepAliveOnly(FixedResponse, kind="drip"):
    """Sends a keep-alive comment every second for five minutes, and no response."""

    async def handle(self, exchange: HttpExchange) -> None:
        exchange.start_stream({"Content-Type": "text/event-stream"})
        for _ in range(300):
            await exchange.send_chunk(b": working\n\n")
            await asyncio.sleep(1)


class Huge(FixedResponse, kind="huge"):
    """A 1 GiB response."""

    async def handle(self, exchange: HttpExchange) -> None:
        exchange.start_stream({"Content-Type": "application/json"})
        for _ in range(1024):
            await exchange.send_chunk(b" " * 2**20)
        await exchange.send_chunk(b"")


@cache
def build_gzip_bomb() -> bytes:
    """After a full flush, every MiB compresses to the same block, which saves seconds of compression."""
    compressor, spaces, checksum = zlib.compressobj(wbits=31), b" " * 2**20, 0
    first_block, next_block = (compressor.compress(spaces) + compressor.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    for _ in range(256):
        checksum = zlib.crc32(spaces, checksum)
    return first_block + next_block * 255 + compressor.flush()[:-8] + struct.pack("<II", checksum, 256 * 2**20)


class HugeGzip(FixedResponse, kind="huge-gzip"):
    """A small gzip response that decompresses to 256 MiB."""

    async def handle(self, exchange: HttpExchange) -> None:
        exchange.send(200, await asyncio.to_thread(build_gzip_bomb), {"Content-Encoding": "gzip"})
