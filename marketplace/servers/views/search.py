"""The home page and the server and tool lists. They share one search box, whose htmx request replaces `#results`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.translation import gettext
from django.views.decorators.http import require_safe
from django.views.decorators.vary import vary_on_headers
from django_htmx.http import push_url

from marketplace.core import labels
from marketplace.core.error_views import render_error_page
from marketplace.core.http import HtmxHttpRequest
from marketplace.servers import statistics
from marketplace.servers.presenters.capabilities import truncate_text
from marketplace.servers.presenters.search_links import SearchLinks
from registry.catalog.models import Origin
from registry.search.query import InvalidQueryError, Query, Results, ToolResults
from registry.search.selectors import attach_servers, search_servers, search_tools

PAGE_SIZE = 20
FEATURED_COUNT = 6

AnyResults = TypeVar("AnyResults", Results, ToolResults)


@require_safe
@vary_on_headers("HX-Target")
def search_catalog(request: HtmxHttpRequest, page_type: str) -> HttpResponse:
    try:
        links = SearchLinks(request.path, replace(Query.parse(request.GET), limit=PAGE_SIZE, cursor=""))
    except InvalidQueryError as error:
        return render_error_page(request, 400, gettext("Invalid search"), str(error))
    if page_type == "home" and links.build_parameters(offset=links.query.offset):
        page_type = "servers"
    if page_type == "home":
        context = _build_home_context()
    elif page_type == "servers":
        links, servers = _search_existing_page(search_servers, links)
        context = _build_servers_context(links, servers) | _build_list_context(links, servers)
    else:
        links, tools = _search_existing_page(search_tools, links)
        context = _build_tools_context(tools) | _build_list_context(links, tools)
    context |= {
        "page_type": page_type,
        "results_template": f"servers/search/{page_type}.html",
        "query": links.query,
        "filter_parameters": links.build_parameters(text=""),
    }
    if request.htmx.target != "results":
        return render(request, "servers/search/page.html", context)
    response = render(request, "servers/search/fragment.html", context)
    return push_url(response, links.build_url(offset=links.query.offset))


def _search_existing_page(search: Callable[[Query], AnyResults], links: SearchLinks) -> tuple[SearchLinks, AnyResults]:
    """Search the page that contains the query's offset, or the last page. Return the links for that page too."""
    query = replace(links.query, offset=links.query.offset // PAGE_SIZE * PAGE_SIZE)
    results = search(query)
    if query.offset and query.offset >= results.count:
        query = replace(query, offset=max(results.count - 1, 0) // PAGE_SIZE * PAGE_SIZE)
        results = search(query)
    return replace(links, query=query), results


def _build_home_context() -> dict[str, Any]:
    top = search_servers(Query(limit=FEATURED_COUNT))
    recent = search_servers(Query(sort="newest", limit=2 * FEATURED_COUNT), with_facet_counts=False)
    servers = {server.pk: server for _, server in attach_servers([*top.hits, *recent.hits])}
    featured, newest = ([servers[hit.id] for hit in results.hits if hit.id in servers] for results in (top, recent))
    newest = [server for server in newest if server not in featured and server.origin != Origin.SEED]
    counts = top.facet_counts.get("category", {})
    return {
        "statistics": statistics.get_statistics(),
        "featured": featured,
        "newest": newest[:FEATURED_COUNT],
        "categories": [
            (category, label, labels.CATEGORY_ICONS[category], counts[category])
            for category, label in labels.CATEGORIES.items()
            if category in counts and category != "other"
        ],
    }


def _build_servers_context(links: SearchLinks, results: Results) -> dict[str, Any]:
    categories = links.query.filters.get("category", ())
    return {
        "heading": labels.CATEGORIES[categories[0]] if len(categories) == 1 else gettext("Servers"),
        "is_lower_bound": False,
        "rows": attach_servers(results.hits),
        "facets": list(links.iter_facets(results.facet_counts, results.count)),
        "sorts": links.list_sorts(),
        "unavailable_url": links.build_url(include_unavailable=True),
        "duplicates_url": links.build_url(collapse_duplicates=False),
    }


def _build_tools_context(results: ToolResults) -> dict[str, Any]:
    pairs = attach_servers(results.hits)
    rows = [(truncate_text(hit.name), truncate_text(hit.description, 400), server) for hit, server in pairs]
    return {"heading": gettext("Tools"), "is_lower_bound": not results.is_count_exact, "rows": rows}


def _build_list_context(links: SearchLinks, results: Results | ToolResults) -> dict[str, Any]:
    offset = links.query.offset
    return {
        "results": results,
        "active_filters": links.list_active_filters(),
        "clear_url": replace(links, query=Query(text=links.query.text, sort=links.query.sort)).build_url(),
        "servers_url": replace(links, path=reverse("servers:servers")).build_url(),
        "tools_url": replace(links, path=reverse("servers:tools")).build_url(),
        "previous_url": links.build_url(offset=offset - PAGE_SIZE) if offset else "",
        "next_url": links.build_url(offset=offset + PAGE_SIZE) if offset + PAGE_SIZE < results.count else "",
        "page_number": offset // PAGE_SIZE + 1,
        "page_count": max(-(-results.count // PAGE_SIZE), 1),
    }
