"""CORS for the registry API. Any origin is safe, because the API ignores cookies."""

import re
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

REGISTRY_PATH = re.compile(r"(/r/[^/]+)?/v0(\.1)?/")
CORS_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "GET, POST, PUT, PATCH, DELETE, OPTIONS",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
}


def allow_any_origin(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def process_request(request: HttpRequest) -> HttpResponse:
        if not REGISTRY_PATH.match(request.path_info):
            return get_response(request)
        response = HttpResponse(status=204) if request.method == "OPTIONS" else get_response(request)
        for name, value in CORS_HEADERS.items():
            response[name] = value
        return response

    return process_request
