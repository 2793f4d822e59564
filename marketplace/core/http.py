from django.conf import settings
from django.http import HttpRequest
from django_htmx.middleware import HtmxDetails

# Errors under these paths are JSON, not HTML.
API_PATH_PREFIXES = ("/api/", "/v0/", "/v0.1/", "/mcp")


class HtmxHttpRequest(HttpRequest):
    """The type of a request after `HtmxMiddleware`, for annotations."""

    htmx: HtmxDetails


def get_site_origin(request: HttpRequest) -> str:
    """Return the origin for absolute links: `PLAZA_PUBLIC_URL` if it is set, else the origin of `request`."""
    return settings.PLAZA_PUBLIC_URL or f"{request.scheme}://{request.get_host()}"


def build_registry_base_url(key: str) -> str:
    """Return the registry API's base URL for a share key or a registry link's secret."""
    return f"{settings.SITE_URL}/r/{key}"


def sanitize_url(url: str) -> str:
    """Return the untrusted `url` if it is safe to link to, else ""."""
    return url if url.lower().startswith(("https://", "http://")) and url.isprintable() else ""
