"""Probes a remote server over HTTP."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from yarl import URL

from registry.protocol.auth_detection import detect_auth_type
from registry.protocol.channel import Channel
from registry.protocol.handshake import HandshakeResult, perform_legacy_handshake, perform_modern_handshake
from registry.protocol.http.connector import AllowlistResolver
from registry.protocol.http.ip_allowlist import IpAllowlist
from registry.protocol.http.session import HttpSession, parse_url
from registry.protocol.messages import MessageCode, ProbeMessage, join_messages
from registry.protocol.result import AuthType, ErrorCode, ProbeResult, ProtocolVariant, RequestError
from registry.protocol.session import ProbeSession
from registry.protocol.transcript import ProbeTranscript
from registry.protocol.transports import SseChannel, StreamableChannel

CLOSE_TIMEOUT_SECONDS = 2  # Applies even after the deadline.
METADATA_TIMEOUT_SECONDS = 5
TEMPLATE_VARIABLE = re.compile(r"\{[^{}]*\}")
# `initialize` precedes `server/discover`, which permanently breaks some servers older than 2025-06-18.
FALLBACK_ORDER = (ProtocolVariant.LEGACY, ProtocolVariant.MODERN, ProtocolVariant.SSE)
DISCOVER_SAFE_VERSION = "2025-06-18"
# After these errors, another protocol variant may succeed.
FALLBACK_ERRORS = {
    ErrorCode.NOT_FOUND,
    ErrorCode.HTTP_ERROR,
    ErrorCode.NOT_MCP,
    ErrorCode.INVALID_RESPONSE,
    ErrorCode.RPC_ERROR,
    ErrorCode.UNSUPPORTED_VERSION,
    ErrorCode.TIMEOUT,
}
# These errors replace the error of an earlier attempt.
CONCLUSIVE_ERRORS = {
    ErrorCode.AUTH_REQUIRED,
    ErrorCode.RATE_LIMITED,
    ErrorCode.UNSUPPORTED_VERSION,
    ErrorCode.INTERNAL_ERROR,
}


@dataclass(frozen=True, slots=True)
class ProbeTarget:
    url: str
    transport: str = "streamable-http"  # As declared by the publisher; may be wrong.
    protocol_variant: ProtocolVariant | str | None = None  # From the previous probe.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # Sent only to the origin of `url`.


class Prober:
    """The methods never raise, and return within `timeout` plus `CLOSE_TIMEOUT_SECONDS`."""

    def __init__(self, allowlist: IpAllowlist, timeout: float = 30) -> None:
        self.resolver = AllowlistResolver(allowlist)
        self.timeout = timeout

    async def probe_handshake(self, target: ProbeTarget) -> ProbeResult:
        return await RemoteProbeSession(self.resolver, target, self.timeout).run_probe(with_capabilities=False)

    async def probe_capabilities(self, target: ProbeTarget) -> ProbeResult:
        """Perform the handshake and read every list, or detect the authentication that the server requires."""
        return await RemoteProbeSession(self.resolver, target, self.timeout).run_probe(with_capabilities=True)


class RemoteProbeSession(ProbeSession):
    url: URL
    http: HttpSession

    def __init__(self, resolver: AllowlistResolver, target: ProbeTarget, timeout: float) -> None:
        super().__init__(ProbeTranscript(target.headers), timeout)
        self.resolver = resolver
        self.target = target
        self.channels: list[Channel] = []

    async def perform_handshake(self) -> HandshakeResult:
        if TEMPLATE_VARIABLE.search(self.target.url):
            raise RequestError(ErrorCode.URL_TEMPLATE, MessageCode.URL_TEMPLATE())
        self.url = parse_url(self.target.url)
        self.http = HttpSession(self.resolver, self.url, self.target.headers)
        handshake = await self._try_protocol_variants()
        variant, version = handshake.probe_result.protocol_variant, handshake.probe_result.protocol_version
        if (is_sse := variant is ProtocolVariant.SSE) != (self.target.transport == "sse"):
            self.transcript.add_warning(MessageCode.UNDECLARED_SSE() if is_sse else MessageCode.UNDECLARED_STREAMABLE())
        if not self.target.protocol_variant and variant is ProtocolVariant.LEGACY and version >= DISCOVER_SAFE_VERSION:
            with suppress(RequestError, TimeoutError):
                async with asyncio.timeout(self._get_attempt_timeout()):
                    return await self._try_handshake(ProtocolVariant.MODERN)
        return handshake

    def build_timeout_error(self, message: ProbeMessage) -> RequestError:
        return self.http.build_timeout_error(message)

    def _get_attempt_timeout(self) -> float:
        """Return a third of the remaining time, so that other attempts can follow."""
        return (self.deadline - asyncio.get_running_loop().time()) / 3

    async def _try_protocol_variants(self) -> HandshakeResult:
        declared_variant = ProtocolVariant.SSE if self.target.transport == "sse" else ProtocolVariant.LEGACY
        first = self.target.protocol_variant if self.target.protocol_variant in FALLBACK_ORDER else declared_variant
        variants = sorted(FALLBACK_ORDER, key=lambda variant: variant != first)
        reported_error: RequestError | None = None
        while True:
            variant = variants.pop(0)
            try:
                return await self._try_handshake(variant)
            except RequestError as caught_error:
                error = caught_error.clear_traceback()
            channel = self.channels[-1]
            is_sse_server = isinstance(channel, SseChannel) and channel.has_endpoint
            if reported_error is None or is_sse_server or error.code in CONCLUSIVE_ERRORS:
                reported_error = error
            is_server_error = error.http_status in (500, 501)
            if is_server_error:  # A framework's response to an unexpected HTTP method, or a failing old server.
                variants = [other for other in variants if other is not ProtocolVariant.MODERN]
            if not variants or is_sse_server or not (is_server_error or error.code in FALLBACK_ERRORS):
                raise reported_error

    async def _try_handshake(self, variant: ProtocolVariant) -> HandshakeResult:
        if variant is not ProtocolVariant.SSE:
            channel = StreamableChannel(self.http, self.url, self.transcript, variant is ProtocolVariant.MODERN)
            self.channels.append(channel)
            return await (perform_modern_handshake if channel.is_modern else perform_legacy_handshake)(channel)
        sse_channel = SseChannel(self.http, self.url, self.transcript)
        self.channels.append(sse_channel)
        try:
            # A Streamable HTTP server may accept the GET and send nothing, so leave time to try a POST.
            async with asyncio.timeout(self._get_attempt_timeout()):
                await sse_channel.open_stream()
        except TimeoutError:
            raise self.build_timeout_error(MessageCode.SSE_ENDPOINT_TIMEOUT()) from None
        return await perform_legacy_handshake(sse_channel)

    async def finalize_result(self, error: RequestError | None, with_capabilities: bool) -> None:
        if not self.channels:
            return
        result = self.result
        result.ip_address, result.is_proxied = self.http.last_address, bool(self.http.proxy_route)
        if error and self.http.proxy_route:
            self._set_error(self.http.proxy_route.adjust_error(error))
        if error is None:
            result.auth_type = AuthType.NONE if with_capabilities and not self.target.headers else None
        elif error.code in (ErrorCode.AUTH_REQUIRED, ErrorCode.AUTH_REQUIRED_TO_LIST):
            if result.latency_ms is None:
                result.latency_ms = self.transcript.steps[-1].duration_ms
            if self.target.headers:
                result.error_message = join_messages(result.error_message, MessageCode.CREDENTIAL_REJECTED())
            if with_capabilities:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(METADATA_TIMEOUT_SECONDS, self._get_attempt_timeout() * 2)):
                        result.auth_type = await detect_auth_type(self.http, self.url, error.challenge, self.transcript)

    async def close(self) -> None:
        if not self.channels:
            return
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(max(CLOSE_TIMEOUT_SECONDS, self._get_attempt_timeout())):
                    for channel in self.channels:
                        with suppress(RequestError):
                            await channel.close()
        finally:
            await self.http.close()
