from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from marketplace.core.api.renderers import JsonRenderer
from marketplace.core.http import get_site_origin
from marketplace.operations import openapi
from registry.search.query import Query
from registry.search.selectors import attach_servers, search_servers


@require_safe
def serve_document(request: HttpRequest) -> HttpResponse:
    return HttpResponse(JsonRenderer().render(openapi.generate_document()), content_type="application/json")


@require_safe
def show_reference(request: HttpRequest) -> HttpResponse:
    """The examples use a server of this catalog, so that they run unmodified."""
    top_hits = attach_servers(search_servers(Query(limit=1), with_facet_counts=False).hits)
    server_name = top_hits[0][1].name if top_hits else "com.example/weather"
    document = openapi.generate_document()
    groups = openapi.group_operations(document, get_site_origin(request), server_name)
    context = {"groups": groups, "components": openapi.list_components(document)}
    return render(request, "operations/openapi/reference.html", context)
