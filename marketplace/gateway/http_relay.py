"""Relays MCP messages between a host on standard input and output and one HTTP server, adding its secrets."""

import asyncio
import signal
import sys
import threading
from collections import deque
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import anyio
from anyio.to_thread import run_sync
from mcp import types
from mcp.shared import inbound
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from marketplace.gateway.headers import build_mcp_headers
from marketplace.gateway.log import log_warning
from marketplace.gateway.oauth import OAuthFlow
from marketplace.gateway.run_filter import RunFilter
from marketplace.gateway.transports.base import IdleTimeout
from marketplace.gateway.transports.http import HttpTransport
from registry.analysis.items import get_object, get_objects, get_string
from registry.hosts.launch_specs import Remote
from registry.protocol.json_types import Json
from registry.text import escape_for_terminal

# How long to wait for pending responses after the host closes standard input.
DRAIN_TIMEOUT_SECONDS = 30
CLOSE_TIMEOUT_SECONDS = 2
_REPLAYED_REQUEST_ID = "plaza-initialize"
_RESPONSE_TYPES = (types.JSONRPCResponse, types.JSONRPCError)


class HttpRelay:
    """Connects on the host's first message, and reconnects after a lost connection or session.

    A request is retried only if the server reports an unknown session.
    """

    def __init__(self, oauth_flow: OAuthFlow, remote: Remote, run_filter: RunFilter) -> None:
        self.oauth_flow, self.remote, self.run_filter = oauth_flow, remote, run_filter
        self.backlog: deque[types.JSONRPCMessage] = deque()
        self.outbox: SimpleQueue[types.JSONRPCMessage | bytes | None] = SimpleQueue()
        self.pending_requests: dict[Any, types.JSONRPCRequest] = {}
        self.retried_ids: set[Any] = set()
        self.is_host_closed = False
        self.state_changed = asyncio.Event()
        self.initialize_request: types.JSONRPCRequest | None = None
        self.protocol_version = ""
        self.input_schemas: dict[str, Any] = {}
        self.close_reason = ""
        self.relay_scope, self.connection_scope = anyio.CancelScope(), anyio.CancelScope()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        if sys.platform != "win32":
            loop.add_signal_handler(signal.SIGTERM, self._on_signal)
            loop.add_signal_handler(signal.SIGINT, self._on_signal)
        # The threads open their own file objects, because Python cannot exit while a thread blocks on sys.stdin.
        threading.Thread(target=self._read_host, args=[loop], daemon=True).start()
        writer = threading.Thread(target=self._write_host, daemon=True)
        writer.start()
        with self.relay_scope:
            while await self._wait_for_message():
                await self._run_connection(HttpTransport(self.oauth_flow, self.remote))
            self.outbox.put(None)
            await run_sync(writer.join, abandon_on_cancel=True)

    def _on_signal(self) -> None:
        self.backlog.clear()
        self._on_host_line(None)
        self._close_connection("it was stopped")
        self.relay_scope.deadline = anyio.current_time() + CLOSE_TIMEOUT_SECONDS

    def _close_connection(self, reason: str) -> None:
        self.close_reason = self.close_reason or reason
        self.connection_scope.cancel()

    async def _run_connection(self, transport: HttpTransport) -> None:
        """Relay messages until the connection ends, and then fail its pending requests with `close_reason`."""
        self.close_reason, transport.on_failure = "", self._close_connection
        is_connected, retry_request = False, None
        open_timeout = IdleTimeout(transport.open_timeout_seconds, transport.is_waiting_for_user)
        try:
            with open_timeout.scope:
                async with transport.open_streams() as (read_stream, write_stream):
                    open_timeout.stop()
                    is_connected = True
                    async with anyio.create_task_group() as group:
                        self.connection_scope = group.cancel_scope
                        group.start_soon(self._forward_to_server, write_stream)
                        retry_request = await self._forward_to_host(transport, read_stream)
                        self.connection_scope.cancel()
                    open_timeout.scope.deadline = anyio.current_time() + CLOSE_TIMEOUT_SECONDS
            self._close_connection("it closed the connection" if is_connected else "the connection timed out")
        except Exception as error:
            self._close_connection(transport.describe_error(error))
        if not is_connected and self.backlog and isinstance(first := self.backlog.popleft(), types.JSONRPCRequest):
            self.pending_requests[first.id] = first
        for request_id in self.pending_requests.keys() - {_REPLAYED_REQUEST_ID}:
            self._send_error(request_id, types.CONNECTION_CLOSED, self._log_failure(self.close_reason))
        self.pending_requests.clear()
        if retry_request:
            self.backlog.appendleft(retry_request)

    def _read_host(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError), open(sys.stdin.fileno(), "rb", closefd=False) as lines:
            for line in filter(bytes.strip, lines):
                if allowed := self.run_filter.filter_host_line(line, self.outbox.put):
                    loop.call_soon_threadsafe(self._on_host_line, allowed)
            loop.call_soon_threadsafe(self._on_host_line, None)

    def _write_host(self) -> None:
        """Runs in a thread, so that the event loop still handles signals when the host stops reading."""
        with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as output:
            while message := self.outbox.get():
                if not isinstance(message, bytes):
                    message = message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                output.write(self.run_filter.filter_server_line(message))
                output.flush()

    def _send_error(self, request_id: Any, code: int, message: str) -> None:
        error = types.ErrorData(code=code, message=message)
        self.outbox.put(types.JSONRPCError(jsonrpc="2.0", id=request_id, error=error))

    def _on_host_line(self, line: bytes | None) -> None:
        self.is_host_closed |= line is None
        try:
            if line:
                self.backlog.append(types.jsonrpc_message_adapter.validate_json(line, by_name=False))
        except ValueError:
            self._send_error(None, types.PARSE_ERROR, "Not a JSON-RPC message")
        self.state_changed.set()

    async def _wait_for_change(self) -> None:
        self.state_changed.clear()
        await self.state_changed.wait()

    async def _wait_for_message(self) -> bool:
        while not self.backlog and not self.is_host_closed:
            await self._wait_for_change()
        return bool(self.backlog)

    async def _forward_to_server(self, write_stream: Any) -> None:
        if self.initialize_request and self.protocol_version:
            initialize = self.initialize_request.model_copy(update={"id": _REPLAYED_REQUEST_ID})
            for message in (initialize, types.JSONRPCNotification(jsonrpc="2.0", method="notifications/initialized")):
                await self._send_message(write_stream, message)
        while await self._wait_for_message():
            await self._send_message(write_stream, self.backlog.popleft())
        with anyio.move_on_after(DRAIN_TIMEOUT_SECONDS):
            while self.pending_requests:
                await self._wait_for_change()
        self.connection_scope.cancel()

    async def _send_message(self, write_stream: Any, message: types.JSONRPCMessage) -> None:
        method, params = getattr(message, "method", ""), getattr(message, "params", None) or {}
        if method == "notifications/cancelled" and isinstance(params.get("requestId"), str | int):
            self.pending_requests.pop(params["requestId"], None)
        if isinstance(message, types.JSONRPCRequest):
            self.pending_requests[message.id] = message
        metadata = ClientMessageMetadata(headers=self._build_headers(method, params))
        await write_stream.send(SessionMessage(message, metadata))
        # Later messages need the session ID from the handshake.
        while method == "initialize" and getattr(message, "id", None) in self.pending_requests:
            await self._wait_for_change()

    def _build_headers(self, method: str, params: Json) -> dict[str, str]:
        protocol_version = get_object(params, "_meta").get(types.PROTOCOL_VERSION_META_KEY)
        if not isinstance(protocol_version, str):
            is_negotiated = self.protocol_version and method != "initialize"
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: self.protocol_version} if is_negotiated else {}
        schema = self.input_schemas.get(get_string(params, "name")) if method == "tools/call" else None
        return build_mcp_headers(protocol_version, method, params, schema)

    async def _forward_to_host(self, transport: HttpTransport, read_stream: Any) -> types.JSONRPCRequest | None:
        """Return None when the connection ends, or the request to retry when the server has lost the session."""
        async for item in read_stream:
            if isinstance(item, Exception):
                continue
            message = item.message
            request = self.pending_requests.pop(message.id, None) if isinstance(message, _RESPONSE_TYPES) else None
            self.state_changed.set()
            is_session_lost = getattr(item.metadata, "error_type", None) is SessionNotFoundError
            if request and is_session_lost and request.id not in self.retried_ids:
                self.retried_ids.add(request.id)
                return request
            if request and request.id == _REPLAYED_REQUEST_ID:
                if isinstance(message, types.JSONRPCError):
                    raise ConnectionError
                continue
            if request and isinstance(message, types.JSONRPCResponse):
                self._record_result(request, message.result)
            cause = getattr(item.metadata, "cause", None)
            if isinstance(message, types.JSONRPCError) and cause:
                message.error.message = self._log_failure(transport.describe_error(cause))
            self.outbox.put(message)
            if cause and transport.process and transport.process.close_reason:
                break  # The next request restarts the package.
        return None

    def _record_result(self, request: types.JSONRPCRequest, result: Json) -> None:
        if request.method == "initialize":
            self.initialize_request, self.protocol_version = request, str(result.get("protocolVersion") or "")
        elif request.method == "tools/list":
            for tool in get_objects(result, "tools"):
                self.input_schemas[get_string(tool, "name")] = tool.get("inputSchema")

    def _log_failure(self, reason: str) -> str:
        log_warning(message := escape_for_terminal(f"{self.oauth_flow.server.name}: {reason.removesuffix('.')}."))
        return message
