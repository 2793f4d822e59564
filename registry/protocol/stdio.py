"""Probes a server that runs as a subprocess, over its standard input and output."""

import asyncio
import os
import re
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import orjson

from registry.protocol import handshake
from registry.protocol.channel import Channel
from registry.protocol.http.session import build_too_large_error
from registry.protocol.json_types import Json
from registry.protocol.messages import MessageCode
from registry.protocol.result import ErrorCode, ProbeResult, RequestError, TranscriptStep
from registry.protocol.session import ProbeSession
from registry.protocol.spool import MAX_CAPABILITIES_BYTES
from registry.protocol.transcript import ProbeTranscript
from registry.text import to_single_line

STDERR_TAIL_BYTES = 4000
MAX_STDOUT_BYTES = 2 * MAX_CAPABILITIES_BYTES
MAX_LINES = 100_000
DISCOVER_TIMEOUT_SECONDS = 3
INITIALIZE_TIMEOUT_SECONDS = 10
EXIT_TIMEOUT_SECONDS = 0.5
ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
Environment = Mapping[str, str] | None


async def probe_command(command: Sequence[str], *, env: Environment = None, timeout: float = 60) -> ProbeResult:
    """Probe the capabilities of `command`, which may be started twice. Never raise; terminate its process group."""
    return await StdioProbeSession(command, env, timeout).run_probe(with_capabilities=True)


class ProcessOutput(asyncio.SubprocessProtocol):
    """Unlike asyncio's `Process`, this detects an exit while a child process still holds the pipes open."""

    def __init__(self) -> None:
        self.lines: asyncio.Queue[bytes | RequestError | None] = asyncio.Queue()
        self.stderr = b""
        self.exited = asyncio.Event()
        self._line = bytearray()
        self._size = self._line_count = 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-STDERR_TAIL_BYTES:]
        elif self._size <= MAX_STDOUT_BYTES and self._line_count <= MAX_LINES:
            self._split_lines(data)

    def _split_lines(self, data: bytes) -> None:
        *line_ends, partial_line = data.split(b"\n")
        for line_end in line_ends:
            self.lines.put_nowait(bytes(self._line + line_end))
            self._line.clear()
        self._line += partial_line
        self._size += len(data)
        self._line_count += len(line_ends)
        if self._size > MAX_STDOUT_BYTES:
            self.lines.put_nowait(build_too_large_error(MAX_STDOUT_BYTES))
        elif self._line_count > MAX_LINES:
            self.lines.put_nowait(RequestError(ErrorCode.TOO_LARGE, MessageCode.TOO_MANY_LINES(limit=f"{MAX_LINES:,}")))

    def process_exited(self) -> None:
        self.exited.set()
        # The pipes may still contain output.
        asyncio.get_running_loop().call_later(EXIT_TIMEOUT_SECONDS, self.connection_lost, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.lines.put_nowait(bytes(self._line))
        self.lines.put_nowait(None)


class StdioChannel(Channel):
    transport = "stdio"

    def __init__(
        self, process: asyncio.SubprocessTransport, output: ProcessOutput, transcript: ProbeTranscript
    ) -> None:
        super().__init__(transcript)
        self.process = process
        self.output = output
        self.stdin: Any = process.get_pipe_transport(0)
        self.error: RequestError | None = None
        self.is_closed = False

    def write_message(self, message: Json) -> None:
        if not self.stdin.is_closing():
            self.stdin.write(orjson.dumps(message) + b"\n")

    async def send_message(self, message: Json) -> None:
        with self.transcript.record_step(message.get("method", "response"), sent=orjson.dumps(message)):
            self.write_message(message)

    async def send_request(self, request: Json) -> Json:
        with self.transcript.record_step(request["method"], sent=orjson.dumps(request)) as step:
            self.write_message(request)
            return await self.read_response(step, request["id"])

    async def read_response(self, step: TranscriptStep, *request_ids: int) -> Json:
        while not self.error:
            line = await self.output.lines.get()
            if line is None:
                exit_code = self.process.get_returncode() or 0
                message_code = MessageCode.COMMAND_KILLED if exit_code < 0 else MessageCode.COMMAND_EXITED
                self.error = RequestError(ErrorCode.EXITED, message_code(number=abs(exit_code)))
            elif isinstance(line, RequestError):
                self.error = line
            elif response := self._parse_line(line, step, request_ids):
                return response
            await self.send_pending_responses()
        raise self.error

    def _parse_line(self, line: bytes, step: TranscriptStep, request_ids: tuple[int, ...]) -> Json | None:
        # A banner without a newline is joined to the first message.
        for start in dict.fromkeys((0, max(line.find(b'{"'), 0))):
            with suppress(ValueError):
                return self.find_response(line[start:], step, *request_ids)
            if line.strip():
                self.transcript.add_warning(MessageCode.TEXT_ON_STDOUT())
        return None

    async def close(self) -> None:
        if self.is_closed:
            return
        self.is_closed = True
        try:
            self.stdin.close()
            await self._wait_for_exit()
            self._send_group_signal(signal.SIGTERM)
            await self._wait_for_exit()
        finally:
            self._send_group_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
            await self._wait_for_exit()
            self.process.close()

    async def _wait_for_exit(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.output.exited.wait(), EXIT_TIMEOUT_SECONDS)

    def _send_group_signal(self, signal_number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if hasattr(os, "killpg"):
                os.killpg(self.process.get_pid(), signal_number)
            else:
                self.process.terminate()


class StdioProbeSession(ProbeSession):
    channel: StdioChannel | None = None

    def __init__(self, command: Sequence[str], env: Environment, timeout: float) -> None:
        super().__init__(ProbeTranscript(), timeout)
        self.command = command
        self.env = env

    async def perform_handshake(self) -> handshake.HandshakeResult:
        channel = await self._start_process()
        try:
            result = await self._try_protocol_variants(channel)
            channel.latency_ms = self.transcript.get_elapsed_ms()  # A host waits for the process start too.
            return result
        except TimeoutError:
            pass
        except RequestError as error:
            if error.code in (ErrorCode.TOO_LARGE, ErrorCode.UNSUPPORTED_VERSION):
                raise
        # Some old servers crash or hang after `server/discover`.
        await channel.close()
        return await handshake.perform_legacy_handshake(await self._start_process())

    async def _start_process(self) -> StdioChannel:
        try:
            process, output = await asyncio.get_running_loop().subprocess_exec(
                ProcessOutput, *self.command, env=self.env, start_new_session=True
            )
        except (OSError, ValueError) as error:
            detail = getattr(error, "strerror", None) or error
            message = MessageCode.COMMAND_NOT_STARTED(program=self.command[0], detail=detail)
            raise RequestError(ErrorCode.CANNOT_START, message) from error
        self.channel = StdioChannel(process, output, self.transcript)
        return self.channel

    async def _try_protocol_variants(self, channel: StdioChannel) -> handshake.HandshakeResult:
        """No response may mean a slow start or a legacy server, so `initialize` is sent too after a timeout."""
        channel.is_modern = True
        discover_request = channel.build_request("server/discover", {})
        channel.is_modern = False
        initialize_request = channel.build_request("initialize", handshake.build_initialize_params())
        try:
            async with asyncio.timeout(min(DISCOVER_TIMEOUT_SECONDS, self.timeout / 4)):
                response = await channel.send_request(discover_request)
            is_initialize_sent = False
        except TimeoutError:
            with self.transcript.record_step("initialize", sent=orjson.dumps(initialize_request)) as step:
                channel.write_message(initialize_request)
                response = await channel.read_response(step, discover_request["id"], initialize_request["id"])
            is_initialize_sent = True
        if response.get("id") != initialize_request["id"]:
            with suppress(RequestError):
                return handshake.parse_discover_result(channel, channel.extract_result(response, "server/discover"))
            async with asyncio.timeout(min(INITIALIZE_TIMEOUT_SECONDS, self.timeout / 4)):
                if is_initialize_sent:
                    response = await channel.read_response(step, initialize_request["id"])
                else:
                    response = await channel.send_request(initialize_request)
        return handshake.parse_initialize_result(channel, channel.extract_result(response, "initialize"))

    async def finalize_result(self, error: RequestError | None, with_capabilities: bool) -> None:
        if self.channel:
            text = ANSI_ESCAPE.sub("", self.channel.output.stderr.decode(errors="replace"))
            self.result.stderr = "\n".join(map(to_single_line, text.splitlines())).strip()
            self.result.exit_code = self.channel.process.get_returncode()

    async def close(self) -> None:
        if self.channel:
            await self.channel.close()
