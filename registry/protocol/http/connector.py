"""Opens sockets: DNS resolution, allowlist enforcement, and conversion of aiohttp's errors."""

import asyncio
import errno
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from registry.protocol.http.ip_allowlist import IpAllowlist
from registry.protocol.http.tls import has_unreadable_cafile
from registry.protocol.messages import MessageCode
from registry.protocol.result import ErrorCode, RequestError

CONNECT_TIMEOUT_SECONDS = 10
READ_BUFFER_BYTES = 16 * 1024
NO_ROUTE_ERRNOS = {errno.ENETUNREACH, errno.ENETDOWN, errno.EHOSTUNREACH, errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT}
RESOURCE_ERRNOS = {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.ENOSPC}

# The default executor has few threads, which unresponsive name servers would occupy for seconds. This one has more
# than the monitor has concurrent probes, because waiting for a thread would count as the host's latency.
DNS_EXECUTOR = ThreadPoolExecutor(1024, thread_name_prefix="lookup")


def build_not_allowed_error(host: str) -> RequestError:
    return RequestError(ErrorCode.ADDRESS_NOT_ALLOWED, MessageCode.ADDRESS_NOT_ALLOWED(host=host))


def build_connect_timeout_error() -> RequestError:
    return RequestError(ErrorCode.CONNECT_TIMEOUT, MessageCode.CONNECT_TIMEOUT())


class AllowlistResolver(AbstractResolver):
    """A resolver that returns only the addresses that `guard` allows.

    Results are not cached: a host reached through a cached address would hide a DNS outage from the monitor.
    """

    def __init__(self, allowlist: IpAllowlist) -> None:
        self.allowlist = allowlist

    async def lookup_host(self, host: str, family: int = socket.AF_UNSPEC) -> list[Any]:
        """Return all rows of `getaddrinfo`, including addresses that are not allowed."""
        if not self.allowlist.can_resolve(host):
            raise build_not_allowed_error(host)
        try:
            return await asyncio.get_running_loop().run_in_executor(
                DNS_EXECUTOR, socket.getaddrinfo, host, None, family, socket.SOCK_STREAM
            )
        except (socket.gaierror, ValueError) as error:
            raise RequestError(ErrorCode.DNS, MessageCode.DNS_FAILED(host=host)) from error

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_UNSPEC) -> list[ResolveResult]:
        rows = await self.lookup_host(host, family)
        # The error for a blocked address would hide the connection error of an allowed one.
        allowed_rows = [row for row in rows if self.allowlist.is_allowed(row[4][0], port)]
        if not allowed_rows:
            raise build_not_allowed_error(host)
        return [
            ResolveResult(hostname=host, host=address[0], port=port, family=row_family, proto=proto, flags=0)
            for row_family, _, proto, _, address in allowed_rows
        ]

    async def close(self) -> None:
        pass


class AllowlistSocketFactory:
    """Checks the address of every socket, whether it came from a URL, a redirect or a DNS lookup."""

    def __init__(self, allowlist: IpAllowlist) -> None:
        self.allowlist = allowlist
        self.last_address = ""

    def __call__(self, destination: aiohttp.AddrInfoType) -> socket.socket:
        family, socket_type, proto, _, (address, port, *_) = destination
        if not self.allowlist.is_allowed(address, port):
            raise build_not_allowed_error(address)
        self.last_address = address
        return socket.socket(family, socket_type, proto)


class Connector(aiohttp.TCPConnector):
    def __init__(self, resolver: AllowlistResolver) -> None:
        self.socket_factory = AllowlistSocketFactory(resolver.allowlist)
        self.has_connected = False
        super().__init__(resolver=resolver, use_dns_cache=False, socket_factory=self.socket_factory, limit=0)
        self.client = aiohttp.ClientSession(
            connector=self,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            read_bufsize=READ_BUFFER_BYTES,
            max_field_size=32 * 1024,  # Content-Security-Policy headers can be long.
        )

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
                connection = await super().connect(req, *args, **kwargs)
        except TimeoutError:
            raise build_connect_timeout_error() from None
        self.has_connected = True
        return connection


def convert_client_error(error: Exception) -> RequestError:
    """Convert an aiohttp or OS error, without aiohttp's message, which quotes the URL and the response."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        if has_unreadable_cafile():
            return RequestError(ErrorCode.INTERNAL_ERROR, MessageCode.UNREADABLE_CAFILE())
        detail = getattr(error.certificate_error, "verify_message", "unknown error")
        return RequestError(ErrorCode.CERTIFICATE, MessageCode.INVALID_CERTIFICATE(detail=detail.rstrip(".")))
    if isinstance(error, aiohttp.ClientSSLError):
        detail = getattr(error.os_error, "reason", None) or "unknown error"
        return RequestError(ErrorCode.TLS, MessageCode.TLS_FAILED(detail=detail.lower().replace("_", " ")))
    if isinstance(error, aiohttp.InvalidURL):
        return RequestError(ErrorCode.INVALID_URL, MessageCode.INVALID_URL())
    if isinstance(error, aiohttp.ClientResponseError):
        return RequestError(ErrorCode.NOT_MCP, MessageCode.INVALID_HTTP())
    code = getattr(error, "errno", None)
    if code in RESOURCE_ERRNOS:
        return RequestError(ErrorCode.INTERNAL_ERROR, MessageCode.OUT_OF_RESOURCES(code=errno.errorcode[code]))
    if code in NO_ROUTE_ERRNOS:
        return RequestError(ErrorCode.UNREACHABLE, MessageCode.NO_ROUTE())
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error.os_error, ConnectionResetError):
        return RequestError(ErrorCode.REFUSED, MessageCode.CONNECTION_REFUSED())
    return RequestError(ErrorCode.DISCONNECTED, MessageCode.CONNECTION_CLOSED())
