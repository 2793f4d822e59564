"""An MCP session with one server, legacy or modern. Messages stay plain JSON, so unknown fields are preserved."""

import asyncio
import itertools
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import distributions
from typing import Any

import anyio
from mcp import types
from mcp.shared import inbound
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION

from marketplace.client.exceptions import ClientError
from marketplace.gateway.calls import ClientSession, ProxiedCall
from marketplace.gateway.headers import build_mcp_headers
from marketplace.gateway.normalization import LISTS
from marketplace.gateway.transports.base import IdleTimeout, Transport
from registry.analysis.items import get_object, get_objects, get_string
from registry.protocol.json_types import Json

VERSION = next(package.version for name in ("mcp-plaza", "mcp-plaza-cli") for package in distributions(name=name))
IMPLEMENTATION_INFO = {"name": "plaza", "title": "Plaza", "version": VERSION}
MAX_PAGES = 500
MAX_ITEMS = 20_000
MAX_INPUT_ROUNDS = 50
DISCOVER_TIMEOUT_SECONDS = 10
_MCP_PREFIX = "io.modelcontextprotocol/"  # of reserved `_meta` keys


class UpstreamTimeoutError(ClientError):
    """The server may still be processing the request."""


class UpstreamSession:
    """A transport failure raises `ClientError` with a clause ("it cannot be reached"), a server error `MCPError`."""

    def __init__(self, transport: Transport, client: ClientSession, on_notification: Callable[[str, Json], None]):
        self.transport, self.client_session, self.on_notification = transport, client, on_notification
        self.protocol_version = ""
        self.handshake_result: Json = {}
        self.is_open = False
        self.calls: dict[int, ProxiedCall] = {}
        self._last_call_ended_at = -math.inf
        self._progress_tokens = itertools.count(1)
        self._close_reason = ""
        self._handshake_done = asyncio.Event()
        self._open_timeout = IdleTimeout(transport.open_timeout_seconds, transport.is_waiting_for_user)
        transport.on_failure = self.close
        self.task = asyncio.create_task(self._run_session())

    @property
    def is_modern(self) -> bool:
        return self.protocol_version == LATEST_MODERN_VERSION

    def has_capability(self, capability: str) -> bool:
        return get_object(self.handshake_result, "capabilities").get(capability) not in (None, False)

    def has_recent_call(self, window_seconds: float) -> bool:
        """Some servers process one request at a time, so a call delays their other responses."""
        return bool(self.calls) or anyio.current_time() - self._last_call_ended_at < window_seconds

    async def wait_until_open(self) -> None:
        await self._handshake_done.wait()
        if not self.is_open:
            raise ClientError(self._get_close_reason())

    def close(self, reason: str) -> None:
        self.is_open, self._close_reason = False, self._close_reason or reason
        self._open_timeout.scope.cancel()
        self._handshake_done.set()

    async def fetch_list(self, kind: str, timeout_seconds: float) -> list[Json]:
        items: list[Json] = []
        cursors: list[Any] = []
        while len(cursors) < MAX_PAGES and len(items) <= MAX_ITEMS:
            page = await self._send_request(LISTS[kind][0], {"cursor": cursors[-1]} if cursors else {}, timeout_seconds)
            items += get_objects(page, kind)
            cursor = page.get("nextCursor")
            # An empty cursor is valid only in the modern protocol.
            if cursor in (None, False, *cursors) or (cursor == "" and not self.is_modern):
                return items
            cursors.append(cursor)
        raise ClientError(f"its list of {kind} exceeds {MAX_PAGES} pages or {MAX_ITEMS:,} items")

    async def send_call(self, method: str, params: Json, call: ProxiedCall, timeout: float, tool: Json | None) -> Json:
        """Send the request once. Repeat it, with the host's responses, only if the server requires input."""
        token = next(self._progress_tokens)
        meta = {key: value for key, value in get_object(params, "_meta").items() if not key.startswith(_MCP_PREFIX)}
        params = params | {"_meta": meta | ({"progressToken": token} if call.has_progress_token else {})}
        self.calls[token] = call
        try:
            for _ in range(MAX_INPUT_ROUNDS):
                result = await self._send_request(method, params, timeout, call, tool)
                if result.get("resultType") != "input_required" or call.client_session.send_request is None:
                    return result
                params = await self._add_input_responses(params, result, call)
        finally:
            del self.calls[token]
            self._last_call_ended_at = anyio.current_time()
        raise ClientError(f"it requested input more than {MAX_INPUT_ROUNDS} times")

    async def send_notification(self, method: str) -> None:
        await self._dispatcher.notify(method, None, self._build_options(method, {}))

    async def _add_input_responses(self, params: Json, result: Json, call: ProxiedCall) -> Json:
        input_requests = get_object(result, "inputRequests")
        if not input_requests:
            await anyio.sleep(0.25)
        responses = {
            key: await call.request_input(get_string(input_request, "method"), get_object(input_request, "params"))
            for key, input_request in input_requests.items()
        }
        retry_params = {"inputResponses": responses or None, "requestState": result.get("requestState")}
        return {name: value for name, value in (params | retry_params).items() if value is not None}

    async def _send_request(
        self, method: str, params: Json, timeout: float, call: ProxiedCall | None = None, tool: Json | None = None
    ) -> Json:
        if self.is_modern:
            envelope = {
                types.PROTOCOL_VERSION_META_KEY: self.protocol_version,
                types.CLIENT_CAPABILITIES_META_KEY: (call.client_session if call else self.client_session).capabilities,
                types.CLIENT_INFO_META_KEY: IMPLEMENTATION_INFO,
            }
            params = params | {"_meta": params.get("_meta", {}) | envelope}

        def is_timeout_suspended() -> bool:
            is_busy = bool(call.pending_input_count) if call else self.has_recent_call(timeout)
            return is_busy or self.transport.is_waiting_for_user()

        idle_timeout = IdleTimeout(timeout, is_timeout_suspended)
        if call:
            call.on_activity = idle_timeout.reset_timer
        try:
            with idle_timeout.scope:
                options = self._build_options(method, params, tool)
                return await self._dispatcher.send_raw_request(method, params, options)
        except SessionNotFoundError:
            raise ClientError("its session has expired") from None
        except ConnectionClosedError as error:
            raise ClientError(self._close_reason or self.transport.describe_error(error.__cause__ or error)) from None
        except MCPError:
            raise
        except Exception as error:  # such as an OAuth failure
            raise ClientError(self.transport.describe_error(error)) from None
        finally:
            idle_timeout.stop()
            if call:
                call.on_activity = lambda: None
        raise UpstreamTimeoutError(f"it did not respond within {timeout:g} seconds")

    def _build_options(self, method: str, params: Json, tool: Json | None = None) -> CallOptions:
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: self.protocol_version} if self.protocol_version else {}
        if self.is_modern:
            headers = build_mcp_headers(self.protocol_version, method, params, tool and tool["inputSchema"])
        return {"headers": headers, "cancel_on_abandon": self.is_open}

    async def _run_session(self) -> None:
        try:
            with self._open_timeout.scope:
                async with self.transport.open_streams() as streams, anyio.create_task_group() as group:
                    self._dispatcher: JSONRPCDispatcher[Any] = JSONRPCDispatcher(*streams)
                    group.start_soon(self._initialize_session)
                    await self._dispatcher.run(self._on_request, self._skip_notification, self._on_raw_notification)
                    self.close(self.transport.describe_error(EOFError()))
        except Exception as error:
            self.close(error.message if isinstance(error, ClientError) else self.transport.describe_error(error))
        finally:
            self._open_timeout.stop()
            self.close(self._get_close_reason())

    def _get_close_reason(self) -> str:
        return self._close_reason or f"the connection timed out after {self.transport.open_timeout_seconds:g} seconds"

    async def _initialize_session(self) -> None:
        try:
            await self._perform_handshake()
        except ClientError as error:
            return self.close(error.message)
        except MCPError as error:
            return self.close(f"it rejected the handshake (error {error.code})")
        self._open_timeout.stop()
        self.is_open = not self._close_reason
        self._handshake_done.set()
        capabilities = get_object(self.handshake_result, "capabilities")
        if self.is_modern and any(
            get_object(capabilities, spec.capability).get("listChanged") for spec in LISTS.values()
        ):
            notifications = dict.fromkeys(("toolsListChanged", "promptsListChanged", "resourcesListChanged"), True)
            with suppress(ClientError, MCPError):
                await self._send_request("subscriptions/listen", {"notifications": notifications}, 365 * 86400)
        return None

    async def _perform_handshake(self) -> None:
        """Try `initialize` first, because `server/discover` breaks some old servers."""
        params = {
            "protocolVersion": LATEST_HANDSHAKE_VERSION,
            "capabilities": self.client_session.capabilities,
            "clientInfo": IMPLEMENTATION_INFO,
        }
        try:
            timeout = self.transport.open_timeout_seconds + 1
            self.handshake_result = await self._send_request("initialize", params, timeout)
        except MCPError:
            if await self._try_discover():
                return
            raise
        version = get_string(self.handshake_result, "protocolVersion")
        if not (self.transport.is_stateless and version >= LATEST_HANDSHAKE_VERSION and await self._try_discover()):
            self.protocol_version = version if version.isascii() and version.isprintable() and version < "2026" else ""
            await self.send_notification("notifications/initialized")

    async def _try_discover(self) -> bool:
        self.protocol_version = LATEST_MODERN_VERSION
        with suppress(ClientError, MCPError):
            result = await self._send_request("server/discover", {}, DISCOVER_TIMEOUT_SECONDS)
            if isinstance(versions := result.get("supportedVersions"), list) and LATEST_MODERN_VERSION in versions:
                self.handshake_result = result
                return True
        self.protocol_version = ""
        return False

    async def _on_request(self, context: Any, method: str, params: Mapping[str, Any] | None) -> Json:
        if method == "ping":
            return {}
        # A legacy server does not link an input request to a call. Every call reaches the same user.
        call = min(reversed(self.calls.values()), key=lambda call: call.pending_input_count, default=None)
        if call is None and self.client_session.send_request is None:
            raise MCPError(types.INVALID_REQUEST, "The host accepts input requests only during a call.")
        return await (call or ProxiedCall(self.client_session, False)).request_input(method, dict(params or {}))

    def _on_raw_notification(self, method: str, params: Mapping[str, Any] | None) -> bool:
        """Runs before the next message is read, so a progress notification precedes its result."""
        params = dict(params or {})
        if method != "notifications/progress":
            self.on_notification(method, params)
        elif isinstance(token := params.get("progressToken"), int) and token in self.calls:
            self.calls[token].report_progress(params)
        return True

    async def _skip_notification(self, context: Any, method: str, params: Mapping[str, Any] | None) -> None:
        pass
