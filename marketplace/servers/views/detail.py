"""A server's page and its subpages."""

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from marketplace.core import labels
from marketplace.core.failure_help import HELP_BY_ERROR_CODE
from marketplace.core.http import sanitize_url
from marketplace.servers import selectors
from marketplace.servers.presenters import capabilities
from marketplace.servers.presenters.health import build_health_context
from registry.analysis.items import get_object, get_string

CAPABILITY_PAGE_SIZE = 40
MAX_CAPABILITY_PAGE_BYTES = 160_000
MAX_INLINE_README_BYTES = 50_000
MAX_INLINE_RELEASES = 5
RELEASE_PAGE_SIZE = 50


@require_safe
def show_overview(request: HttpRequest, name: str) -> HttpResponse:
    server = selectors.get_server_for_page(request, name)
    releases = list(selectors.get_releases(server)[:MAX_INLINE_RELEASES])
    context = {
        "server": server,
        "failure_help": HELP_BY_ERROR_CODE.get(server.error_code),
        "auth_label": labels.AUTH_TYPES.get(server.auth),
        "connection_types": [labels.CONNECTION_TYPES.get(value, value) for value in server.connection_types],
        "repository_url": sanitize_url(get_string(get_object(server.document, "repository"), "url")),
        "website_url": sanitize_url(get_string(server.document, "websiteUrl")),
        "is_readme_long": len(server.readme_html.encode()) > MAX_INLINE_README_BYTES,
        "releases": releases,
        "release_count": server.releases.count() if len(releases) == MAX_INLINE_RELEASES else len(releases),
        **build_health_context(server),
    }
    return render(request, "servers/detail/overview.html", context)


@require_safe
def list_capabilities(request: HttpRequest, name: str, kind: str) -> HttpResponse:
    server = selectors.get_server_for_page(request, name)
    selected_name, filter_text = request.GET.get("name", ""), request.GET.get("q", "")
    items = capabilities.get_items(server, kind)
    if selected_name:
        items = [item for item in items if selected_name in (item.name, capabilities.truncate_text(item.name))]
    else:
        for word in set(filter_text.casefold().split()[:20]):
            items = [item for item in items if word in item.search_text]
    page = Paginator(items, CAPABILITY_PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "server": server,
        "kind": kind,
        "heading": capabilities.KINDS[kind],
        "selected_name": selected_name,
        "filter_text": filter_text,
        "page": page,
        "rows": capabilities.build_rows([item.parse_content() for item in page], kind, MAX_CAPABILITY_PAGE_BYTES),
    }
    status = 404 if selected_name and not items else 200
    return render(request, "servers/detail/capabilities.html", context, status=status)


@require_safe
def list_releases(request: HttpRequest, name: str) -> HttpResponse:
    server = selectors.get_server_for_page(request, name)
    page = Paginator(selectors.get_releases(server), RELEASE_PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "servers/detail/releases.html", {"server": server, "releases": page})


@require_safe
def show_readme(request: HttpRequest, name: str) -> HttpResponse:
    return render(request, "servers/detail/readme.html", {"server": selectors.get_server_for_page(request, name)})


@require_safe
def show_history(request: HttpRequest, name: str) -> HttpResponse:
    server = selectors.get_server_for_page(request, name)
    of_releases = request.GET.get("of") == "releases"
    changes = selectors.list_changes(server, of_releases)
    page = Paginator(changes, selectors.CHANGES_PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "servers/history/history.html", {"server": server, "of_releases": of_releases, "page": page})
