"""Applies the IP allowlist to a request through a forward proxy, where the socket's address is not the target's."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

import aiohttp
from yarl import URL

from registry.protocol.http.connector import AllowlistResolver, build_not_allowed_error, convert_client_error
from registry.protocol.http.ip_allowlist import is_public_address, parse_address
from registry.protocol.http.proxies import InvalidProxyError, Proxy, select_proxy
from registry.protocol.messages import MessageCode, join_messages
from registry.protocol.result import ErrorCode, RequestError

# Without external DNS, a lookup often gets no response at all.
LOOKUP_TIMEOUT_SECONDS = 3
# Other hosts are IP addresses, or spellings such as `010.1` that the proxy may parse differently.
_DNS_NAME = re.compile(r"([\w-]+\.)*[a-z][\w-]*\.?", re.ASCII)
_INTERNAL_NAME = re.compile(r"([^.]+|.*\.(arpa|corp|home|internal|intranet|lan|local(domain|host)?|private|svc))\.?")
_VIRTUAL_HOST_ERRORS = (ErrorCode.NOT_FOUND, ErrorCode.HTTP_ERROR, ErrorCode.NOT_MCP, ErrorCode.REDIRECT)


@dataclass(frozen=True)
class ProxyRoute:
    """`address` passed the allowlist, or is empty if only the proxy can resolve `origin`.

    If `is_pinned`, the proxy is given `address` instead of the host name, so that it cannot resolve another.
    """

    proxy: Proxy
    origin: URL
    address: str = ""
    is_pinned: bool = False

    def convert_error(self, error: Exception, has_connected: bool) -> RequestError:
        """Attribute an error of aiohttp to the proxy or the target."""
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return self.convert_status(error.status)
        request_error = error if isinstance(error, RequestError) else convert_client_error(error)
        is_target_error = isinstance(error, aiohttp.ClientConnectorError) and (
            (error.host, error.port) != (self.proxy.host, self.proxy.port)
        )
        is_setup_error = isinstance(error, aiohttp.ClientConnectorError | RequestError) or not has_connected
        if is_target_error or not is_setup_error or request_error.code is ErrorCode.CONNECT_TIMEOUT:
            return request_error
        message = join_messages(MessageCode.PROXY_UNREACHABLE(), request_error.message)
        return RequestError(ErrorCode.INTERNAL_ERROR, message)

    def convert_status(self, status: int) -> RequestError:
        if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            return RequestError(ErrorCode.INTERNAL_ERROR, MessageCode.PROXY_AUTH_REQUIRED())
        params = {"host": self.origin.raw_host, "status": status}
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return RequestError(ErrorCode.UNREACHABLE, MessageCode.PROXY_CONNECT_FAILED(**params))
        return RequestError(ErrorCode.ADDRESS_NOT_ALLOWED, MessageCode.PROXY_REFUSED(**params))

    def adjust_error(self, error: RequestError) -> RequestError:
        """Without TLS, a response or a timeout may come from the proxy as well as from the server."""
        if self.origin.scheme == "https":
            return error
        if error.code in (ErrorCode.SERVER_ERROR, ErrorCode.DISCONNECTED, ErrorCode.TIMEOUT):
            code = ErrorCode.CONNECT_TIMEOUT if error.code is ErrorCode.TIMEOUT else ErrorCode.UNREACHABLE
            message = join_messages(error.message, MessageCode.PROXY_MAY_BE_CAUSE())
            return RequestError(code, message, retry_after=error.retry_after)
        # A proxy may replace the Host header by the pinned address (RFC 9112, 3.2.2), and so reach another site.
        if error.code in _VIRTUAL_HOST_ERRORS and self.is_pinned and self.origin.raw_host != self.address:
            hint = MessageCode.PROXY_PINNED(host=self.origin.raw_host)
            return RequestError(ErrorCode.ADDRESS_NOT_ALLOWED, join_messages(error.message, hint))
        return error


async def select_route(resolver: AllowlistResolver, origin: URL) -> ProxyRoute | None:
    """Return None for a direct connection, which is checked as its socket opens. Raise `RequestError` if blocked."""
    try:
        proxy = select_proxy(str(origin))
    except InvalidProxyError as error:
        raise RequestError(ErrorCode.INTERNAL_ERROR, MessageCode.INVALID_PROXY(variable=error.variable)) from None
    if proxy is None:
        return None
    allowlist, host, port = resolver.allowlist, origin.raw_host or "", origin.port or 0
    is_name, uses_tls = bool(_DNS_NAME.fullmatch(host)), origin.scheme == "https"
    addresses = await _resolve_addresses(resolver, host)
    if not addresses:
        # If the name resolves to a private address, certificate verification fails before a request is sent.
        is_verifiable = allowlist.allows_public and uses_tls and not _INTERNAL_NAME.fullmatch(host)
        if is_name and (is_verifiable or allowlist.trusts_proxy):
            return ProxyRoute(proxy, origin)
        raise RequestError(ErrorCode.ADDRESS_NOT_ALLOWED, MessageCode.PROXY_DNS_REQUIRED(host=host))
    allowed_addresses = [address for address in addresses if allowlist.is_allowed(address, port)]
    if not allowed_addresses:
        raise build_not_allowed_error(host)
    address = min(map(parse_address, allowed_addresses), key=lambda parsed: parsed.version)
    is_private_exception = (address, port) in allowlist.exceptions and not is_public_address(address)
    if is_private_exception or not proxy.can_reach(str(address)):
        return None
    # Proxies filter by name. It is safe to send where the certificate detects another answer to the proxy's lookup.
    can_send_name = is_name and allowed_addresses == addresses and (uses_tls or allowlist.trusts_proxy)
    return ProxyRoute(proxy, origin, str(address), is_pinned=not can_send_name)


async def _resolve_addresses(resolver: AllowlistResolver, host: str) -> list[str]:
    with suppress(ValueError):
        return [str(parse_address(host))]
    with suppress(RequestError, TimeoutError):
        async with asyncio.timeout(LOOKUP_TIMEOUT_SECONDS):
            return [row[4][0] for row in await resolver.lookup_host(host)]
    return []
