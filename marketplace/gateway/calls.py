"""A call in progress: its progress notifications and input requests, on their way to the host."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from mcp import types
from mcp.shared.exceptions import MCPError

from registry.protocol.json_types import Json

RequestSender = Callable[[str, Json], Awaitable[Json]]

# The client capability that each input request requires.
_CAPABILITIES = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}


class ClientSession:
    """The connected host. `send_request` is None in the modern protocol, which sends input requests as results."""

    def __init__(self, capabilities: Any = None, send_request: RequestSender | None = None) -> None:
        declared = capabilities if isinstance(capabilities, dict) else {}
        self.capabilities = {
            key: declared[key] for key in _CAPABILITIES.values() if isinstance(declared.get(key), dict)
        }
        self.send_request = send_request


@dataclass
class InputRequest:
    key: str
    request: Json


class ProxiedCall:
    """Runs in its own task, because a modern host ends its request to collect input and resumes with another."""

    def __init__(self, client_session: ClientSession, has_progress_token: bool) -> None:
        self.client_session, self.has_progress_token = client_session, has_progress_token
        self.events: asyncio.Queue[Json | InputRequest | asyncio.Task[Json]] = asyncio.Queue()
        self.pending_input_count = 0
        self.on_activity: Callable[[], None] = lambda: None
        self._input_futures: dict[str, asyncio.Future[Json]] = {}

    def start(self, coroutine: Coroutine[Any, Any, Json]) -> None:
        self.task = asyncio.create_task(coroutine)
        self.task.add_done_callback(self.events.put_nowait)

    def report_progress(self, params: Json) -> None:
        self.on_activity()
        self.events.put_nowait(params)

    async def request_input(self, method: str, params: Json) -> Json:
        if _CAPABILITIES.get(method) not in self.client_session.capabilities:
            raise MCPError(types.METHOD_NOT_FOUND, f"The host does not support {method}.")
        self.pending_input_count += 1
        try:
            if self.client_session.send_request:
                return await self.client_session.send_request(method, params)
            key = secrets.token_hex(8)
            future = self._input_futures[key] = asyncio.get_running_loop().create_future()
            self.events.put_nowait(InputRequest(key, {"method": method, "params": params}))
            return await future
        finally:
            self.pending_input_count -= 1
            self.on_activity()

    def resolve_input(self, input_request: InputRequest, responses: Json) -> None:
        """If `responses` has no response to `input_request`, send the request again."""
        future = self._input_futures[input_request.key]
        if future.done():
            return
        if isinstance(responses.get(input_request.key), dict):
            future.set_result(responses[input_request.key])
        else:
            self.events.put_nowait(input_request)

    def cancel_call(self) -> None:
        self.task.cancel()
        for future in self._input_futures.values():
            if not future.done():
                future.set_exception(MCPError(types.INTERNAL_ERROR, "The host did not respond to the input request."))
