"""The result and error types of a probe."""

from dataclasses import dataclass, field
from enum import StrEnum

from registry.protocol.json_types import Json
from registry.protocol.messages import NO_MESSAGE, ProbeMessage
from registry.protocol.spool import PackedCapabilities


class Status(StrEnum):
    UP = "up"
    AUTH_REQUIRED = "auth_required"
    DEGRADED = "degraded"
    DOWN = "down"
    THROTTLED = "throttled"
    UNKNOWN = "unknown"


class ProtocolVariant(StrEnum):
    """The handshake and transport of a server. Storing it saves the requests that detect it."""

    MODERN = "modern"  # server/discover, since 2026-07-28
    LEGACY = "legacy"  # initialize
    SSE = "sse"  # initialize, over the HTTP+SSE transport of 2024


class AuthType(StrEnum):
    NONE = "none"
    OAUTH = "oauth"
    TOKEN = "token"
    BASIC = "basic"


class ErrorCode(StrEnum):
    """Why a server is not `up`. The values are stored and public. `MessageCode` gives the details."""

    DNS = "dns"
    CONNECT_TIMEOUT = "connect_timeout"
    UNREACHABLE = "unreachable"
    REFUSED = "refused"
    CERTIFICATE = "certificate"
    TLS = "tls"
    DISCONNECTED = "disconnected"
    TIMEOUT = "timeout"
    REDIRECT = "redirect"
    NOT_FOUND = "not_found"
    SERVER_ERROR = "server_error"
    HTTP_ERROR = "http_error"
    NOT_MCP = "not_mcp"
    INVALID_RESPONSE = "bad_answer"
    RPC_ERROR = "rpc_error"
    UNSUPPORTED_VERSION = "unsupported_version"
    TOO_LARGE = "too_large"
    INVALID_URL = "bad_url"
    CANNOT_START = "cannot_start"
    EXITED = "exited"
    AUTH_REQUIRED = "sign_in"
    AUTH_REQUIRED_TO_LIST = "sign_in_to_list"
    LIST_FAILED = "list_failed"
    LIST_TRUNCATED = "list_cut_short"
    RATE_LIMITED = "rate_limited"
    FORBIDDEN = "forbidden"
    ADDRESS_NOT_ALLOWED = "address_not_allowed"
    URL_TEMPLATE = "url_template"
    INVALID_CREDENTIAL = "bad_credential"
    INTERNAL_ERROR = "own_fault"

    @property
    def status(self) -> Status:
        return STATUS_BY_ERROR_CODE.get(self, Status.DOWN)


STATUS_BY_ERROR_CODE = {
    ErrorCode.AUTH_REQUIRED: Status.AUTH_REQUIRED,
    ErrorCode.AUTH_REQUIRED_TO_LIST: Status.AUTH_REQUIRED,
    ErrorCode.LIST_FAILED: Status.DEGRADED,
    ErrorCode.LIST_TRUNCATED: Status.DEGRADED,
    ErrorCode.RATE_LIMITED: Status.THROTTLED,
    ErrorCode.FORBIDDEN: Status.UNKNOWN,
    ErrorCode.ADDRESS_NOT_ALLOWED: Status.UNKNOWN,
    ErrorCode.URL_TEMPLATE: Status.UNKNOWN,
    ErrorCode.INVALID_CREDENTIAL: Status.UNKNOWN,
    ErrorCode.INTERNAL_ERROR: Status.UNKNOWN,
}


@dataclass(eq=False)
class RequestError(Exception):
    """A failed request of a probe or of the HTTP client."""

    code: ErrorCode
    message: ProbeMessage
    http_status: int | None = None
    rpc_error: Json = field(default_factory=dict)
    retry_after: float | None = None
    challenge: str = ""  # The WWW-Authenticate header.

    def __post_init__(self) -> None:
        super().__init__(self.message)

    def clear_traceback(self) -> "RequestError":
        """Return this error without its traceback, whose frames may reference a large response."""
        self.__cause__ = self.__context__ = None
        return self.with_traceback(None)


@dataclass(slots=True)
class TranscriptStep:
    """One request and its response, with excerpts of the bodies and no headers. The field names are stored."""

    request: str  # For example, "POST initialize".
    url: str = ""  # Without the query and user information.
    started_ms: float = 0  # Since the start of the probe.
    duration_ms: float = 0
    http_status: int | None = None
    sent: str = ""
    received: str = ""
    size: int = 0  # Of the whole response, in bytes.
    error: ProbeMessage = NO_MESSAGE


@dataclass(slots=True)
class ProbeResult:
    status: Status
    error_message: ProbeMessage = NO_MESSAGE
    error_code: ErrorCode | None = None
    retry_after: float | None = None  # In seconds.
    latency_ms: float | None = None  # Of the handshake request, including the connection.
    ip_address: str = ""  # Of the last connection attempt.
    is_proxied: bool = False  # Whether the last request went through a forward proxy.
    transport: str = ""  # "streamable-http", "sse" or "stdio", after a successful handshake.
    protocol_variant: ProtocolVariant | None = None
    protocol_version: str = ""
    server_info: dict[str, str] = field(default_factory=dict)
    auth_type: AuthType | None = None  # None if this probe did not detect it.
    warnings: list[ProbeMessage] = field(default_factory=list)
    packed_capabilities: PackedCapabilities | None = None
    incomplete_lists: list[str] = field(default_factory=list)  # Keys of the lists whose stored items must be kept.
    transcript: list[TranscriptStep] = field(default_factory=list)
    stderr: str = ""  # The tail, for a stdio server.
    exit_code: int | None = None  # Of a stdio server that exited by itself.

    @property
    def capabilities(self) -> Json | None:
        """The lists and instructions. Parsed on each access, so that queued results use little memory."""
        return self.packed_capabilities.to_dict() if self.packed_capabilities else None

    @property
    def is_network_error(self) -> bool:
        """Whether an outage of the prober's own network would give the same error."""
        return self.error_code in (ErrorCode.DNS, ErrorCode.CONNECT_TIMEOUT, ErrorCode.UNREACHABLE)
