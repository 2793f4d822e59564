"""The site's API client. Direct requests use `http.client`, because importing httpx would slow down every sync."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from marketplace.client.exceptions import (
    ClientError,
    RequestRejectedError,
    SiteUnavailableError,
    UnexpectedResponseError,
)
from registry.protocol.http.proxies import Proxy, select_proxy

TIMEOUT_SECONDS = 20
MAX_RESPONSE_BYTES = 128 * 1024 * 1024

# The status, the headers and the chunks of the body.
_OpenResponse = tuple[int, Any, Iterator[bytes]]


class ApiResponse(NamedTuple):
    status: int
    data: Any
    etag: str
    token_expires_at: datetime | None = None


class TokenRejectedError(RequestRejectedError):
    """The site rejected the token. Not raised for a proxy's 401 or 403 response."""


@dataclass(frozen=True)
class SiteClient:
    url: str
    token: str | None = field(default=None, repr=False)
    login_command: str = ""

    @property
    def token_instructions(self) -> str:
        login_command = self.login_command or f"`plaza login {self.url}`"
        return f"Create a token at {self.url}/account/tokens, then run {login_command} or set PLAZA_TOKEN."

    def get_current_user(self) -> dict[str, Any]:
        return self.send_request("GET", "/api/v1/me").data

    def search_servers(self, **filters: str | int | None) -> dict[str, Any]:
        return self._get_page("/api/v1/servers", {key: value for key, value in filters.items() if value})

    def search_server_names(self, text: str) -> list[str]:
        """Return [] if the matches exceed one page: a shell would complete to the common prefix of that page only."""
        page = self.send_request("GET", "/v0.1/servers", {"search": text, "version": "latest", "limit": 100}).data
        records = [] if page.get("metadata", {}).get("nextCursor") else page.get("servers", [])
        return [record["server"]["name"] for record in records]

    def list_profile_names(self) -> list[str]:
        return [profile["name"] for profile in self._get_page("/api/v1/profiles")["results"]]

    def get_server(self, name: str) -> dict[str, Any]:
        return self.send_request("GET", f"/api/v1/servers/{quote(name, errors='replace')}").data

    def get_profile(self, name: str) -> dict[str, Any]:
        return self.send_request("GET", _build_profile_path(name)).data

    def create_profile(self, name: str) -> dict[str, Any]:
        return self.send_request("POST", "/api/v1/profiles", body={"name": name}).data

    def put_profile_server(self, profile: str, name: str, fields: Mapping[str, Any]) -> ApiResponse:
        return self.send_request("PUT", _build_server_path(profile, name), body=fields)

    def delete_profile_server(self, profile: str, name: str) -> None:
        self.send_request("DELETE", _build_server_path(profile, name))

    def approve_change(self, profile: str, name: str, change_id: Any) -> None:
        self.send_request("POST", _build_server_path(profile, name) + "/approve", body={"id": change_id})

    def _get_page(self, path: str, query: Mapping[str, Any] | None = None) -> dict[str, Any]:
        page = self.send_request("GET", path, query).data
        results = page.get("results")
        if not isinstance(results, list) or not all(isinstance(item, dict) and "name" in item for item in results):
            raise UnexpectedResponseError(self.url)
        return page

    def send_request(
        self, method: str, path: str, query: Mapping[str, Any] | None = None, body: Any = None, etag: str = ""
    ) -> ApiResponse:
        """Raise RequestRejectedError or SiteUnavailableError. `data` is a dict unless the status is 204 or 304."""
        headers = {"Accept": "application/json", "User-Agent": "plaza"}
        if self.token:
            if not re.fullmatch(r"[!-~]+", self.token):
                raise ClientError("The token contains spaces or other invalid characters. Copy it again.")
            headers["Authorization"] = f"Bearer {self.token}"
        if etag:
            headers["If-None-Match"] = etag
        if body is not None:
            headers["Content-Type"] = "application/json"
        url = self.url + path + (f"?{urlencode(query, errors='replace')}" if query else "")
        payload = None if body is None else json.dumps(body).encode()
        status, response_headers, content = self._fetch_response(method, url, headers, payload)
        try:
            data = json.loads(content)
        except (ValueError, RecursionError):
            data = None
        is_empty_success = (status, method) == (204, "DELETE") or (status == 304 and etag)
        if is_empty_success or (200 <= status < 300 and isinstance(data, dict)):
            token_expires_at = _parse_time(response_headers.get("Plaza-Token-Expires"))
            return ApiResponse(status, data, response_headers.get("ETag", ""), token_expires_at)
        raise self._build_error(status, data, response_headers)

    def _fetch_response(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None
    ) -> tuple[int, Any, bytes]:
        """Redirects are not followed, so the token is sent only to `url`."""
        from http.client import HTTPException

        deadline = time.monotonic() + 3 * TIMEOUT_SECONDS
        try:
            open_response = _open_through_proxy if select_client_proxy(url) else _open_directly
            with open_response(method, url, headers, body) as (status, response_headers, chunks):
                content = bytearray()
                for chunk in chunks:
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES or time.monotonic() > deadline:
                        raise SiteUnavailableError(f"The response from {self.url} is too large or too slow.")
                return status, response_headers, bytes(content)
        except (OSError, ValueError, HTTPException) as error:
            cause = str(getattr(error, "strerror", None) or error)
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                from registry.protocol.http.tls import get_certificate_hint

                cause += f". {get_certificate_hint()}"
            raise SiteUnavailableError(f"Cannot reach {self.url}: {cause}.") from None

    def _build_error(self, status: int, data: Any, headers: Any) -> ClientError:
        message = str(data.get("error") or "")[:500].rstrip(".") if isinstance(data, dict) else ""
        is_from_site = bool(message) and 'realm="plaza"' in headers.get("WWW-Authenticate", 'realm="plaza"')
        is_token_error = self.token and is_from_site and status in (401, 403)
        error_type = TokenRejectedError if is_token_error else RequestRejectedError
        if status == 401:
            cause = ("rejected the token" if self.token else "requires a token") + (f" ({message})" if message else "")
            return error_type(f"{self.url} {cause}. {self.token_instructions}", status)
        if 400 <= status < 500 and status != 429 and message:
            return error_type(f"{message}.", status)
        if 300 <= status < 400 and (location := headers.get("Location")):
            return SiteUnavailableError(f"{self.url} redirects to {location[:200]}. Log in with the site's final URL.")
        if status < 300:
            return SiteUnavailableError(f"The response from {self.url} is empty, truncated, or not from a Plaza site.")
        return SiteUnavailableError(f"{self.url} returned HTTP {status}{f': {message}' if message else ''}.")


@contextmanager
def _open_directly(method: str, url: str, headers: dict[str, str], body: bytes | None) -> Iterator[_OpenResponse]:
    from http.client import HTTPConnection, HTTPSConnection

    parts = urlsplit(url)
    if parts.scheme == "https":
        from registry.protocol.http.tls import get_tls_context

        connection: HTTPConnection = HTTPSConnection(parts.netloc, timeout=TIMEOUT_SECONDS, context=get_tls_context())
    else:
        connection = HTTPConnection(parts.netloc, timeout=TIMEOUT_SECONDS)
    with closing(connection):
        connection.request(method, parts._replace(scheme="", netloc="").geturl(), body, headers)
        with connection.getresponse() as response:
            yield response.status, response.headers, iter(lambda: response.read1(1 << 16), b"")


@contextmanager
def _open_through_proxy(method: str, url: str, headers: dict[str, str], body: bytes | None) -> Iterator[_OpenResponse]:
    """`http.client` does not support HTTPS proxies."""
    import httpx

    from registry.protocol.http.httpx_transport import create_transport

    try:
        with (
            httpx.Client(transport=create_transport(httpx), timeout=TIMEOUT_SECONDS) as client,
            client.stream(method, url, headers=headers | {"Accept-Encoding": "identity"}, content=body) as response,
        ):
            yield response.status_code, response.headers, response.iter_raw()
    except httpx.TransportError as error:
        raise OSError(f"the request through the proxy failed ({str(error) or type(error).__name__})") from None


def select_client_proxy(url: str) -> Proxy | None:
    """Loopback URLs are always direct: they carry secrets without TLS, and a local proxy may forward them."""
    return None if is_loopback_url(url) else select_proxy(url)


def normalize_site_url(url: str) -> str:
    """The default scheme is https, or http for a loopback address."""
    text = url.strip()
    try:
        if "://" not in text:
            text = f"{'http' if is_loopback_url(f'//{text}') else 'https'}://{text}"
        parts = urlsplit(text)
        port = "" if parts.port in (None, {"http": 80, "https": 443}.get(parts.scheme)) else f":{parts.port}"
        host = (parts.hostname or "").encode("idna").decode()
        if parts.scheme in ("http", "https") and re.fullmatch(r"[\w.:-]+", host) and parts.username is None:
            path = quote(parts.path.rstrip("/"), safe="/%")
            return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}{path}"
    except ValueError:
        pass
    raise ClientError("Invalid site URL. Use the form https://plaza.example, without a username or password.")


def is_loopback_url(url: str) -> bool:
    """The pattern is strict about what follows the hostname, because URL parsers disagree there."""
    return bool(re.match(r"(https?:)?//(localhost|\[::1\]|127(\.\d{1,3}){3})(:\d+)?([/?#]|\Z)", url, re.IGNORECASE))


def _parse_time(text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text or "").astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def _build_profile_path(profile: str) -> str:
    return f"/api/v1/profiles/{quote(profile, safe='', errors='replace')}"


def _build_server_path(profile: str, name: str) -> str:
    return f"{_build_profile_path(profile)}/servers/{quote(name, errors='replace')}"
