"""The Streamable HTTP transport of the catalog's MCP server: one JSON response for each POST, and no sessions."""

from typing import Any
from urllib.parse import urlsplit

import orjson
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.http.request import validate_host
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from marketplace.accounts.authentication import get_bearer_token
from marketplace.accounts.permissions import build_unauthorized_response
from marketplace.accounts.rate_limits import get_client_address
from marketplace.accounts.services.tokens import InvalidTokenError
from marketplace.core.api.renderers import JsonRenderer
from marketplace.mcp_server import jsonrpc
from marketplace.mcp_server.tools import Caller

MAX_BATCH_SIZE = 20


@csrf_exempt
@never_cache
@require_POST
def handle_request(request: HttpRequest) -> HttpResponse:
    if "Origin" in request.headers and not _is_allowed_origin(request.headers["Origin"]):
        return _reject_request("Cross-origin requests are not allowed.", status=403)
    try:
        caller = Caller(get_bearer_token(request), get_client_address(request))
    except InvalidTokenError as error:
        return build_unauthorized_response(str(error))
    try:
        body = orjson.loads(request.body)
    except orjson.JSONDecodeError as error:
        return _reject_request(f"The body is not JSON: {error}", jsonrpc.PARSE_ERROR)
    if not isinstance(body, list):
        return _build_response(*jsonrpc.handle_message(body, request.headers, caller))
    if request.headers.get(jsonrpc.VERSION_HEADER, jsonrpc.BATCH_VERSION) != jsonrpc.BATCH_VERSION:
        return _reject_request(f"Only protocol version {jsonrpc.BATCH_VERSION} supports batches.")
    if not 0 < len(body) <= MAX_BATCH_SIZE:
        return _reject_request(f"A batch must contain 1 to {MAX_BATCH_SIZE} messages.")
    results = (jsonrpc.handle_message(message, request.headers, caller) for message in body)
    responses = [response for _status, response in results if response]
    return _build_response(200, responses) if responses else _build_response(202, None)


def _reject_request(message: str, code: int = jsonrpc.INVALID_REQUEST, status: int = 400) -> HttpResponse:
    return _build_response(status, jsonrpc.build_error(None, code, message))


def _is_allowed_origin(origin: str) -> bool:
    try:
        host = urlsplit(origin).hostname or ""
    except ValueError:
        return False
    return validate_host(f"[{host}]" if ":" in host else host, settings.ALLOWED_HOSTS)


def _build_response(status: int, body: Any) -> HttpResponse:
    return HttpResponse(JsonRenderer().render(body), content_type="application/json", status=status)
