"""Streaming downloads from URLs that the operator configured, to which the IP allowlist does not apply."""

import ssl
from types import ModuleType
from typing import Any, Self

from registry.protocol.http.proxies import InvalidProxyError, Proxy, select_proxy
from registry.protocol.http.tls import get_tls_context


def create_transport(library: ModuleType, *extra_cafiles: str) -> Any:
    """Return a transport for `library`, httpx or httpx2, that selects a proxy for each request and redirect.

    Their own selection has other NO_PROXY rules, and verifies an HTTPS proxy with another TLS context.
    """
    return _ProxyAwareTransport(library, get_tls_context(*extra_cafiles))


class _ProxyAwareTransport:
    def __init__(self, library: ModuleType, tls_context: ssl.SSLContext) -> None:
        self._library = library
        self._tls_context = tls_context
        self._transports: dict[Proxy | None, Any] = {}

    def handle_request(self, request: Any) -> Any:
        try:
            proxy = select_proxy(str(request.url))
        except InvalidProxyError as error:
            raise self._library.ProxyError(str(error)) from None
        transport = self._transports.get(proxy) or self._transports.setdefault(proxy, self._create_transport(proxy))
        return transport.handle_request(request)

    def close(self) -> None:
        for transport in list(self._transports.values()):
            transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def _create_transport(self, proxy: Proxy | None) -> Any:
        options = proxy and self._library.Proxy(
            proxy.url, headers=proxy.headers, ssl_context=self._tls_context if proxy.scheme == "https" else None
        )
        return self._library.HTTPTransport(verify=self._tls_context, proxy=options)
