"""HTTP client for the server list of a registry that implements the official API."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import islice

from registry.catalog.json_stream import ParsedRecord, RecordReader
from registry.monitor.allowlist import get_site_allowlist
from registry.protocol.http.client import send_request
from registry.protocol.messages import MessageCode, join_messages, to_message
from registry.protocol.result import ErrorCode, RequestError

OFFICIAL_REGISTRY_URL = "https://registry.modelcontextprotocol.io"
MAX_PAGE_BYTES = 64 * 2**20
MAX_PAGE_RECORDS = 200_000  # A static registry ignores `limit`.
MAX_RETRY_AFTER_SECONDS = 3600
API_PATH = re.compile(r"/(v0(?:\.1)?)(?:/servers)?$")


class RegistryError(Exception):
    """`is_retryable` is True for a transient error. `retry_after` is the `Retry-After` header, in seconds."""

    def __init__(self, message: str, status: int = 0, is_retryable: bool = False, retry_after: float = 0) -> None:
        super().__init__(message)
        self.message = to_message(message)
        self.status, self.is_retryable, self.retry_after = status, is_retryable, retry_after


@dataclass(frozen=True)
class Page:
    records: list[ParsedRecord]
    next_cursor: str
    served_at: datetime


def resolve_list_url(url: str) -> str:
    """Return the URL of the server list. `url` is the registry's base URL, optionally with the API path."""
    url = re.split("[?#]", url.strip())[0].rstrip("/")
    if match := API_PATH.search(url):
        url, versions = url[: match.start()], [match[1]]
    else:
        versions = ["v0.1", "v0"]
    for version in versions:
        list_url = f"{url}/{version}/servers"
        try:
            fetch_page(list_url, limit=1)
        except RegistryError as error:
            if error.status == 404:
                continue
            if error.status != 429 and error.status < 500:
                raise
        return list_url
    raise RegistryError(MessageCode.REGISTRY_NOT_FOUND(path=f"/{versions[0]}/servers"))


def fetch_page(list_url: str, cursor: str = "", updated_since: datetime | None = None, limit: int = 100) -> Page:
    # With `as=stored`, another Plaza site returns its records without normalizing them. Other registries ignore it.
    parameters = {"limit": str(limit), "include_deleted": "true", "as": "stored"}
    if cursor:
        parameters["cursor"] = cursor
    if updated_since:
        parameters["updated_since"] = f"{updated_since:%Y-%m-%dT%H:%M:%SZ}"
    try:
        response = send_request(
            "GET", list_url, allowlist=get_site_allowlist(), params=parameters, timeout=60, max_bytes=MAX_PAGE_BYTES
        )
    except RequestError as error:
        if error.code is ErrorCode.TOO_LARGE and limit > 1:
            return fetch_page(list_url, cursor, updated_since, max(limit // 10, 1))
        is_retryable = error.code not in (ErrorCode.INVALID_URL, ErrorCode.ADDRESS_NOT_ALLOWED)
        message = join_messages(MessageCode.REGISTRY_UNREACHABLE(), error.message)
        raise RegistryError(message, is_retryable=is_retryable) from error
    status, served_at = response.status_code, _parse_http_date(response.headers.get("Date")) or datetime.now(UTC)
    if status != 200:
        retry_after = _parse_retry_after(response.headers.get("Retry-After", ""), served_at)
        is_retryable = status == 429 or status >= 500
        raise RegistryError(MessageCode.REGISTRY_ERROR(status=status), status, is_retryable, retry_after)
    # Unlike `json.loads`, the reader isolates a record that is oversized, too deeply nested or not UTF-8.
    reader = RecordReader(io.BufferedReader(io.BytesIO(response.content)))
    records = list(islice(reader.read_records(), MAX_PAGE_RECORDS))
    if reader.last_page is not None and isinstance(metadata := reader.last_page.get("metadata") or {}, dict):
        next_cursor = metadata.get("nextCursor") or metadata.get("next_cursor") or ""
        if isinstance(next_cursor, str) and next_cursor.isprintable() and len(records) < MAX_PAGE_RECORDS:
            return Page(records, next_cursor, served_at)
    raise RegistryError(MessageCode.REGISTRY_INVALID_RESPONSE())


def _parse_retry_after(header: str, now: datetime) -> float:
    """Return 0 if `header` is neither a number of seconds nor a future date."""
    seconds = float(header) if header.isdecimal() else ((_parse_http_date(header) or now) - now).total_seconds()
    return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)


def _parse_http_date(text: str | None) -> datetime | None:
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(text or "").replace(tzinfo=UTC)
    return None
