"""Transport-independent JSON-RPC client for one server."""

from abc import ABC, abstractmethod
from typing import Any

from registry.protocol.decoding import decode_json
from registry.protocol.http.session import VERSION
from registry.protocol.json_types import Json
from registry.protocol.messages import MessageCode, join_messages
from registry.protocol.result import ErrorCode, RequestError, TranscriptStep
from registry.protocol.spool import MAX_CAPABILITIES_BYTES
from registry.protocol.transcript import ProbeTranscript

MODERN_VERSION = "2026-07-28"
CLIENT_INFO = {"name": "plaza", "version": VERSION}
MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": MODERN_VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
}
MAX_HANDSHAKE_BYTES = 2 * 2**20
MAX_SERVER_REQUESTS = 20
METHOD_NOT_FOUND = -32601
UNSUPPORTED_VERSION = -32022


def get_max_response_bytes(method: str) -> int:
    return MAX_CAPABILITIES_BYTES if method.endswith("/list") else MAX_HANDSHAKE_BYTES


class Channel(ABC):
    transport: str

    def __init__(self, transcript: ProbeTranscript, is_modern: bool = False) -> None:
        self.transcript = transcript
        self.is_modern = is_modern
        self.protocol_version = ""  # Negotiated by `initialize`.
        self.latency_ms: float | None = None  # Of the first response.
        self.pending_responses: list[Json] = []  # To requests that the server sent.
        self.has_unmatched_response = False
        self._last_id = 0
        self._server_request_count = 0

    @abstractmethod
    async def send_request(self, request: Json) -> Json:
        """Send `request` and return the response with its id."""

    @abstractmethod
    async def send_message(self, message: Json) -> None:
        """Send a notification or a response."""

    @abstractmethod
    async def close(self) -> None:
        """Close the session and its streams."""

    def build_request(self, method: str, params: Json) -> Json:
        self._last_id += 1
        if self.is_modern:
            params = {**params, "_meta": MODERN_META}
        return {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}

    async def call_method(self, method: str, params: Json) -> Json:
        return self.extract_result(await self.send_request(self.build_request(method, params)), method)

    async def send_pending_responses(self) -> None:
        while self.pending_responses:
            await self.send_message(self.pending_responses.pop(0))

    def extract_result(self, response: Json, method: str) -> Json:
        if response.get("error") is not None:
            raise self.convert_rpc_error(response["error"], method)
        result = response.get("result")
        if not isinstance(result, dict):
            raise RequestError(ErrorCode.INVALID_RESPONSE, MessageCode.RESULT_NOT_OBJECT(method=method))
        if self.is_modern and result.get("resultType", "complete") != "complete":
            raise RequestError(ErrorCode.INVALID_RESPONSE, MessageCode.RESULT_INCOMPLETE(method=method))
        if response.get("jsonrpc") != "2.0":
            self.transcript.add_warning(MessageCode.MISSING_JSONRPC())
        if self.latency_ms is None:
            self.latency_ms = self.transcript.steps[-1].duration_ms
        return result

    def convert_rpc_error(self, error: Any, method: str) -> RequestError:
        error = error if isinstance(error, dict) else {"message": error}
        code, text = error.get("code"), error.get("message")
        code = code if isinstance(code, int) else None
        error_text = self.transcript.sanitize_text(text).rstrip(".") if isinstance(text, str) else "no message"
        error_code = ErrorCode.UNSUPPORTED_VERSION if code == UNSUPPORTED_VERSION else ErrorCode.RPC_ERROR
        data = error.get("data")
        supported = self.extract_versions(data.get("supported") if isinstance(data, dict) else None)
        message = MessageCode.RPC_ERROR(method=method, message=error_text)
        if code:
            message = MessageCode.RPC_ERROR_WITH_CODE(method=method, message=error_text, code=code)
        if supported:
            message = join_messages(message, MessageCode.SUPPORTED_VERSIONS(versions=", ".join(supported)))
        return RequestError(error_code, message, rpc_error={"code": code, "supported": supported})

    def extract_versions(self, value: Any) -> list[str]:
        items = value[:10] if isinstance(value, list) else []
        return [self.transcript.sanitize_text(item, 20) for item in items if isinstance(item, str)]

    def find_response(self, payload: bytes, step: TranscriptStep, *request_ids: int) -> Json | None:
        """Return the response to one of `request_ids` in a message or batch. Raise ValueError for invalid JSON."""
        value, is_repaired = decode_json(payload)
        response = None
        for message in value if isinstance(value, list) else [value]:
            if not isinstance(message, dict):
                continue
            if "result" not in message and "error" not in message:
                self._queue_response(message)
            elif self._matches_request_id(message, request_ids):
                response = message
            elif "jsonrpc" in message:
                self.has_unmatched_response = True
        if response:
            step.received, step.size = self.transcript.build_excerpt(payload), len(payload)
            if is_repaired:
                self.transcript.add_warning(MessageCode.REPAIRED_JSON())
        return response

    def _matches_request_id(self, message: Json, request_ids: tuple[int, ...]) -> bool:
        message_id = message.get("id")
        if message_id in request_ids:
            return True
        if message_id in [str(request_id) for request_id in request_ids]:
            self.transcript.add_warning(MessageCode.STRING_ID())
            message["id"] = int(message_id)
            return True
        # A server that could not parse a request does not know its id.
        return "jsonrpc" in message and message.get("error") is not None and not isinstance(message_id, int)

    def _queue_response(self, message: Json) -> None:
        """Queue a response if `message` is a request: the server may block until it receives one."""
        message_id = message.get("id")
        if "method" not in message or not isinstance(message_id, str | int) or len(str(message_id)) > 200:
            return
        self._server_request_count += 1
        if self._server_request_count <= MAX_SERVER_REQUESTS:
            body: Json = {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
            body = {"result": {}} if message["method"] == "ping" else body
            self.pending_responses.append({"jsonrpc": "2.0", "id": message_id, **body})

    def build_no_response_error(self, method: str) -> RequestError:
        message_code = MessageCode.WRONG_ID if self.has_unmatched_response else MessageCode.MISSING_RESPONSE
        return RequestError(ErrorCode.INVALID_RESPONSE, message_code(method=method))
