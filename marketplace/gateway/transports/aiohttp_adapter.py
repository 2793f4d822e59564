"""An httpx2 transport on aiohttp, with Plaza's proxy and TLS settings.

Gateway CPU time per tool call over Streamable HTTP (`python -m benchmarks.gateway calls`): 4.4 ms with a session and
3.7 ms without, against 6.9 and 6.1 ms with httpx2's own transport.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

import aiohttp
import anyio
import httpx2
from yarl import URL

from marketplace.client.api_client import select_client_proxy
from registry.protocol.http.proxies import InvalidProxyError
from registry.protocol.http.tls import get_certificate_hint, get_tls_context

CONNECT_TIMEOUT_SECONDS = 20
DRAIN_TIMEOUT_SECONDS = 0.1


class AiohttpTransport(httpx2.AsyncBaseTransport):
    """Sends each request once and unchanged. The httpx2 client handles redirects, cookies and content encodings."""

    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT_SECONDS),
            auto_decompress=False,
            max_field_size=1 << 16,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, uses_tls = str(request.url), request.url.scheme == "https"
        headers = [(name.decode(), value.decode()) for name, value in request.headers.raw]
        with _translate_errors():
            proxy = select_client_proxy(url)
            if proxy and not uses_tls:
                headers += proxy.headers.items()
            response = await self._session.request(
                request.method,
                URL(url, encoded=True).with_user(None),  # The client has moved the credentials to a header.
                headers=headers,
                data=await request.aread() or None,
                allow_redirects=False,
                proxy=proxy.url if proxy else None,
                proxy_headers=proxy.headers if proxy else None,
                ssl=get_tls_context() if uses_tls or (proxy and proxy.scheme == "https") else True,
            )
        return httpx2.Response(response.status, headers=response.raw_headers, stream=_ResponseStream(response))

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._session.close()


class _ResponseStream(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        with _translate_errors():
            if chunk := await self._response.content.readany():
                return chunk
        raise StopAsyncIteration

    async def aclose(self) -> None:
        """The SDK closes an event stream just before its end. Drain it, so that the connection can be reused."""
        try:
            if not self._response.content.is_eof():
                with suppress(httpx2.TransportError), anyio.move_on_after(DRAIN_TIMEOUT_SECONDS):
                    async for _ in self:
                        pass
        finally:
            self._response.release()


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Replace aiohttp's messages, which quote the URL."""
    try:
        yield
    except aiohttp.ClientSSLError:
        raise httpx2.ConnectError(f"its certificate is not trusted, or TLS failed ({get_certificate_hint()})") from None
    except InvalidProxyError as error:
        raise httpx2.ConnectError(str(error)) from None
    except aiohttp.ClientProxyConnectionError:
        raise httpx2.ConnectError("the proxy cannot be reached") from None
    except aiohttp.ClientHttpProxyError as error:
        raise httpx2.ConnectError(f"the proxy could not connect to it (HTTP {error.status})") from None
    except (aiohttp.ClientConnectorError, TimeoutError):
        raise httpx2.ConnectError("it cannot be reached") from None
    except ValueError:
        raise httpx2.ConnectError("its URL or one of its headers is not valid") from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError):
        raise httpx2.ReadError("the connection was lost") from None
