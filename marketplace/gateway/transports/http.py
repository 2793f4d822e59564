"""Streamable HTTP and SSE transports, also for packages that listen on a local port."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import anyio
import httpx2
from anyio.to_thread import run_sync
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from marketplace.client.exceptions import ClientError
from marketplace.client.process_environment import resolve_command
from marketplace.client.suggestions import CommandFormatter
from marketplace.gateway.oauth import OAuthFlow
from marketplace.gateway.ports import LocalPort
from marketplace.gateway.transports.aiohttp_adapter import CONNECT_TIMEOUT_SECONDS, AiohttpTransport
from marketplace.gateway.transports.base import MAX_MESSAGE_BYTES, Transport
from marketplace.gateway.transports.stdio import StdioTransport
from registry.hosts.launch_specs import SSE, Remote


class HttpStatusError(httpx2.RequestError):
    """An HTTP error response without a JSON-RPC body. The SDK would discard its status."""


class HttpTransport(Transport):
    def __init__(self, oauth_flow: OAuthFlow, remote: Remote) -> None:
        self.oauth_flow, self.remote = oauth_flow, remote
        directory, server = oauth_flow.state_directory, oauth_flow.server
        self.commands = CommandFormatter(directory, oauth_flow.site_url, server.profile)
        self.process = remote.start_command and StdioTransport(*resolve_command(remote.start_command, directory))
        self.port = remote.start_command and LocalPort(directory, server, remote.url)
        self.open_timeout_seconds = self.process.open_timeout_seconds if self.process else CONNECT_TIMEOUT_SECONDS
        self.status = 0  # of the last inspected response

    def is_waiting_for_user(self) -> bool:
        return self.oauth_flow.is_active()

    @asynccontextmanager
    async def open_streams(self) -> AsyncIterator[Any]:
        url, max_size = self.remote.url, MAX_MESSAGE_BYTES
        async with AsyncExitStack() as stack:
            if self.process and self.port:
                await self._start_package(self.process, self.port, stack)
            if self.remote.transport == SSE:
                streams = sse_client(url, httpx_client_factory=self._create_client, max_sse_event_size=max_size)
            else:
                client = await stack.enter_async_context(self._create_client())
                streams = streamable_http_client(
                    url, http_client=client, max_sse_event_size=max_size, keep_open_on_network_error=True
                )
            yield await stack.enter_async_context(streams)

    def describe_error(self, error: BaseException) -> str:
        from mcp.client.oauth import OAuthError  # Slow to import; see `oauth.py`.

        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self.process and self.process.close_reason:
            return self.process.close_reason
        if isinstance(error, ClientError):
            return error.message
        if isinstance(error, OAuthError):
            hint = self._format_secret_hint() if self.remote.headers else ""
            return f"authentication failed ({error.reason.replace('_', ' ')}){hint}"
        if isinstance(error, HttpStatusError | httpx2.HTTPStatusError):
            if self.status in (401, 403) and self.remote.headers:
                return f"it rejected the secret (HTTP {self.status}){self._format_secret_hint()}"
            return f"it returned HTTP {self.status}"
        if isinstance(error, httpx2.ConnectError):
            return str(error)
        return self.close_reason or "the connection was lost"

    def _format_secret_hint(self) -> str:
        return f"; run {self.commands.format_sync('--ask', self.oauth_flow.server.key)} to enter a new secret"

    async def _start_package(self, process: StdioTransport, port: LocalPort, stack: AsyncExitStack) -> None:
        if is_owner := await run_sync(stack.enter_context, port.claim_port()):
            process.on_failure = self.on_failure
            await stack.enter_async_context(process.open_streams())
        while not await run_sync(port.is_accepting):
            if process.close_reason or (not is_owner and await run_sync(port.is_abandoned)):
                raise ClientError(process.close_reason or "the host that was starting it has exited")
            await anyio.sleep(0.1)
        if not is_owner:
            stack.callback(asyncio.create_task(self._watch_port_owner(port)).cancel)

    async def _watch_port_owner(self, port: LocalPort) -> None:
        """Close the transport when the owner exits, because any program may then take the port."""
        while not await run_sync(port.is_abandoned):
            await anyio.sleep(1)
        self.on_failure("the host that started it has exited")

    def _create_client(self, *args: Any, **kwargs: Any) -> httpx2.AsyncClient:
        headers, auth = {name.encode(): value.encode() for name, value in self.remote.headers.items()}, None
        if "authorization" not in map(str.lower, self.remote.headers):
            auth = self.oauth_flow.create_auth(
                self.remote.url, lambda: httpx2.AsyncClient(transport=AiohttpTransport())
            )
        return _InspectingClient(self, headers=headers, auth=auth, transport=AiohttpTransport())

    def inspect_response(self, request: httpx2.Request, response: httpx2.Response) -> bool:
        """Record the status of `response`. Return True for an error that must not be left to the SDK."""
        is_sse = self.remote.transport == SSE
        if request.method != "POST" and not is_sse:
            return False
        self.status = response.status_code
        self.is_wrong_transport = self.status in (400, 404, 405)
        self.is_stateless = not (is_sse or MCP_SESSION_ID in response.headers or MCP_SESSION_ID in request.headers)
        is_json = response.headers.get("content-type", "").startswith("application/json") and not is_sse
        is_session_lost = self.status == 404 and MCP_SESSION_ID in request.headers
        return response.is_error and not (is_session_lost or (is_json and self.status in (400, 404, 500)))


class _InspectingClient(httpx2.AsyncClient):
    def __init__(self, owner: HttpTransport, **options: Any) -> None:
        super().__init__(**options)
        self.owner = owner

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            response = await super().send(request, **options)
            if self.owner.inspect_response(request, response):
                await response.aclose()
                raise HttpStatusError(f"HTTP {response.status_code}")
        except httpx2.RequestError as error:
            # The SDK's SSE transport would stop sending silently, and its calls would hang.
            if self.owner.remote.transport == SSE:
                self.owner.on_failure(self.owner.describe_error(error))
            raise
        return response
