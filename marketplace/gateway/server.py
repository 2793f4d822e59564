"""The MCP server that the host connects to. Each request is served in its own protocol variant, legacy or modern."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any, cast

import anyio
from mcp import types
from mcp.server.stdio import stdio_server
from mcp.shared import inbound
from mcp.shared.dispatcher import DispatchContext
from mcp.shared.exceptions import MCPError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher, progress_token_from_params
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION, MODERN_PROTOCOL_VERSIONS

from marketplace.client.exceptions import ClientError
from marketplace.client.profile import Profile
from marketplace.gateway.calls import ClientSession, InputRequest, ProxiedCall
from marketplace.gateway.log import log_warning
from marketplace.gateway.normalization import LISTS, to_legacy_tool
from marketplace.gateway.profile_poller import ProfilePoller
from marketplace.gateway.router import Router
from marketplace.gateway.session import IMPLEMENTATION_INFO
from marketplace.gateway.tool_search import ToolSearch
from marketplace.gateway.upstream import GatewayContext
from registry.analysis.items import get_object, get_string
from registry.protocol.json_types import Json

INPUT_TIMEOUT_SECONDS = 30 * 60
RELIST_TIMEOUT_SECONDS = 0.3
DRAIN_TIMEOUT_SECONDS = 1.5
# Some hosts ignore list_changed, and some give up on a server after ten seconds.
STUB_LISTING_TIMEOUT_SECONDS = 6
MAX_INSTRUCTIONS_LENGTH = 2000  # per server
LOG_LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]

_KINDS_BY_METHOD = {spec.method: kind for kind, spec in LISTS.items()}
_CAPABILITIES: Json = {spec.capability: {"listChanged": True} for spec in LISTS.values()} | {"completions": {}}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_REQUEST_STATE_PREFIX = "plaza-call-"

RequestContext = DispatchContext[Any]


async def serve_stdio(
    poller: ProfilePoller, profile: Profile, is_lazy: bool, timeout_seconds: float, listing_deadline: float
) -> None:
    async with stdio_server() as streams:
        context = GatewayContext(poller.state_directory, timeout_seconds)
        server = GatewayServer(streams, context, profile, is_lazy, listing_deadline)
        loop = asyncio.get_running_loop()

        def on_poll() -> None:
            with suppress(RuntimeError):  # The loop is closed.
                loop.call_soon_threadsafe(server.apply_profile, poller.profile or profile)

        poller.on_poll = on_poll
        if poller.has_polled.is_set():
            on_poll()
        else:
            loop.call_later(poller.interval_seconds, server.profile_ready.set)
        await server.serve_requests()


class GatewayServer:
    def __init__(self, streams: Any, context: GatewayContext, profile: Profile, is_lazy: bool, deadline: float) -> None:
        self._requests, self._output = _DrainingStream(streams[0]), streams[1]
        outbox, self._outbox_reader = anyio.create_memory_object_stream[Any](float("inf"))
        self.dispatcher: JSONRPCDispatcher[Any] = JSONRPCDispatcher(
            cast(Any, self._requests), outbox, inline_methods=frozenset({"initialize"})
        )
        self.context, self.listing_deadline = context, deadline
        # Calls wait for the first poll, because the cached profile may contain tools that have since been disabled.
        self.profile_ready = asyncio.Event()
        self.log_level = 0
        self._sent_lists: dict[str, list[Json]] = {}
        self._subscriptions: dict[Any, Json] = {}
        self._suspended_calls: dict[str, tuple[ProxiedCall, InputRequest, asyncio.TimerHandle]] = {}
        self.has_client = self._is_initialized = self._is_notification_scheduled = False
        self._reported_token_status = ""
        context.on_notification, context.log_warning = self._forward_notification, self._report_warning
        self.router = Router(context, profile)
        context.on_change = self._on_change
        self.tool_search = ToolSearch(self.router) if is_lazy else None
        self._call_handlers = {
            "tools/call": (self.tool_search or self.router).call_tool,
            "prompts/get": self.router.get_prompt,
            "resources/read": self.router.read_resource,
            "completion/complete": self.router.complete_argument,
        }

    async def serve_requests(self) -> None:
        try:
            await asyncio.gather(self.dispatcher.run(self._on_request, self._on_notification), self._flush_outbox())
        finally:
            await self.router.close()

    async def _flush_outbox(self) -> None:
        """The queue keeps responses that are waiting to be written when the host closes standard input."""
        async with self._outbox_reader, self._output:
            async for message in self._outbox_reader:
                await self._output.send(message)

    def apply_profile(self, profile: Profile) -> None:
        self.router.apply_profile(profile)
        self.profile_ready.set()
        self._report_token_status()
        if self.has_client:
            self.router.start_due_checks()

    def _report_token_status(self) -> None:
        message = self.router.profile.token_error or self.router.profile.token_warning
        if self._is_initialized and message != self._reported_token_status:
            self._reported_token_status = message
            if message:
                self._send_warning(message)

    async def _on_request(self, context: RequestContext, method: str, raw_params: Mapping[str, Any] | None) -> Json:
        params = dict(raw_params or {})
        if method == "initialize":
            return self._handle_initialize(params)
        if types.PROTOCOL_VERSION_META_KEY not in get_object(params, "_meta") and method != "server/discover":
            return _to_legacy_result(await self._serve_legacy(context, method, params))
        route = inbound.classify_inbound_request({"method": method, "params": params})
        if isinstance(route, inbound.InboundLadderRejection):
            raise MCPError(route.code, route.message, route.data)
        self._set_client_session(ClientSession(route.client_capabilities))
        result = await self._serve_modern(context, method, params)
        meta = get_object(result, "_meta") | {types.SERVER_INFO_META_KEY: IMPLEMENTATION_INFO}
        is_cacheable = method in _KINDS_BY_METHOD or (method == "resources/read" and "contents" in result)
        return {"resultType": "complete"} | (_UNCACHED if is_cacheable else {}) | result | {"_meta": meta}

    def _handle_initialize(self, params: Json) -> Json:
        self._set_client_session(ClientSession(params.get("capabilities"), self._send_request))
        version = params.get("protocolVersion")
        return {
            "protocolVersion": version if version in HANDSHAKE_PROTOCOL_VERSIONS else LATEST_HANDSHAKE_VERSION,
            "capabilities": _CAPABILITIES | {"logging": {}},
            "serverInfo": IMPLEMENTATION_INFO,
        } | self._build_instructions()

    def _set_client_session(self, client_session: ClientSession) -> None:
        """A server's tools can depend on the client capabilities, so no server starts before those are known."""
        self.context.client_session = client_session
        if not self.has_client:
            self.has_client = True
            self.router.start_due_checks()

    async def _serve_legacy(self, context: RequestContext, method: str, params: Json) -> Json:
        if method == "ping":
            return {}
        if self.context.client_session.send_request is None:
            raise MCPError(types.INVALID_PARAMS, "Send initialize first, or the protocol version in _meta.")
        if method == "logging/setLevel":
            if params.get("level") not in LOG_LEVELS:
                raise MCPError(types.INVALID_PARAMS, f"`level` must be one of: {', '.join(LOG_LEVELS)}.")
            self.log_level = LOG_LEVELS.index(params["level"])
            return {}
        result = await self._dispatch_request(context, method, params)
        return {"tools": [to_legacy_tool(tool) for tool in result["tools"]]} if method == "tools/list" else result

    async def _serve_modern(self, context: RequestContext, method: str, params: Json) -> Json:
        if method == "server/discover":
            result = {"supportedVersions": list(MODERN_PROTOCOL_VERSIONS), "capabilities": _CAPABILITIES}
            return result | self._build_instructions() | _UNCACHED
        if method == "subscriptions/listen":
            await self._serve_subscription(context, get_object(params, "notifications"))
        return await self._dispatch_request(context, method, params)

    async def _dispatch_request(self, context: RequestContext, method: str, params: Json) -> Json:
        if method not in self._call_handlers and method not in _KINDS_BY_METHOD:
            raise MCPError(types.METHOD_NOT_FOUND, "Method not found", method)
        self._requests.pending_count += 1
        try:
            if kind := _KINDS_BY_METHOD.get(method):
                return {kind: await self._handle_list(kind)}
            await self.profile_ready.wait()
            if token_error := self.router.profile.token_error:
                raise ClientError(token_error)
            call = self._start_or_resume_call(method, params)
            return await self._await_call(context, call, progress_token_from_params(params))
        except ClientError as error:
            if method != "tools/call":
                raise MCPError(types.INTERNAL_ERROR, error.message) from None
            return {"content": [{"type": "text", "text": error.message}], "isError": True}
        finally:
            self._requests.pending_count -= 1

    async def _handle_list(self, kind: str) -> list[Json]:
        if not (self.tool_search and kind == "tools"):
            deadline = self.listing_deadline
            for upstream in self.router.upstreams.values():
                if upstream.is_open and kind == "tools":
                    self.router.schedule_check(upstream)
                    deadline = max(deadline, time.monotonic() + RELIST_TIMEOUT_SECONDS)
            await self.router.wait_for_checks(deadline)
            await self.router.wait_for_checks(self.listing_deadline + STUB_LISTING_TIMEOUT_SECONDS, only_stubs=True)
        self._sent_lists[kind] = self._list_items(kind)
        return self._sent_lists[kind]

    def _list_items(self, kind: str) -> list[Json]:
        return self.tool_search.list_tools() if self.tool_search and kind == "tools" else self.router.list_items(kind)

    def _build_instructions(self) -> Json:
        parts = [
            f"# The tools named {key}__*\n{upstream.instructions[:MAX_INSTRUCTIONS_LENGTH]}"
            for key, upstream in self.router.upstreams.items()
            if upstream.instructions and not self.tool_search
        ]
        return {"instructions": "\n\n".join(parts)} if parts else {}

    def _start_or_resume_call(self, method: str, params: Json) -> ProxiedCall:
        state = get_string(params, "requestState")
        if not state.startswith(_REQUEST_STATE_PREFIX):
            call = ProxiedCall(self.context.client_session, progress_token_from_params(params) is not None)
            call.start(self._call_handlers[method](params, call))
            return call
        if state not in self._suspended_calls:
            raise MCPError(types.INVALID_PARAMS, "`requestState` refers to a call that has finished or expired.")
        call, input_request, expiry_timer = self._suspended_calls.pop(state)
        expiry_timer.cancel()
        call.resolve_input(input_request, get_object(params, "inputResponses"))
        return call

    async def _await_call(self, context: RequestContext, call: ProxiedCall, progress_token: Any) -> Json:
        """Forward progress until `call` finishes, or suspend it and return `input_required` to a modern host."""
        try:
            while isinstance(event := await call.events.get(), dict):
                if progress_token is not None:
                    await context.notify("notifications/progress", event | {"progressToken": progress_token})
        except BaseException:
            call.cancel_call()
            raise
        if not isinstance(event, InputRequest):
            call.cancel_call()
            return event.result()
        state = _REQUEST_STATE_PREFIX + secrets.token_hex(16)
        expiry_timer = asyncio.get_running_loop().call_later(
            INPUT_TIMEOUT_SECONDS, lambda: self._suspended_calls.pop(state)[0].cancel_call()
        )
        self._suspended_calls[state] = call, event, expiry_timer
        return {"resultType": "input_required", "inputRequests": {event.key: event.request}, "requestState": state}

    async def _send_request(self, method: str, params: Json) -> Json:
        if params.get("mode") == "url":  # Only the legacy protocol requires this ID.
            params = {"elicitationId": secrets.token_hex(8)} | params
        return await self.dispatcher.send_raw_request(method, params)

    async def _serve_subscription(self, context: RequestContext, requested: Json) -> None:
        flags = (f"{spec.capability}ListChanged" for spec in LISTS.values())
        accepted = {flag: True for flag in flags if requested.get(flag)}
        meta = {SUBSCRIPTION_ID_META_KEY: context.request_id}
        await context.notify("notifications/subscriptions/acknowledged", {"notifications": accepted, "_meta": meta})
        self._subscriptions[context.request_id] = accepted
        try:
            await anyio.sleep_forever()
        finally:
            self._subscriptions.pop(context.request_id, None)

    async def _on_notification(self, context: RequestContext, method: str, params: Mapping[str, Any] | None) -> None:
        if method == "notifications/initialized":
            self._is_initialized = True
            self._report_token_status()
        elif method == "notifications/roots/list_changed":
            for upstream in self.router.upstreams.values():
                if upstream.session and upstream.is_open and not upstream.session.is_modern:
                    self.router.spawn_task(upstream.session.send_notification(method))

    def _on_change(self) -> None:
        self.router.clear_caches()
        if not self._is_notification_scheduled:
            self._is_notification_scheduled = True
            self.router.spawn_task(self._notify_list_changes())

    async def _notify_list_changes(self) -> None:
        await asyncio.sleep(0.1)  # Debounce.
        self._is_notification_scheduled = False
        changed = [kind for kind, sent_items in self._sent_lists.items() if sent_items != self._list_items(kind)]
        self._sent_lists |= {kind: self._list_items(kind) for kind in changed}
        for name in dict.fromkeys(LISTS[kind].capability for kind in changed):
            method = f"notifications/{name}/list_changed"
            if self.context.client_session.send_request:
                await self.dispatcher.notify(method, None)
            for subscription, accepted in list(self._subscriptions.items()):
                if f"{name}ListChanged" in accepted:
                    await self.dispatcher.notify(method, {"_meta": {SUBSCRIPTION_ID_META_KEY: subscription}})

    def _report_warning(self, message: str) -> None:
        log_warning(message)
        self._send_warning(message)

    def _send_warning(self, message: str) -> None:
        self._forward_notification("notifications/message", {"level": "warning", "logger": "plaza", "data": message})

    def _forward_notification(self, method: str, params: Json) -> None:
        """The modern protocol has no notifications outside a request, so only a legacy host receives this."""
        is_below_level = params.get("level") in LOG_LEVELS[: self.log_level]
        if self.context.client_session.send_request and not is_below_level:
            self.router.spawn_task(self.dispatcher.notify(method, params))


class _DrainingStream:
    """Delays the end of the host's input until pending requests finish, because a script closes it immediately."""

    def __init__(self, messages: Any) -> None:
        self.messages, self.pending_count = messages, 0

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *exc_info: object) -> None:
        await self.messages.aclose()

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for message in self.messages:
            yield message
        with anyio.move_on_after(DRAIN_TIMEOUT_SECONDS):
            await _yield_to_tasks()
            while self.pending_count:
                await anyio.sleep(0.01)
        await _yield_to_tasks()


async def _yield_to_tasks() -> None:
    """Let a request start, or its response be queued. This counts loop iterations, so CPU load cannot shorten it."""
    for _ in range(20):
        await anyio.sleep(0)


def _to_legacy_result(result: Json) -> Json:
    result = {field: value for field, value in result.items() if field not in ("resultType", *_UNCACHED)}
    if not isinstance(result.get("structuredContent", {}), dict):
        del result["structuredContent"]
    if meta := get_object(result, "_meta"):
        result["_meta"] = {name: value for name, value in meta.items() if name != types.SERVER_INFO_META_KEY}
    return result
