"""Runs packages as child processes that never outlive the gateway."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
from mcp import types
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.shared.message import SessionMessage

from marketplace.client.exceptions import ClientError
from marketplace.gateway.process_group import create_process_group
from marketplace.gateway.transports.base import MAX_MESSAGE_BYTES, Transport

_EXIT_TIMEOUT_SECONDS = 0.5
# How long to wait for the exit status, which explains the failure, after standard output closes.
_STATUS_TIMEOUT_SECONDS = 5


class StdioTransport(Transport, asyncio.SubprocessProtocol):
    open_timeout_seconds = 180  # includes the download of the package

    def __init__(self, arguments: list[str], env: Mapping[str, str]) -> None:
        self.arguments, self.env = arguments, dict(env)
        self._message_writer, self._message_reader = anyio.create_memory_object_stream[SessionMessage](float("inf"))
        self._buffer = bytearray()
        self._exited = asyncio.Event()
        self._process: Any = None

    def open_streams(self) -> AbstractAsyncContextManager[Any]:
        if sys.platform == "win32":  # There the SDK's job object replaces the watchdog.
            return stdio_client(StdioServerParameters(command=self.arguments[0], args=self.arguments[1:], env=self.env))
        return self._open_pipes()

    @asynccontextmanager
    async def _open_pipes(self) -> AsyncIterator[Any]:
        outbox, outbox_reader = anyio.create_memory_object_stream[SessionMessage](float("inf"))

        async def write_messages() -> None:
            async for item in outbox_reader:
                text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                self._process.get_pipe_transport(0).write(text.encode() + b"\n")

        async with self._spawn_process(), outbox_reader, anyio.create_task_group() as group:
            group.start_soon(write_messages)
            yield self._message_reader, outbox
            group.cancel_scope.cancel()

    @asynccontextmanager
    async def _spawn_process(self) -> AsyncIterator[None]:
        stack = ExitStack()
        try:
            try:
                group = stack.enter_context(create_process_group())
                await asyncio.get_running_loop().subprocess_exec(
                    lambda: self, *self.arguments, stderr=None, env=self.env, process_group=group
                )
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", None) or "its command contains an invalid character"
                raise ClientError(f"it cannot be started: {reason}") from None
            yield
        finally:
            if self._process:
                self._process.get_pipe_transport(0).close()
                await self._wait_for_exit()
            stack.close()
            if self._process:
                await self._wait_for_exit()
                self._process.close()

    async def _wait_for_exit(self) -> None:
        with anyio.move_on_after(_EXIT_TIMEOUT_SECONDS, shield=True):
            await self._exited.wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._buffer += data
        if b"\n" in data:
            *lines, self._buffer = self._buffer.split(b"\n")
            for line in lines:
                # Servers also print lines that are not JSON-RPC.
                with suppress(ValueError, RecursionError, anyio.ClosedResourceError, anyio.BrokenResourceError):
                    self._message_writer.send_nowait(SessionMessage(_parse_message(line)))
        elif len(self._buffer) > MAX_MESSAGE_BYTES:
            self._buffer.clear()
            self.on_failure(f"it sent a message of more than {MAX_MESSAGE_BYTES >> 20} MiB")

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            asyncio.get_running_loop().call_later(_STATUS_TIMEOUT_SECONDS, self._message_writer.close)

    def process_exited(self) -> None:
        status = self._process.get_returncode()
        outcome = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        self.close_reason = f"its process {outcome}"
        self._exited.set()
        # Output may still be in the pipe, which the package's own children may keep open.
        asyncio.get_running_loop().call_later(0.1, self._message_writer.close)


def _parse_message(line: bytes | bytearray) -> types.JSONRPCMessage:
    try:
        return types.jsonrpc_message_adapter.validate_json(line, by_name=False)
    except ValueError:
        # JavaScript can truncate a string inside a surrogate pair. Dropping that response would hang its call.
        sanitized = json.dumps(json.loads(line.decode(errors="replace")), ensure_ascii=False).encode(errors="replace")
        return types.jsonrpc_message_adapter.validate_json(sanitized, by_name=False)
