import logging
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from django.utils.translation import gettext as _
from prometheus_client import Histogram

from marketplace.core.error_views import render_error_page

logger = logging.getLogger(__name__)

Handler = Callable[[HttpRequest], HttpResponse]

REQUEST_DURATION = Histogram("plaza_request_seconds", "Time to respond.", ["view", "status"], registry=None)


def measure_request_duration(get_response: Handler) -> Handler:
    def process_request(request: HttpRequest) -> HttpResponse:
        started_at = time.perf_counter()
        response = get_response(request)
        view = request.resolver_match.view_name if request.resolver_match else ""
        REQUEST_DURATION.labels(view, f"{response.status_code // 100}xx").observe(time.perf_counter() - started_at)
        return response

    return process_request


def apply_public_url(get_response: Handler) -> Handler:
    """Set each request's host and scheme from PLAZA_PUBLIC_URL, so that links do not depend on the proxy's headers."""
    public_url = urlsplit(settings.PLAZA_PUBLIC_URL)

    def process_request(request: HttpRequest) -> HttpResponse:
        if request.path_info in ("/healthz", "/readyz"):
            request.META["HTTP_HOST"] = "localhost"  # A load balancer uses the machine's IP address as the host.
        if public_url.netloc:
            request.get_host()  # Raises for a host outside ALLOWED_HOSTS, which prevents DNS rebinding.
            request.META["HTTP_HOST"] = public_url.netloc
            request.META.setdefault("HTTP_X_FORWARDED_PROTO", public_url.scheme)
        return get_response(request)

    return process_request


def set_cache_control(get_response: Handler) -> Handler:
    """Shared caches may store anonymous reads, but must revalidate them, because a status can change at any time."""

    def process_request(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if "Cache-Control" not in response:
            is_public = request.method in ("GET", "HEAD") and not response.cookies and not request.COOKIES
            response["Cache-Control"] = "public, no-cache" if is_public else "private, no-cache"
        return response

    return process_request


def limit_body_size(get_response: Handler) -> Handler:
    """Refuse an oversized body before anything reads it. Django's own limit exempts uploaded files."""

    def process_request(request: HttpRequest) -> HttpResponse:
        declared_size, max_size = str(request.META.get("CONTENT_LENGTH", "")), settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if not declared_size.isdecimal() or int(declared_size) <= max_size:
            return get_response(request)
        message = _("The request body is larger than the limit of %(size)s bytes.") % {"size": f"{max_size:,}"}
        return render_error_page(request, 413, _("Request too large"), message, without_request=True)

    return process_request


class DatabaseOutageMiddleware(MiddlewareMixin):
    """Responds with 503, which clients and proxies retry, if the database is unreachable or full."""

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if not isinstance(exception, OperationalError | InterfaceError):
            return None
        logger.error("Database error: %s", exception)
        message = _("The database is temporarily unavailable. Try again in a moment.")
        response = render_error_page(request, 503, _("Service unavailable"), message, without_request=True)
        response["Retry-After"] = "5"
        return response
