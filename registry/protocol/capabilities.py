"""Reads all pages of a server's tools, prompts, resources and resource templates."""

import asyncio

from registry.protocol.channel import METHOD_NOT_FOUND
from registry.protocol.decoding import MAX_PARSED_BYTES, estimate_parsed_size
from registry.protocol.handshake import HandshakeResult, perform_legacy_handshake, send_initialized
from registry.protocol.items import ItemValidator
from registry.protocol.json_types import Json
from registry.protocol.messages import MessageCode, ProbeMessage, join_messages
from registry.protocol.result import ErrorCode, RequestError
from registry.protocol.spool import MAX_CAPABILITIES_BYTES, MAX_ITEMS, PackedCapabilities
from registry.protocol.transports import StreamableChannel

METHOD_BY_LIST = {
    "tools": "tools/list",
    "prompts": "prompts/list",
    "resources": "resources/list",
    "resourceTemplates": "resources/templates/list",
}
MAX_TOOL_PAGES = 500
MAX_OTHER_PAGES = 100
MAX_PAGES_WITHOUT_DELAY = 20
MAX_CURSOR_LENGTH = 16_384
Cursor = str | int
FINAL_TOOLS_ERRORS = {ErrorCode.AUTH_REQUIRED_TO_LIST, ErrorCode.LIST_TRUNCATED, ErrorCode.INTERNAL_ERROR}
TRANSIENT_ERRORS = {
    ErrorCode.TIMEOUT,
    ErrorCode.DISCONNECTED,
    ErrorCode.REFUSED,
    ErrorCode.SERVER_ERROR,
    ErrorCode.RATE_LIMITED,
}


def _build_truncation_error(key: str, detail: ProbeMessage) -> RequestError:
    return RequestError(ErrorCode.LIST_TRUNCATED, join_messages(MessageCode.LIST_TRUNCATED(key=key), detail))


class CapabilityReader:
    def __init__(self, handshake: HandshakeResult, timeout: float, deadline: float) -> None:
        self.advertised = handshake.advertised_capabilities
        self.channel, self.transcript = handshake.channel, handshake.channel.transcript
        self.timeout = timeout
        self.deadline = deadline  # On the event loop's clock.
        self.capabilities = PackedCapabilities(handshake.instructions)
        self.incomplete_lists: list[str] = []
        self.nonempty_lists: set[str] = set()
        self.can_restart_session = True
        self.parsed_size = 0

    async def read_lists(self) -> RequestError | None:
        """Read every list into `capabilities`. An error in a list other than the tools is only a warning.

        An error in the tools is returned if some tools were read before it, and raised otherwise.
        """
        if not self.channel.is_modern:
            try:
                async with asyncio.timeout_at(self._get_optional_deadline()):
                    await send_initialized(self.channel)
            except TimeoutError:
                self.transcript.add_warning(MessageCode.INITIALIZED_TIMEOUT())
        tools_error = None
        try:
            await (self._read_tools() if "tools" in self.advertised else self._read_unadvertised_tools())
        except RequestError as error:
            if "tools" not in self.nonempty_lists or error.code is ErrorCode.INTERNAL_ERROR:
                raise
            tools_error = error.clear_traceback()
            self.incomplete_lists.append("tools")
            self.transcript.add_warning(MessageCode.LIST_TRUNCATED(key="tools"), ignore_limit=True)
        for key, capability in (("prompts", "prompts"), ("resources", "resources"), ("resourceTemplates", "resources")):
            if capability in self.advertised:
                await self._read_optional_list(key)
        return tools_error

    def _get_optional_deadline(self) -> float:
        """Return the deadline of an optional request, which must leave time for the others."""
        now = asyncio.get_running_loop().time()
        return now + (self.deadline - now) / 3

    async def _read_tools(self) -> None:
        try:
            await self._read_list("tools", self.deadline)
        except RequestError as error:
            if error.code not in FINAL_TOOLS_ERRORS:
                summary = MessageCode.TOOLS_FAILED()
                if "tools" in self.nonempty_lists:
                    summary = MessageCode.LIST_TRUNCATED(key="tools")
                error.code, error.message = ErrorCode.LIST_FAILED, join_messages(summary, error.message)
            raise

    async def _read_unadvertised_tools(self) -> None:
        """Many hosts call tools/list regardless of the handshake, so some servers omit the capability."""
        try:
            if await self._read_list("tools", self._get_optional_deadline()):
                self.transcript.add_warning(MessageCode.TOOLS_NOT_ADVERTISED())
        except RequestError as error:
            if error.code in FINAL_TOOLS_ERRORS:
                raise
            if "tools" in self.nonempty_lists or error.code is ErrorCode.TOO_LARGE:
                raise _build_truncation_error("tools", error.message) from error
            if error.code in TRANSIENT_ERRORS:  # The server may have tools, so the stored ones are kept.
                self.incomplete_lists.append("tools")

    async def _read_optional_list(self, key: str) -> None:
        method = METHOD_BY_LIST[key]
        try:
            await self._read_list(key, self._get_optional_deadline())
        except RequestError as error:
            if key in self.nonempty_lists or error.rpc_error.get("code") != METHOD_NOT_FOUND:
                if error.code is not ErrorCode.LIST_TRUNCATED:
                    error.message = join_messages(MessageCode.LIST_FAILED(method=method), error.message)
                self.transcript.add_warning(error.message, ignore_limit=True)
                self.incomplete_lists.append(key)
            elif key != "resourceTemplates":  # The resources capability does not imply templates.
                self.transcript.add_warning(MessageCode.LIST_NOT_IMPLEMENTED(key=key, method=method))

    async def _read_list(self, key: str, deadline: float) -> int:
        try:
            async with asyncio.timeout_at(deadline):
                return await self._read_pages(key)
        except TimeoutError:
            raise RequestError(ErrorCode.TIMEOUT, MessageCode.LIST_TIMEOUT(method=METHOD_BY_LIST[key])) from None
        except RequestError as error:
            if key == "tools" and error.code is ErrorCode.AUTH_REQUIRED:
                error.code = ErrorCode.AUTH_REQUIRED_TO_LIST
                error.message = MessageCode.AUTH_REQUIRED_TO_LIST(status=error.http_status)
            raise

    async def _read_pages(self, key: str) -> int:
        is_modern_http = self.channel.is_modern and self.channel.transport != "stdio"
        validator = ItemValidator(key, self.transcript, checks_header_annotations=is_modern_http)
        max_pages = MAX_TOOL_PAGES if key == "tools" else MAX_OTHER_PAGES
        cursor_hashes: set[int] = set()
        params: Json = {}
        for page_index in range(max_pages):
            if page_index >= MAX_PAGES_WITHOUT_DELAY:
                await asyncio.sleep(min(0.02, self.timeout / MAX_TOOL_PAGES / 3))
            cursor = self._store_page(key, await self._fetch_page(key, params), validator, cursor_hashes)
            # Only the modern protocol allows an empty cursor, and some modern servers still use it as the end marker.
            if cursor is None or (cursor == "" and (not self.channel.is_modern or params.get("cursor") == "")):
                return len(validator.name_hashes)
            cursor_hashes.add(hash(cursor))
            params = {"cursor": cursor}
        raise _build_truncation_error(key, MessageCode.TOO_MANY_PAGES(limit=max_pages))

    def _store_page(self, key: str, result: Json, validator: ItemValidator, cursor_hashes: set[int]) -> Cursor | None:
        """Serialize a page, to free its objects before the next request. Return the next cursor, or None.

        A cursor in `cursor_hashes` is followed only while it yields new items.
        """
        method, page, cursor = METHOD_BY_LIST[key], result.get(key, False), result.get("nextCursor")
        if page is None:
            self.transcript.add_warning(MessageCode.LIST_NULL(method=method))
            page = []
        if not isinstance(page, list):
            raise RequestError(ErrorCode.INVALID_RESPONSE, MessageCode.LIST_MISSING(method=method, key=key))
        is_repeated = type(cursor) in (str, int) and cursor != "" and hash(cursor) in cursor_hashes
        if is_repeated and not validator.has_new_item(page):
            if not validator.name_hashes:
                raise _build_truncation_error(key, MessageCode.CURSOR_LOOP())
            self.transcript.add_warning(MessageCode.CURSOR_LOOP(), ignore_limit=True)
            return None
        if len(validator.name_hashes) + len(page) > MAX_ITEMS:
            raise _build_truncation_error(key, MessageCode.TOO_MANY_ITEMS(limit=f"{MAX_ITEMS:,}"))
        serialized_page = validator.serialize_page(page)
        if self.capabilities.size + len(serialized_page) > MAX_CAPABILITIES_BYTES:
            raise _build_truncation_error(key, MessageCode.LISTS_TOO_LARGE(size=f"{MAX_CAPABILITIES_BYTES >> 20} MiB"))
        # The pages are parsed together later, so the limit applies to their sum.
        self.parsed_size += estimate_parsed_size(serialized_page)
        if self.parsed_size > MAX_PARSED_BYTES:
            raise _build_truncation_error(key, MessageCode.LISTS_TOO_COMPLEX())
        self.capabilities.add_page(key, serialized_page)
        if serialized_page != b"[]":
            self.nonempty_lists.add(key)
        if cursor is None or cursor is False:
            return None
        if not isinstance(cursor, Cursor) or len(str(cursor)) > MAX_CURSOR_LENGTH:
            raise _build_truncation_error(key, MessageCode.INVALID_CURSOR())
        return cursor

    async def _fetch_page(self, key: str, params: Json) -> Json:
        """Start a new session, once per probe, if the server reports that this one has expired."""
        channel, method = self.channel, METHOD_BY_LIST[key]
        try:
            return await channel.call_method(method, params)
        except RequestError as error:
            has_session = isinstance(channel, StreamableChannel) and channel.session_id and not channel.is_modern
            is_expired = error.http_status == 404 and error.rpc_error.get("code") != METHOD_NOT_FOUND
            if not (has_session and is_expired and self.can_restart_session):
                raise
        self.can_restart_session = False
        await channel.close()
        await perform_legacy_handshake(channel)
        await send_initialized(channel)
        return await channel.call_method(method, params)
