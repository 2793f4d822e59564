"""The steps of every probe: handshake, list, close. A session always returns a `ProbeResult`."""

import asyncio
import logging
from abc import ABC, abstractmethod
from dataclasses import replace

from registry.protocol.capabilities import CapabilityReader
from registry.protocol.event_loop_lag import EventLoopLagMonitor
from registry.protocol.handshake import HandshakeResult
from registry.protocol.messages import MessageCode, ProbeMessage
from registry.protocol.result import ErrorCode, ProbeResult, RequestError, Status
from registry.protocol.transcript import ProbeTranscript

logger = logging.getLogger(__name__)

MIN_LAG_LIMIT_SECONDS = 1.0
# A timeout can surface as almost any error, through a protocol fallback or an expired session.
# TOO_LARGE is excluded because the response itself may have caused the lag.
DOWN_ERRORS = {code for code in ErrorCode if code.status is Status.DOWN}
LAG_SENSITIVE_ERRORS = DOWN_ERRORS - {ErrorCode.TOO_LARGE} | {ErrorCode.LIST_FAILED}


class ProbeSession(ABC):
    def __init__(self, transcript: ProbeTranscript, timeout: float) -> None:
        self.transcript = transcript
        self.timeout = timeout
        self.deadline = asyncio.get_running_loop().time() + timeout
        self.result = ProbeResult(Status.UNKNOWN)

    @abstractmethod
    async def perform_handshake(self) -> HandshakeResult:
        """Detect the server's protocol variant and perform its handshake."""

    @abstractmethod
    async def finalize_result(self, error: RequestError | None, with_capabilities: bool) -> None:
        """Add transport-specific fields to `result`."""

    @abstractmethod
    async def close(self) -> None:
        """Release all resources, at most two seconds after the deadline."""

    def build_timeout_error(self, message: ProbeMessage) -> RequestError:
        return RequestError(ErrorCode.TIMEOUT, message)

    async def run_probe(self, with_capabilities: bool) -> ProbeResult:
        try:
            if error := await self._probe_with_lag_check(with_capabilities):
                self._set_error(error)
            await self.finalize_result(error, with_capabilities)
        except Exception as exception:
            # An internal error, such as a full disk, must not stop other probes or count against the server.
            logger.exception("Probe failed with an unexpected exception")
            message = MessageCode.INTERNAL_ERROR(error=type(exception).__name__)
            self._set_error(RequestError(ErrorCode.INTERNAL_ERROR, message))
        finally:
            await self.close()
        self.result.warnings, self.result.transcript = self.transcript.warnings, self.transcript.steps
        return self.result

    async def _probe_with_lag_check(self, with_capabilities: bool) -> RequestError | None:
        """Discard the latency, and errors that lag can cause, if the event loop lagged during the probe."""
        lag_monitor = EventLoopLagMonitor()
        try:
            error = await self._probe_server(with_capabilities)
        finally:
            lag_seconds = lag_monitor.stop()
        if lag_seconds < max(MIN_LAG_LIMIT_SECONDS, self.timeout / 10):
            return error
        self.result.latency_ms = None
        if self.result.incomplete_lists or (error and error.code in LAG_SENSITIVE_ERRORS):
            return RequestError(ErrorCode.INTERNAL_ERROR, MessageCode.EVENT_LOOP_LAG())
        return error

    async def _probe_server(self, with_capabilities: bool) -> RequestError | None:
        try:
            async with asyncio.timeout_at(self.deadline):
                handshake = await self.perform_handshake()
            result = self.result = replace(handshake.probe_result, latency_ms=handshake.channel.latency_ms)
            if with_capabilities:
                reader = CapabilityReader(handshake, self.timeout, self.deadline)
                tools_error = await reader.read_lists()
                result.packed_capabilities, result.incomplete_lists = reader.capabilities, reader.incomplete_lists
                return tools_error
        except RequestError as error:
            return error.clear_traceback()
        except TimeoutError:
            return self.build_timeout_error(MessageCode.HANDSHAKE_TIMEOUT(seconds=f"{self.timeout:g}"))
        return None

    def _set_error(self, error: RequestError) -> None:
        result = self.result
        result.status, result.error_code = error.code.status, error.code
        if error.code is ErrorCode.INTERNAL_ERROR:
            result.packed_capabilities = None
        result.error_message, result.retry_after = self.transcript.sanitize_message(error.message), error.retry_after
