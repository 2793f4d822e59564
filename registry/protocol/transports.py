"""The HTTP transports: Streamable HTTP (legacy and modern), and the HTTP+SSE transport of 2024."""

import asyncio
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http.client import responses

import orjson
from yarl import URL

from registry.protocol.channel import MAX_HANDSHAKE_BYTES, MODERN_VERSION, Channel, get_max_response_bytes
from registry.protocol.http.session import HEADER_VALUE, BodyReader, HttpSession, Response, get_origin, parse_url
from registry.protocol.json_types import Json
from registry.protocol.messages import MessageCode, join_messages
from registry.protocol.result import ErrorCode, RequestError, TranscriptStep
from registry.protocol.spool import MAX_IN_MEMORY_BYTES, Spool
from registry.protocol.sse import EventStream
from registry.protocol.transcript import ProbeTranscript

POST_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
GET_HEADERS = {"Accept": "text/event-stream"}
LEADING_WHITESPACE = b"\xef\xbb\xbf \t\r\n"
SSE_PREFIXES = (b"data:", b"event:", b"id:", b"retry:", b":")
MAX_ERROR_BODY_BYTES = 64 * 1024
MAX_RESUMPTIONS = 20
MAX_RETRY_AFTER_SECONDS = 24 * 3600
ERROR_BODY_TIMEOUT_SECONDS = 2
STREAM_END_TIMEOUT_SECONDS = 0.05
ERROR_BY_HTTP_STATUS = {
    401: (ErrorCode.AUTH_REQUIRED, MessageCode.AUTH_REQUIRED),
    403: (ErrorCode.FORBIDDEN, MessageCode.FORBIDDEN),
    404: (ErrorCode.NOT_FOUND, MessageCode.NOT_FOUND),
    410: (ErrorCode.NOT_FOUND, MessageCode.NOT_FOUND),
    429: (ErrorCode.RATE_LIMITED, MessageCode.RATE_LIMITED),
}


def _parse_retry_after(response: Response) -> float | None:
    text = response.headers.get("Retry-After", "").strip()
    try:
        date = parsedate_tz(text)
        seconds = mktime_tz(date) - time.time() if date else float(text)
    except (ValueError, OverflowError):
        return None
    return min(seconds, MAX_RETRY_AFTER_SECONDS) if seconds >= 0 else None


def _build_http_error(response: Response) -> RequestError:
    status, retry_after = response.status, _parse_retry_after(response)
    challenge = ", ".join(response.headers.getall("WWW-Authenticate", ()))
    default = ErrorCode.SERVER_ERROR if status >= 500 else ErrorCode.HTTP_ERROR, MessageCode.HTTP_ERROR
    error_code, message_code = ERROR_BY_HTTP_STATUS.get(401 if status == 403 and challenge else status, default)
    message = message_code(status=f"{status} {responses.get(status, '')}")
    return RequestError(error_code, message, http_status=status, retry_after=retry_after, challenge=challenge)


def _build_not_mcp_error(prefix: bytes) -> RequestError:
    if prefix.startswith(b"<"):
        return RequestError(ErrorCode.NOT_MCP, MessageCode.HTML_RESPONSE())
    return RequestError(ErrorCode.NOT_MCP, MessageCode.UNKNOWN_FORMAT() if prefix else MessageCode.EMPTY_RESPONSE())


async def _read_prefix(body: BodyReader) -> bytes:
    """Read enough bytes to distinguish JSON from SSE. Content-Type is too often missing or wrong."""
    prefix = b""
    while len(prefix) < 6 and (chunk := await anext(body, b"")):
        prefix = (prefix + chunk).lstrip(LEADING_WHITESPACE)
    return prefix


def is_event_stream(response: Response, prefix: bytes) -> bool:
    has_sse_content_type = "text/event-stream" in response.headers.get("Content-Type", "")
    return prefix.startswith(SSE_PREFIXES) or (has_sse_content_type and not prefix.startswith((b"{", b"[")))


class HttpChannel(Channel):
    def __init__(self, session: HttpSession, url: URL, transcript: ProbeTranscript, is_modern: bool = False) -> None:
        super().__init__(transcript, is_modern)
        self.session = session
        self.url = url
        self.session_id = ""

    def build_headers(self, base_headers: dict[str, str]) -> dict[str, str]:
        version = MODERN_VERSION if self.is_modern else self.protocol_version
        mcp_headers = {"MCP-Protocol-Version": version, "Mcp-Session-Id": self.session_id}
        return base_headers | {name: value for name, value in mcp_headers.items() if value}

    async def post_payload(self, payload: bytes, method: str, step: TranscriptStep) -> Response:
        headers = self.build_headers(POST_HEADERS) | ({"Mcp-Method": method} if method else {})
        response = await self.session.send_request("POST", self.url, headers, payload)
        step.http_status = response.status
        self.url = self.session.response_url  # Later requests skip the redirect.
        # Some servers open a session even when they reject the request.
        if not self.session_id and HEADER_VALUE.fullmatch(session_id := response.headers.get("Mcp-Session-Id", "")):
            self.session_id = session_id
        if response.status >= 300:
            try:
                raise await self._read_error(response, method, step)
            finally:
                response.release()
        return response

    async def _read_error(self, response: Response, method: str, step: TranscriptStep) -> RequestError:
        """Return the error for the HTTP status, refined by a JSON-RPC error in the body."""
        error = _build_http_error(response)
        if error.code in (ErrorCode.AUTH_REQUIRED, ErrorCode.FORBIDDEN, ErrorCode.RATE_LIMITED):
            return error
        with suppress(RequestError, ValueError, TimeoutError):
            async with asyncio.timeout(ERROR_BODY_TIMEOUT_SECONDS):
                payload = await BodyReader(response, MAX_ERROR_BODY_BYTES).read_all()
            rpc_response = self.find_response(payload, step, self._last_id) if b'"jsonrpc"' in payload else None
            if rpc_response and rpc_response.get("error") is not None:
                rpc_error = self.convert_rpc_error(rpc_response["error"], method)
                error.rpc_error = rpc_error.rpc_error
                error.message = join_messages(error.message, rpc_error.message)
                if rpc_error.code is ErrorCode.UNSUPPORTED_VERSION:
                    error.code, error.message = rpc_error.code, rpc_error.message
        return error

    async def send_message(self, message: Json) -> None:
        method, payload = message.get("method", ""), orjson.dumps(message)
        with self.transcript.record_step(f"POST {method or 'response'}", self.url, payload) as step:
            (await self.post_payload(payload, method, step)).release()

    async def read_json(self, body: BodyReader, prefix: bytes, request: Json, step: TranscriptStep) -> Json | None:
        spool = Spool()
        spool.write(prefix)
        async for chunk in body:
            spool.write(chunk)
        try:
            return self.find_response(spool.read(), step, request["id"])
        except ValueError:
            raise RequestError(ErrorCode.INVALID_RESPONSE, MessageCode.INVALID_JSON(method=request["method"])) from None

    async def read_sse(self, events: EventStream, request: Json, step: TranscriptStep) -> Json | None:
        while event := await events.read_event():
            if event.name == b"endpoint" and self.transport != "sse":
                raise RequestError(ErrorCode.NOT_MCP, MessageCode.SSE_ON_POST())
            with suppress(ValueError):  # Keep-alive events may contain any text.
                if rpc_response := self.find_response(event.data.read(), step, request["id"]):
                    return rpc_response
            with suppress(RequestError):
                await self.send_pending_responses()
        return None


class StreamableChannel(HttpChannel):
    transport = "streamable-http"
    server_ends_streams = True

    async def send_request(self, request: Json) -> Json:
        method, payload = request["method"], orjson.dumps(request)
        with self.transcript.record_step(f"POST {method}", self.url, payload) as step:
            response = await self.post_payload(payload, method, step)
            try:
                rpc_response = await self._read_response(response, request, step)
            except BaseException:
                response.close()
                raise
        if step.size > MAX_IN_MEMORY_BYTES:  # Do not retain a large response while waiting.
            response.release()
        else:
            await self._release_response(response)
        return rpc_response

    async def _read_response(self, response: Response, request: Json, step: TranscriptStep) -> Json:
        body = BodyReader(response, get_max_response_bytes(request["method"]))
        prefix = await _read_prefix(body)
        if is_event_stream(response, prefix):
            rpc_response = await self._read_resumable_stream(EventStream(body, prefix), request, step)
        elif prefix.startswith((b"{", b"[")):
            rpc_response = await self.read_json(body, prefix, request, step)
            if not rpc_response and not self.has_unmatched_response:
                raise RequestError(ErrorCode.NOT_MCP, MessageCode.NOT_JSON_RPC())
        else:
            raise _build_not_mcp_error(prefix)
        if not rpc_response:
            raise self.build_no_response_error(request["method"])
        if not response.headers.get("Content-Type", "").lower().startswith(("application/json", "text/event-stream")):
            self.transcript.add_warning(MessageCode.WRONG_CONTENT_TYPE())
        return rpc_response

    async def _read_resumable_stream(self, events: EventStream, request: Json, step: TranscriptStep) -> Json | None:
        """Read `events` until the response. Since 2025-11-25, a server may disconnect and expect a resumption."""
        resumed_response = None
        try:
            for _ in range(MAX_RESUMPTIONS):
                try:
                    if rpc_response := await self.read_sse(events, request, step):
                        return rpc_response
                except RequestError as error:
                    if error.code is not ErrorCode.DISCONNECTED or not events.last_id:
                        raise
                if self.is_modern or self.has_unmatched_response or not events.last_id:
                    break
                await asyncio.sleep(events.retry_seconds)
                with self.transcript.record_step("GET resumption", self.url) as resume_step:
                    headers = self.build_headers(GET_HEADERS) | {"Last-Event-ID": events.last_id}
                    resumed_response = await self.session.send_request("GET", self.url, headers)
                    resume_step.http_status = resumed_response.status
                if resumed_response.status != 200:
                    break
                events = events.resume_with(BodyReader(resumed_response, events.body.max_bytes - events.body.size))
            return None
        finally:
            if resumed_response:
                resumed_response.close()

    async def _release_response(self, response: Response) -> None:
        """Wait briefly for the end of the stream, so that the connection can be reused."""
        try:
            if self.server_ends_streams and not response.content.is_eof():
                async with asyncio.timeout(STREAM_END_TIMEOUT_SECONDS):
                    await response.content.wait_eof()
        except Exception:
            self.server_ends_streams = False
        finally:
            response.release()

    async def close(self) -> None:
        if self.session_id:
            with self.transcript.record_step("DELETE session", self.url) as step:
                response = await self.session.send_request("DELETE", self.url, self.build_headers({}))
                step.http_status = response.status
                response.release()
            self.session_id = ""


class SseChannel(HttpChannel):
    transport = "sse"
    stream: Response | None = None
    events: EventStream
    has_endpoint = False

    async def open_stream(self) -> None:
        with self.transcript.record_step("GET event stream", self.url) as step:
            self.stream = await self.session.send_request("GET", self.url, GET_HEADERS)
            stream_url, step.http_status = self.session.response_url, self.stream.status
            if self.stream.status >= 300:
                raise _build_http_error(self.stream)
            body = BodyReader(self.stream, MAX_HANDSHAKE_BYTES)
            prefix = await _read_prefix(body)
            if not is_event_stream(self.stream, prefix):
                raise _build_not_mcp_error(prefix)
            self.events = EventStream(body, prefix)
            while (event := await self.events.read_event()) and event.name != b"endpoint":
                pass
            if not event:
                raise RequestError(ErrorCode.NOT_MCP, MessageCode.SSE_NO_ENDPOINT())
            self.has_endpoint = True
            self.url = parse_url(event.data.read().decode(errors="replace"), stream_url)
            if get_origin(self.url) != get_origin(stream_url):
                raise RequestError(ErrorCode.INVALID_RESPONSE, MessageCode.SSE_CROSS_ORIGIN())

    async def send_request(self, request: Json) -> Json:
        method, payload = request["method"], orjson.dumps(request)
        self.events.body.max_bytes = self.events.body.size + get_max_response_bytes(method)
        with self.transcript.record_step(f"POST {method}", self.url, payload) as step:
            rpc_response = None
            async with await self.post_payload(payload, method, step) as response:
                if response.status == 200 and "json" in response.headers.get("Content-Type", ""):
                    with suppress(RequestError):  # Some servers respond here instead of on the stream.
                        body = BodyReader(response, get_max_response_bytes(method))
                        rpc_response = await self.read_json(body, b"", request, step)
            if rpc_response := rpc_response or await self.read_sse(self.events, request, step):
                return rpc_response
            raise self.build_no_response_error(method)

    async def close(self) -> None:
        if self.stream:
            self.stream.close()
