"""The base of every mock server: one HTTP exchange, and the responses of a conforming server."""

from __future__ import annotations

import asyncio
import json
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

Json = dict[str, Any]

MODERN_VERSION = "2026-07-28"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
LIST_KEYS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
FIXED_LISTS: dict[str, list[Json]] = {
    "prompts": [{"name": "summarise", "arguments": [{"name": "topic", "required": True}]}],
    "resources": [{"uri": "memo://readme", "name": "readme", "mimeType": "text/plain"}],
    "resourceTemplates": [{"uriTemplate": "memo://notes/{id}", "name": "note"}],
}


@dataclass
class HttpExchange:
    """One HTTP request and the writer for its response."""

    method: str
    target: str
    headers: dict[str, str]
    message: Json
    writer: asyncio.StreamWriter

    def _build_head(self, status: int, headers: dict[str, str]) -> bytes:
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        return "\r\n".join([*lines, "", ""]).encode()

    def send(self, status: int, body: bytes | Json = b"", headers: dict[str, str] | None = None) -> None:
        if isinstance(body, dict):
            body = json.dumps(body).encode()
        content_type = {"Content-Type": "application/json"} if body else {}
        head = self._build_head(status, {**content_type, **(headers or {}), "Content-Length": str(len(body))})
        self.writer.write(head + body)

    def start_stream(self, headers: dict[str, str]) -> None:
        self.writer.write(self._build_head(200, {**headers, "Transfer-Encoding": "chunked"}))

    async def send_chunk(self, data: bytes) -> None:
        """Send one chunk; an empty one ends the body."""
        self.writer.write(b"%x\r\n%s\r\n" % (len(data), data))
        await self.writer.drain()

    def build_error(self, code: int, text: str, data: Json | None = None) -> Json:
        error = {"code": code, "message": text, **({"data": data} if data else {})}
        return {"jsonrpc": "2.0", "id": self.message.get("id"), "error": error}


def format_event(message: Json) -> bytes:
    return b"event: message\ndata: " + json.dumps(message).encode() + b"\n\n"


KINDS: dict[str, type[MockServer]] = {}


@dataclass
class MockServer:
    """A subclass that is declared with `kind=` is registered in `KINDS`."""

    tools: list[Json]
    sessions: dict[str, bool] = field(default_factory=dict)  # By session id: whether the handshake is complete.
    streams: dict[str, HttpExchange] = field(default_factory=dict)
    expected_statuses = ("up",)
    lists_tools = True  # Whether a probe must return exactly `tools`.
    expected_error_code = ""  # Empty if several codes are acceptable.
    transport = "streamable-http"
    version = "2025-11-25"
    page_size = 10_000

    def __init_subclass__(cls, kind: str = "") -> None:
        if kind:
            KINDS[kind] = cls

    async def handle(self, exchange: HttpExchange) -> None:
        raise NotImplementedError

    def build_response(self, exchange: HttpExchange) -> Json:
        method, params = exchange.message.get("method"), exchange.message.get("params") or {}
        capabilities: Json = {"tools": {}, "prompts": {}, "resources": {}}
        info = {"name": "mock", "version": "1.0.0"}
        result: Json
        if method == "initialize":
            result = {"protocolVersion": self.version, "capabilities": capabilities, "serverInfo": info}
        elif method == "server/discover" and self.version == MODERN_VERSION:
            result = {"supportedVersions": [MODERN_VERSION], "capabilities": capabilities}
            result["_meta"] = {"io.modelcontextprotocol/serverInfo": info}
        elif method == "ping" and self.version != MODERN_VERSION:
            result = {}
        elif method == "tools/call":
            result = {"content": [{"type": "text", "text": json.dumps(params.get("arguments", {}))}]}
        elif method in LIST_KEYS:
            result = self.build_page(LIST_KEYS[method], params.get("cursor"))
        else:
            return exchange.build_error(-32601, "Method not found")
        if self.version == MODERN_VERSION:
            result |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
        return {"jsonrpc": "2.0", "id": exchange.message["id"], "result": result}

    def build_page(self, key: str, cursor: str | None) -> Json:
        items = self.tools if key == "tools" else FIXED_LISTS[key]
        start = int(cursor or 0)
        end = start + self.page_size
        return {key: items[start:end], **({"nextCursor": str(end)} if end < len(items) else {})}

    async def send_response(self, exchange: HttpExchange, message: Json, headers: dict[str, str]) -> None:
        exchange.send(200, message, headers)
