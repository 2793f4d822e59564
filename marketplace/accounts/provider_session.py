"""Sends allauth's requests to GitHub and OpenID providers with the site's proxy rules and TLS context."""

from contextlib import nullcontext
from io import BytesIO
from typing import Any

import requests
from allauth.core import context
from allauth.socialaccount import app_settings
from requests.adapters import BaseAdapter
from requests.utils import get_encoding_from_headers

from marketplace.accounts.rate_limits import get_client_address
from marketplace.core.concurrency import release_request_thread
from registry.protocol.http import client
from registry.protocol.http.ip_allowlist import ALLOW_ALL
from registry.protocol.result import RequestError


def create_provider_session() -> requests.Session:
    session = requests.Session()
    session.trust_env = False
    for prefix in ("http://", "https://"):
        session.mount(prefix, OutboundAdapter())
    return session


class OutboundAdapter(BaseAdapter):
    """The operator configured the provider, so the IP allowlist does not apply."""

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        body: Any = request.body
        headers: Any = request.headers
        try:
            with release_request_thread(get_client_address(context.request)) if context.request else nullcontext():
                received = client.send_request(
                    request.method or "GET",
                    request.url or "",
                    allowlist=ALLOW_ALL,
                    headers=headers,
                    content=body.encode() if isinstance(body, str) else body,
                    timeout=app_settings.REQUESTS_TIMEOUT,
                    follow_redirects=False,
                )
        except RequestError as failure:
            raise requests.ConnectionError(failure.message, request=request) from failure
        response = requests.Response()
        response.status_code, response.reason = received.status_code, received.reason_phrase
        response.request, response.url, response.raw = request, request.url or "", BytesIO(received.content)
        response.headers.update(received.headers)
        response.encoding = get_encoding_from_headers(response.headers)
        return response

    def close(self) -> None:
        pass
