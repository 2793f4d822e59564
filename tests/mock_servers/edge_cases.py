"""Rare kinds of mock server: the `odd` mix. Each represents a class of fault, or valid but unusual behaviour."""

import asyncio
import gzip
import json
from functools import cache

from tests.mock_servers.kinds import FixedResponse, Legacy, Modern, OldSse
from tests.mock_servers.server import HttpExchange, Json, format_event

SSE_HEADERS = {"Content-Type": "text/event-stream"}
OBJECT_SCHEMA = {"type": "object"}


class CustomEncoding(Legacy):
    """Sends its responses as `encode_message` encodes them."""

    extra_headers: dict[str, str] = {}

    def encode_message(self, message: Json) -> bytes:
        return json.dumps(message).encode()

    async def send_response(self, exchange: HttpExchange, message: Json, headers: dict[str, str]) -> None:
        exchange.send(200, self.encode_message(message), headers | self.extra_headers)


class Bom(CustomEncoding, kind="bom"):
    def encode_message(self, message: Json) -> bytes:
        return json.dumps(message, indent=1).encode("utf-8-sig")


class Batch(CustomEncoding, kind="batch"):
    def encode_message(self, message: Json) -> bytes:
        return json.dumps([{"jsonrpc": "2.0", "method": "notifications/message"}, 7, message]).encode()


class StringIds(CustomEncoding, kind="string-ids"):
    def encode_message(self, message: Json) -> bytes:
        return super().encode_message(message | {"id": str(message["id"])})


class Gzipped(CustomEncoding, kind="gzipped"):
    extra_headers = {"Content-Encoding": "gzip"}

    def encode_message(self, message: Json) -> bytes:
        return gzip.compress(super().encode_message(message))


class EventsAsText(CustomEncoding, kind="events-as-text"):
    """An event over many lines, with bare CRs, no closing blank line and the wrong content type."""

    extra_headers = {"Content-Type": "text/plain"}

    def encode_message(self, message: Json) -> bytes:
        return "\r".join(f"data:{line}" for line in json.dumps(message, indent=1).splitlines()).encode()


class WrongId(CustomEncoding, kind="wrong-id"):
    expected_statuses, lists_tools, expected_error_code = ("down",), False, "bad_answer"

    def encode_message(self, message: Json) -> bytes:
        return super().encode_message(message | {"id": 999})


class ResultNotObject(WrongId, kind="result-not-object"):
    def encode_message(self, message: Json) -> bytes:
        return json.dumps(message | {"result": "ok"}).encode()


class CutJson(WrongId, kind="cut-json"):
    def encode_message(self, message: Json) -> bytes:
        return json.dumps(message).encode()[:-9]


class OtherRpc(CustomEncoding, kind="other-rpc"):
    """JSON-RPC, but not MCP."""

    expected_statuses, lists_tools, expected_error_code = ("down",), False, "not_mcp"

    def encode_message(self, message: Json) -> bytes:
        return super().encode_message(message | {"result": {"height": 1}})


class InvalidTools(CustomEncoding, kind="odd-tools"):
    """Tools that a strict parser rejects. Each distinct name must be listed once."""

    def __init__(self, tools: list[Json]) -> None:
        invalid_tools = [
            {"name": "half_pair", "description": "a\ud83db", "inputSchema": OBJECT_SCHEMA},
            {"name": "not_a_number", "inputSchema": OBJECT_SCHEMA | {"maximum": float("nan")}},
            {"name": "wrong_types", "description": 5, "inputSchema": "none", "annotations": []},
            {"name": "deep", "inputSchema": "@100@"},
            {"name": "deeper", "inputSchema": "@600@"},
            {"name": "deepest", "inputSchema": "@20000@"},
        ]
        super().__init__([*tools, *invalid_tools])

    def build_page(self, key: str, cursor: str | None) -> Json:
        page = super().build_page(key, cursor)
        return {key: [*page[key], page[key][0], None, "text", {"name": 3}]}

    def encode_message(self, message: Json) -> bytes:
        text = json.dumps(message)
        for depth in (100, 600, 20000):
            text = text.replace(f'"@{depth}@"', '{"not":' * depth + '"]}"' + "}" * depth)
        return text.encode()


class NoContentType(Legacy, kind="no-content-type"):
    """HTTP/1.0 without Content-Type or Content-Length: closing the connection ends the body."""

    async def send_response(self, exchange: HttpExchange, message: Json, headers: dict[str, str]) -> None:
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        exchange.writer.write(f"HTTP/1.0 200 OK\r\n{head}\r\n{json.dumps(message)}".encode())
        exchange.writer.close()


class ClosesConnection(Legacy, kind="hangs-up"):
    """Closes each connection after one response, without `Connection: close`."""

    async def handle(self, exchange: HttpExchange) -> None:
        await super().handle(exchange)
        exchange.writer.close()


class NullLists(Modern, kind="null-lists"):
    def __init__(self, tools: list[Json]) -> None:
        super().__init__([])

    def build_page(self, key: str, cursor: str | None) -> Json:
        return {key: None, "nextCursor": None}


class EmptyCursorEnds(Legacy, kind="empty-cursor-ends"):
    def build_page(self, key: str, cursor: str | None) -> Json:
        return super().build_page(key, cursor) | {"nextCursor": ""}


class EmptyCursorContinues(Modern, kind="empty-cursor-goes-on"):
    def build_page(self, key: str, cursor: str | None) -> Json:
        return {key: [], "nextCursor": ""} if cursor is None else super().build_page(key, None)


class RepeatedCursor(Modern, kind="repeated-cursor"):
    def build_page(self, key: str, cursor: str | None) -> Json:
        return super().build_page(key, None) | {"nextCursor": "again"}


class ToolsNotList(Modern, kind="tools-not-list"):
    expected_statuses, lists_tools, expected_error_code = ("degraded",), False, "list_failed"

    def build_page(self, key: str, cursor: str | None) -> Json:
        return {key: {"a": 1}}


class MinimalHandshake(Legacy, kind="bare"):
    """The handshake has only a protocol version, although the server has tools."""

    def build_response(self, exchange: HttpExchange) -> Json:
        override = {"result": {"protocolVersion": self.version}} if exchange.message["method"] == "initialize" else {}
        return super().build_response(exchange) | override


class OlderOnly(Legacy, kind="older-only"):
    """Rejects a newer version instead of responding with its own."""

    version = "2025-03-26"

    async def handle(self, exchange: HttpExchange) -> None:
        if exchange.message.get("params", {}).get("protocolVersion", self.version) == self.version:
            await super().handle(exchange)
        else:
            exchange.send(
                200, exchange.build_error(-32602, "Unsupported protocol version", {"supported": [self.version]})
            )


class FutureOnly(FixedResponse, kind="future-only"):
    expected_error_code = "unsupported_version"

    async def handle(self, exchange: HttpExchange) -> None:
        exchange.send(400, exchange.build_error(-32022, "Unsupported protocol version", {"supported": ["2031-01-01"]}))


class SessionOnError(Legacy, kind="session-on-refusal"):
    """Opens a session although it rejects server/discover, as version 1 of the Python SDK does."""

    async def handle(self, exchange: HttpExchange) -> None:
        if exchange.message.get("method") == "server/discover":
            self.sessions["stray"] = False
            exchange.send(
                400,
                exchange.build_error(-32600, "Missing session ID") | {"id": "server-error"},
                {"Mcp-Session-Id": "stray"},
            )
        else:
            await super().handle(exchange)


class SessionExpires(Legacy, kind="session-expires"):
    """Expires the first session that requests tools/list."""

    has_expired = False

    async def handle(self, exchange: HttpExchange) -> None:
        if exchange.message.get("method") == "tools/list" and not self.has_expired:
            self.has_expired = True
            del self.sessions[exchange.headers["mcp-session-id"]]
        await super().handle(exchange)


class SessionAffinity(Legacy, kind="sticky"):
    """Behind a load balancer that routes a session by its cookie."""

    async def handle(self, exchange: HttpExchange) -> None:
        if "mcp-session-id" in exchange.headers and exchange.headers.get("cookie") != "node=7":
            exchange.send(404)
        else:
            await super().handle(exchange)

    async def send_response(self, exchange: HttpExchange, message: Json, headers: dict[str, str]) -> None:
        exchange.send(200, message, headers | {"Set-Cookie": "node=7; Path=/"})


class Resumable(Legacy, kind="resumable"):
    """Ends each stream after a priming event, and sends the response when a GET resumes it."""

    pending_message: Json

    async def handle(self, exchange: HttpExchange) -> None:
        if exchange.method == "GET" and exchange.headers.get("last-event-id") == "e1":
            exchange.send(200, format_event(self.pending_message), SSE_HEADERS)
        else:
            await super().handle(exchange)

    async def send_response(self, exchange: HttpExchange, message: Json, headers: dict[str, str]) -> None:
        self.pending_message = message
        exchange.send(200, b"id: e1\nretry: 5\ndata:\n\n", headers | SSE_HEADERS)


class PingsFirst(Legacy, kind="asks-first"):
    """Responds only after its own ping, which has the request's id, gets a response."""

    ping_answered: asyncio.Event

    async def handle(self, exchange: HttpExchange) -> None:
        if exchange.message.get("result") == {}:
            self.ping_answered.set()
        await super().handle(exchange)

    async def send_response(self, exchange: HttpExchange, message: Json, headers: dict[str, str]) -> None:
        if headers:
            return exchange.send(200, message, headers)
        self.ping_answered = asyncio.Event()
        exchange.start_stream(SSE_HEADERS)
        await exchange.send_chunk(format_event({"jsonrpc": "2.0", "id": message["id"], "method": "ping"}))
        await self.ping_answered.wait()
        await exchange.send_chunk(format_event(message))
        return await exchange.send_chunk(b"")


class StreamsOnPost(OldSse, kind="streams-on-post"):
    """An HTTP+SSE server that opens its stream for any HTTP method."""

    transport = "streamable-http"

    async def handle(self, exchange: HttpExchange) -> None:
        if "session=" not in exchange.target:
            exchange.method = "GET"
        await super().handle(exchange)


class ForeignEndpoint(FixedResponse, kind="foreign-endpoint"):
    transport, expected_error_code = "sse", "bad_answer"

    async def handle(self, exchange: HttpExchange) -> None:
        exchange.send(200, b"event: endpoint\ndata: http://127.0.0.1:1/messages\n\n", SSE_HEADERS)


class PromptsFail(Modern, kind="prompts-fail"):
    async def handle(self, exchange: HttpExchange) -> None:
        if exchange.message.get("method") == "prompts/list":
            exchange.send(200, exchange.build_error(-32603, "Internal error"))
        else:
            await super().handle(exchange)


class AuthToList(Legacy, kind="sign-in-to-list"):
    expected_statuses, lists_tools, expected_error_code = ("auth_required",), False, "sign_in_to_list"

    async def handle(self, exchange: HttpExchange) -> None:
        if exchange.message.get("method") == "tools/list":
            exchange.send(401)
        else:
            await super().handle(exchange)


class ScopeChallenge(FixedResponse, kind="scope-challenge"):
    expected_statuses, expected_error_code = ("auth_required",), "sign_in"
    response = (403, b"", {"WWW-Authenticate": 'Bearer error="insufficient_scope"'})


class RestApi(FixedResponse, kind="rest-api"):
    expected_error_code = "not_mcp"
    response = (200, b'{"status": "ok", "error": null}', {})


class RedirectLoop(FixedResponse, kind="redirect-loop"):
    expected_error_code = "redirect"
    response = (307, b"", {"Location": "mcp"})


class RedirectToFile(FixedResponse, kind="redirect-to-file"):
    expected_error_code = "redirect"
    response = (302, b"", {"Location": "file:///nowhere"})


class NotHttp(FixedResponse, kind="not-http"):
    expected_error_code = "not_mcp"

    async def handle(self, exchange: HttpExchange) -> None:
        exchange.writer.write(b"SSH-2.0-Example\r\n\r\n")


class Resets(FixedResponse, kind="resets"):
    expected_error_code = "disconnected"

    async def handle(self, exchange: HttpExchange) -> None:
        exchange.start_stream({"Content-Type": "application/json"})
        await exchange.send_chunk(b'{"jsonrpc": "2.0", ')
        exchange.writer.close()


class Flood(FixedResponse, kind="flood"):
    expected_error_code = "too_large"

    async def handle(self, exchange: HttpExchange) -> None:
        exchange.start_stream(SSE_HEADERS)
        while True:
            await exchange.send_chunk(format_event({"jsonrpc": "2.0", "method": "notifications/progress"}) * 500)


class HugeListing(Legacy, kind="huge-listing"):
    """A valid handshake, then one event that never ends."""

    expected_statuses, lists_tools, expected_error_code = ("degraded",), False, "list_failed"

    async def send_response(self, exchange: HttpExchange, message: Json, headers: dict[str, str]) -> None:
        if headers:
            return exchange.send(200, message, headers)
        exchange.start_stream(SSE_HEADERS)
        await exchange.send_chunk(b'data: {"result": "')
        while True:
            await exchange.send_chunk(b"a" * 2**18)


class ManyValues(CustomEncoding, kind="many-values"):
    """Within the size limit, but hundreds of megabytes once parsed."""

    expected_statuses, lists_tools, expected_error_code = ("degraded",), False, "list_failed"

    def encode_message(self, message: Json) -> bytes:
        return json.dumps(message).encode().replace(b'"tools": [', b'"tools": [' + b"{}," * 4_000_000)


@cache
def build_many_tools() -> list[Json]:
    return [
        {"name": f"tool_{index}", "description": "word " * 200, "inputSchema": OBJECT_SCHEMA} for index in range(3000)
    ]


class Large(Modern, kind="large"):
    """Three megabytes of valid tools."""

    def __init__(self, tools: list[Json]) -> None:
        super().__init__(build_many_tools())
