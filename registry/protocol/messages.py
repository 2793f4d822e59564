"""Errors and warnings as codes with parameters, so that stored ones can be shown in each reader's language."""

from collections.abc import Callable, Iterable
from enum import Enum, unique
from typing import Self, TypedDict

from registry.text import to_single_line


def gettext_noop(message: str) -> str:
    """Mark `message` for the site's translation catalog, in code that cannot import Django."""
    return message


_ = gettext_noop


class MessagePart(TypedDict):
    code: str  # The name of a `MessageCode`, in lower case.
    params: dict[str, str]


class ProbeMessage(str):
    """The English text of `parts`. String operations return a plain `str`, which can no longer be translated."""

    parts: list[MessagePart]

    def __new__(cls, parts: Iterable[MessagePart] = ()) -> Self:
        parts = list(parts)
        message = super().__new__(cls, " ".join(_render_part(part, str, str) for part in parts))
        message.parts = parts
        return message

    def __getnewargs__(self) -> tuple[list[MessagePart]]:  # type: ignore[override]
        return (self.parts,)

    def render(self, gettext: Callable[[str], str], format_param: Callable[[str], str] = str) -> str:
        return " ".join(_render_part(part, gettext, format_param) for part in self.parts)

    def map_params(self, function: Callable[[str], str]) -> "ProbeMessage":
        return ProbeMessage(
            {"code": part["code"], "params": {name: function(value) for name, value in part["params"].items()}}
            for part in self.parts
        )


NO_MESSAGE = ProbeMessage()


def join_messages(*messages: ProbeMessage) -> ProbeMessage:
    return ProbeMessage(part for message in messages for part in message.parts)


def to_message(value: str | list[MessagePart]) -> ProbeMessage:
    """Convert stored `parts`, or text without a code, such as a mail server's error."""
    if isinstance(value, ProbeMessage):
        return value
    return MessageCode.TEXT(text=value) if value and isinstance(value, str) else ProbeMessage(value or ())


def _render_part(part: MessagePart, gettext: Callable[[str], str], format_param: Callable[[str], str]) -> str:
    # `item_type` is a noun of ours. All other parameters are data and are never translated.
    params = {name: (gettext if name == "item_type" else format_param)(value) for name, value in part["params"].items()}
    return gettext(MessageCode[part["code"].upper()].value) % params


@unique
class MessageCode(Enum):
    """Call a member with its parameters. The wording may change, but member and parameter names are stored."""

    def __call__(self, **params: object) -> ProbeMessage:
        values = {name: to_single_line(str(value)) for name, value in params.items()}
        return ProbeMessage([{"code": self.name.lower(), "params": values}])

    TEXT = "%(text)s"
    # Connections
    ADDRESS_NOT_ALLOWED = _("This site is not allowed to connect to %(host)s (PLAZA_ALLOWED_NETWORKS).")
    INVALID_URL = _("The URL is not a valid HTTP or HTTPS URL.")
    URL_TEMPLATE = _("The URL is a template with variables that each user sets.")
    DNS_FAILED = _("The host name %(host)s could not be resolved.")
    CONNECT_TIMEOUT = _("The connection timed out.")
    NO_ROUTE = _("There is no route to the host.")
    CONNECTION_REFUSED = _("The connection was refused.")
    CONNECTION_CLOSED = _("The server closed the connection before the response was complete.")
    INVALID_CERTIFICATE = _("The TLS certificate is not valid: %(detail)s.")
    TLS_FAILED = _("The TLS handshake failed: %(detail)s.")
    UNREADABLE_CAFILE = _("SSL_CERT_FILE is not a readable certificate file.")
    HANDSHAKE_TIMEOUT = _("The handshake timed out after %(seconds)s s.")
    REQUEST_TIMEOUT = _("The request timed out after %(seconds)s s.")
    NO_RESPONSE = _("No response was received.")
    OUT_OF_RESOURCES = _("This machine ran out of resources (%(code)s).")
    INTERNAL_ERROR = _("The probe failed with an internal error (%(error)s).")
    EVENT_LOOP_LAG = _("The probe result was discarded because this machine was overloaded.")
    # Proxies
    INVALID_PROXY = _("%(variable)s must be an http:// or https:// URL.")
    PROXY_UNREACHABLE = _("This site could not connect to the proxy.")
    PROXY_AUTH_REQUIRED = _("The proxy requires valid credentials (HTTP 407).")
    PROXY_REFUSED = _("The proxy refused to connect to %(host)s (HTTP %(status)s).")
    PROXY_CONNECT_FAILED = _("The proxy could not connect to %(host)s (HTTP %(status)s).")
    PROXY_MAY_BE_CAUSE = _("The request went through a proxy, which may be the cause.")
    PROXY_DNS_REQUIRED = _("This site cannot resolve %(host)s, and PLAZA_ALLOWED_NETWORKS lacks the keyword proxy.")
    PROXY_PINNED = _("The proxy was sent the IP address of %(host)s: PLAZA_ALLOWED_NETWORKS lacks the keyword proxy.")
    # HTTP
    INVALID_HEADER = _("A header contains characters that HTTP does not allow.")
    INVALID_HTTP = _("The response is not valid HTTP.")
    INVALID_COMPRESSION = _("The response could not be decompressed.")
    INVALID_REDIRECT = _("The server redirects to a location that is not an HTTP URL.")
    TOO_MANY_REDIRECTS = _("The server redirects more than %(limit)s times.")
    RESPONSE_TOO_LARGE = _("The response is larger than %(size)s.")
    HTTP_ERROR = _("The server returned HTTP %(status)s.")
    NOT_FOUND = _("There is no MCP server at this URL (HTTP %(status)s).")
    FORBIDDEN = _("The server denied the request without an authentication challenge (HTTP %(status)s).")
    RATE_LIMITED = _("The server is rate limiting requests (HTTP %(status)s).")
    AUTH_REQUIRED = _("The server requires authentication (HTTP %(status)s).")
    AUTH_REQUIRED_TO_LIST = _("The server requires authentication to list its tools (HTTP %(status)s).")
    CREDENTIAL_REJECTED = _("The credential was rejected.")
    INVALID_OAUTH_METADATA = _("The OAuth metadata is unreadable or names no authorization server.")
    # Transports
    HTML_RESPONSE = _("Not an MCP server: the response is a web page.")
    EMPTY_RESPONSE = _("Not an MCP server: the response is empty.")
    UNKNOWN_FORMAT = _("Not an MCP server: the response is neither JSON nor an event stream.")
    NOT_JSON_RPC = _("Not an MCP server: the response is JSON, but not JSON-RPC.")
    WRONG_CONTENT_TYPE = _("Responses have a missing or wrong Content-Type.")
    STREAM_TOO_LONG = _("The event stream exceeded the line or event limit without a response.")
    SSE_ON_POST = _("The server responded to a POST with an HTTP+SSE stream.")
    SSE_NO_ENDPOINT = _("Not an MCP server: the event stream has no endpoint event.")
    SSE_ENDPOINT_TIMEOUT = _("Timed out while waiting for the endpoint event of the event stream.")
    SSE_CROSS_ORIGIN = _("The endpoint event of the event stream has a URL on another origin.")
    UNDECLARED_SSE = _("The server uses the deprecated HTTP+SSE transport instead of Streamable HTTP.")
    UNDECLARED_STREAMABLE = _("The server is declared as HTTP+SSE, but uses Streamable HTTP.")
    COMMAND_NOT_STARTED = _("%(program)s could not be started: %(detail)s.")
    COMMAND_KILLED = _("The command was terminated by signal %(number)s before it responded.")
    COMMAND_EXITED = _("The command exited with status %(number)s before it responded.")
    TOO_MANY_LINES = _("The command wrote more than %(limit)s lines.")
    TEXT_ON_STDOUT = _("The command writes text other than JSON-RPC to standard output.")
    # JSON-RPC
    INVALID_JSON = _("The response to %(method)s is not valid JSON.")
    REPAIRED_JSON = _("A response was not strict JSON in UTF-8, and was repaired.")
    TOO_MANY_VALUES = _("The response contains too many values.")
    MISSING_JSONRPC = _('Responses lack "jsonrpc": "2.0".')
    STRING_ID = _("Responses convert the numeric request id to a string.")
    WRONG_ID = _("The response to %(method)s has the id of another request.")
    MISSING_RESPONSE = _("The stream ended without a response to %(method)s.")
    RESULT_NOT_OBJECT = _("The result of %(method)s is not an object.")
    RESULT_INCOMPLETE = _("The result of %(method)s is not marked as complete.")
    RPC_ERROR_WITH_CODE = _("%(method)s failed: %(message)s (error %(code)s).")
    RPC_ERROR = _("%(method)s failed: %(message)s.")
    # Handshake
    INVALID_HANDSHAKE = _("Not an MCP server: the JSON-RPC result of %(method)s is not a handshake.")
    NO_COMMON_VERSION = _("The server supports only the protocol versions %(versions)s.")
    SUPPORTED_VERSIONS = _("Supported protocol versions: %(versions)s.")
    UNKNOWN_VERSION = _("%(version)s is not a published protocol version.")
    MISSING_VERSION = _("The handshake has no protocolVersion.")
    MISSING_SERVER_INFO = _("The handshake has no serverInfo.")
    MISSING_CAPABILITIES = _("The handshake has no capabilities.")
    INSTRUCTIONS_TRUNCATED = _("The instructions were truncated to %(limit)s characters.")
    INITIALIZED_REJECTED = _("notifications/initialized was rejected.")
    INITIALIZED_TIMEOUT = _("notifications/initialized timed out.")
    # Lists
    TOOLS_FAILED = _("The tools could not be listed.")
    TOOLS_NOT_ADVERTISED = _("The server has tools, but does not advertise the tools capability.")
    LIST_TIMEOUT = _("Timed out while waiting for %(method)s.")
    LIST_FAILED = _("%(method)s could not be read.")
    LIST_NOT_IMPLEMENTED = _("The server advertises %(key)s, but does not implement %(method)s.")
    LIST_NULL = _("%(method)s returned null instead of an empty list.")
    LIST_MISSING = _("The result of %(method)s has no list of %(key)s.")
    LIST_TRUNCATED = _("The list of %(key)s was truncated.")
    TOO_MANY_PAGES = _("It has more than %(limit)s pages.")
    TOO_MANY_ITEMS = _("It has more than %(limit)s items.")
    LISTS_TOO_LARGE = _("The lists are larger than %(size)s in total.")
    LISTS_TOO_COMPLEX = _("The lists contain too many values.")
    CURSOR_LOOP = _("nextCursor points to an earlier page.")
    INVALID_CURSOR = _("nextCursor is not valid.")
    ITEM_UNNAMED = _("A %(item_type)s without a %(field)s was omitted.")
    ITEM_DUPLICATE = _('The %(item_type)s "%(name)s" is listed more than once; the first was kept.')
    ITEM_WRONG_TYPE = _('The field %(field)s of the %(item_type)s "%(name)s" has the wrong type and was omitted.')
    ITEM_TOO_DEEP = _('A field of the %(item_type)s "%(name)s" exceeds %(limit)s nesting levels and was omitted.')
    ITEM_NO_SCHEMA = _('The %(item_type)s "%(name)s" has no inputSchema of type "object".')
    ITEM_INVALID_HEADER = _('The %(item_type)s "%(name)s" has an invalid x-mcp-header, so hosts must omit it.')
    WARNINGS_OMITTED = _("Further warnings were omitted.")
    # Sandbox setup
    UNSUPPORTED_PLATFORM = _("The sandbox requires Linux on x86-64 or 64-bit ARM.")
    PROGRAM_MISSING = _("%(program)s is not installed on this site's worker.")
    PROGRAM_FAILED = _("%(program)s does not work on this site's worker.")
    SANDBOX_FAILED = _("The sandbox failed on this site's worker: %(detail)s.")
    SANDBOX_NOT_STARTED = _("The sandbox could not start: %(detail)s.")
    SELF_TEST_FAILED = _("The sandbox failed its isolation self-test: %(detail)s.")
    INVALID_INDEX_URL = _("This site's package index is not an HTTP URL.")
    # Package installation
    UNSUPPORTED_REGISTRY = _("Only npm and PyPI packages are run in the sandbox.")
    UNSUPPORTED_TRANSPORT = _("Only packages with the stdio transport are run in the sandbox.")
    INVALID_PACKAGE_NAME = _("The package identifier is not a valid package name.")
    INVALID_PACKAGE_VERSION = _("The package version is not an exact version.")
    INVALID_COMMAND = _("The server.json does not define a command that hosts can run.")
    OTHER_INDEX = _("The package is in an index that this site does not use.")
    INSTALL_FAILED = _("The package could not be installed.")
    PACKAGE_TOO_LARGE = _("It is larger than the sandbox allows.")
    INDEX_UNAVAILABLE = _("This site's package index denied the request or could not be reached.")
    PACKAGE_NOT_FOUND = _("It or one of its dependencies was not found in the package index.")
    BUILD_REQUIRED = _("It must be built from source, which the sandbox does not do.")
    PYTHON_MISMATCH = _("It requires a Python version other than this site's.")
    EXTERNAL_DEPENDENCY = _("It has a dependency outside the package index.")
    INSTALL_MEMORY_LIMIT = _("The installation exceeded the sandbox's memory limit.")
    INSTALL_TIME_LIMIT = _("The installation exceeded the sandbox's time limit.")
    # Package execution
    NO_EXECUTABLE = _("The package does not provide the executable that its command runs.")
    MEMORY_LIMIT = _("The package used more than %(limit)s MiB of memory.")
    TIME_LIMIT = _("The package did not respond within %(seconds)s seconds.")
    FILE_LIMIT = _("The package requires more open files or disk space than the sandbox allows.")
    REQUIRES_SCRIPTS = _("The package requires its install scripts, which the sandbox does not run.")
    REQUIRES_PROGRAM = _("The package requires a program or library that the sandbox does not have.")
    REQUIRES_NETWORK = _("The package requires network access to start.")
    REQUIRES_CREDENTIAL = _("The package requires a real credential or setting to start.")
    REQUIRES_WRITE_ACCESS = _("The package requires write access outside its home directory.")
    # Monitor
    NOT_PROBED_YET = _("Not probed yet.")
    NOT_MONITORED = _("Not probed: this endpoint is not monitored.")
    NOT_LISTED = _("Not probed: the server is no longer listed.")
    NO_ENDPOINT = _("Not probed: the latest release has no remote and no package.")
    SKIPPED_TEMPLATE = _("Not probed: the URL is a template with variables that each user sets.")
    URL_TOO_LONG = _("Not probed: the URL is longer than %(limit)s bytes.")
    SANDBOX_OFF = _("Not probed: this site runs no packages (PLAZA_SANDBOX is off).")
    NOT_APPROVED = _("Not probed: this site runs only the packages that an admin has approved.")
    MONITOR_ERROR = _("Not probed: an internal error occurred on this site.")
    SITE_OFFLINE = _("The result is inconclusive because this site's network may be down.")
    CREDENTIAL_FAILED = _("The tools could not be listed with the owner's probe credential (%(code)s).")
    # Mirrors and alert delivery
    REGISTRY_UNREACHABLE = _("The registry could not be reached.")
    REGISTRY_ERROR = _("The registry returned HTTP %(status)s.")
    REGISTRY_NOT_FOUND = _("There is no registry API at that URL: %(path)s returned HTTP 404.")
    REGISTRY_INVALID_RESPONSE = _("The response is not a registry's list of servers.")
    REGISTRY_CURSOR_REJECTED = _("The registry rejected its own cursor, so the sync restarts.")
    REGISTRY_CURSOR_LOOP = _("The registry returned the same cursor twice.")
    MAIL_TIMEOUT = _("The mail server did not respond in time.")
    EMAIL_NOT_CONFIRMED = _("The email address is not confirmed.")
    WEBHOOK_REMOVED = _("The webhook was removed.")
