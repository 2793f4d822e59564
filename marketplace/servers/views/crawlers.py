"""robots.txt, the sitemaps and the feed."""

from django.conf import settings
from django.contrib.sitemaps import views as sitemap_views
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from marketplace.core.http import get_site_origin
from marketplace.servers.feeds import NewServersFeed
from marketplace.servers.sitemaps import CATEGORY_PATHS, build_sitemaps


@require_safe
def serve_robots_txt(request: HttpRequest) -> HttpResponse:
    # Filters combine into an unbounded number of URLs, and the sitemaps already list every server.
    rules = [f"Disallow: {path}" for path in ("/*?", "/account", "/admin/", "/api/", "/v0")]
    rules = ["Disallow: /"] if settings.PLAZA_PRIVATE else [*(f"Allow: {path}$" for path in CATEGORY_PATHS), *rules]
    lines = ["User-agent: *", *rules, f"Sitemap: {get_site_origin(request)}/sitemap.xml", ""]
    return HttpResponse("\n".join(lines), content_type="text/plain; charset=utf-8")


@require_safe
def serve_sitemap_index(request: HttpRequest) -> HttpResponse:
    return sitemap_views.index(request, build_sitemaps(), sitemap_url_name="servers:sitemap")


@require_safe
def serve_sitemap(request: HttpRequest, section: str) -> HttpResponse:
    return _remove_last_modified(sitemap_views.sitemap(request, build_sitemaps(), section))


@require_safe
def serve_feed(request: HttpRequest) -> HttpResponse:
    return _remove_last_modified(NewServersFeed()(request))


def _remove_last_modified(response: HttpResponse) -> HttpResponse:
    """The newest date is unchanged when a server is hidden or an old one is imported, so only the ETag is reliable."""
    del response["Last-Modified"]
    return response
