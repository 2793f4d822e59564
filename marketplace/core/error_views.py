"""Error responses: an HTML page, or `{"error": …}` under `API_PATH_PREFIXES`."""

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.translation import gettext as _

from marketplace.core.http import API_PATH_PREFIXES


def handle_bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        message = _("This hostname is not allowed. The site's operator can set PLAZA_PUBLIC_URL to this address.")
    else:
        message = _("The request is malformed or too large.")
    return render_error_page(request, 400, _("Bad request"), message, without_request=True)


def handle_permission_denied(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = str(exception) or _("Your account does not have access to this page.")
    return render_error_page(request, 403, _("Access denied"), message)


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return render_error_page(request, 404, _("Page not found"), _("There is no page at this URL."))


def handle_server_error(request: HttpRequest) -> HttpResponse:
    message = _("An internal error occurred and has been logged. Try again in a moment.")
    return render_error_page(request, 500, _("Something went wrong"), message, without_request=True)


def render_error_page(
    request: HttpRequest, status: int, heading: str, message: str, without_request: bool = False
) -> HttpResponse:
    """Set `without_request` if the cause may be the request's host, its session or the database."""
    if request.path_info.startswith(API_PATH_PREFIXES):
        return JsonResponse({"error": message}, status=status)
    context = {"status": status, "heading": heading, "message": message}
    html = render_to_string("core/error.html", context, None if without_request else request)
    return HttpResponse(html, status=status)
