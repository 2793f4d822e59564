import re

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from marketplace.core import error_views
from registry.search.query import Query
from registry.search.selectors import attach_servers, search_servers

SERVER_PATH = re.compile(r"/servers/(?:[^/]+/)?([^/]{1,200})")


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Render the 404 page, with similarly named servers if the path is under /servers/."""
    # AccessMiddleware has not checked a request that matches no view.
    can_browse = not settings.PLAZA_PRIVATE or request.user.is_authenticated
    if not (can_browse and (match := SERVER_PATH.match(request.path))):
        return error_views.handle_not_found(request, exception)
    hits = search_servers(Query(text=match[1], limit=4), with_facet_counts=False).hits
    context = {
        "status": 404,
        "heading": _("Server not found"),
        "message": _("It may have been renamed or removed, or the URL may contain a typo."),
        "servers": [server for _hit, server in attach_servers(hits)],
    }
    return render(request, "servers/not_found.html", context, status=404)
