"""Access control for a private site, expired sessions, and cache headers for personalized responses."""

from collections.abc import Callable
from typing import Any

from allauth.socialaccount.helpers import render_authentication_error
from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.utils.cache import patch_vary_headers
from django.utils.translation import gettext as _
from django.views.csrf import csrf_failure

from marketplace.accounts import saved_forms
from marketplace.accounts.authentication import get_bearer_token
from marketplace.accounts.permissions import TOKEN_REQUIRED_MESSAGE, build_unauthorized_response
from marketplace.accounts.services.tokens import InvalidTokenError
from marketplace.core.exceptions import RateLimited
from marketplace.core.http import API_PATH_PREFIXES, HtmxHttpRequest

ADMIN_LOGIN_URL = "/admin/login/"
PROVIDER_PACKAGE = "allauth.socialaccount.providers."
# What allauth raises when a provider is unreachable or returns malformed JSON.
PROVIDER_ERRORS = (OSError, LookupError, TypeError, ValueError, AttributeError)


class AccessMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HtmxHttpRequest) -> HttpResponse:
        response = self.get_response(request)
        if _is_login_redirect(response):
            response = _handle_expired_session(request, response)
        elif response.status_code == 405 and request.method == "GET" and _is_page_request(request):
            response = _render_form_target(request, response)
        if cookie_name := request.META.get(saved_forms.RESTORED_COOKIE_KEY):
            response.delete_cookie(cookie_name, samesite="Lax")
        if settings.PLAZA_PRIVATE or _is_personalized(request):
            patch_vary_headers(response, ["Authorization"])
            if "no-store" not in response.get("Cache-Control", ""):
                response["Cache-Control"] = "private, no-cache"
        return response

    def process_view(self, request: HttpRequest, view: Callable, args: Any, kwargs: Any) -> HttpResponse | None:
        if not settings.PLAZA_PRIVATE or _is_anonymous_view(view):
            return None
        try:
            if get_bearer_token(request) or request.user.is_authenticated:
                return None
        except InvalidTokenError as error:
            return build_unauthorized_response(str(error))
        if _is_api_request(request):
            return build_unauthorized_response(str(TOKEN_REQUIRED_MESSAGE))
        return redirect_to_login(request.get_full_path())

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if isinstance(exception, RateLimited):
            return _render_rate_limited(request, exception)
        match = request.resolver_match
        if match and match.func.__module__.startswith(PROVIDER_PACKAGE) and isinstance(exception, PROVIDER_ERRORS):
            return render_authentication_error(request, None, exception=exception)
        return None


def handle_csrf_failure(request: HtmxHttpRequest, reason: str = "") -> HttpResponse:
    """Save a form posted from this site, since signing in again in any tab rotates the CSRF token."""
    is_same_origin = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    if _is_anonymous_route(request) or not is_same_origin or not saved_forms.get_source_page(request):
        return csrf_failure(request, reason)
    return _save_form_and_redirect(request)


def _handle_expired_session(request: HtmxHttpRequest, login_redirect: HttpResponse) -> HttpResponse:
    if request.htmx and (request.method != "POST" or not saved_forms.get_source_page(request)):
        # htmx would follow the redirect and swap the sign-in page into the target element.
        return HttpResponse(headers={"HX-Refresh": "true", "Cache-Control": "no-store"}, status=401)
    # A view that anonymous users may call, such as a password reset, redirects there when it has succeeded.
    if request.method != "POST" or _is_anonymous_route(request) or request.user.is_authenticated:
        return login_redirect
    return _save_form_and_redirect(request)


def _save_form_and_redirect(request: HtmxHttpRequest) -> HttpResponse:
    """Redirect to the form's page, through the sign-in page if the user is anonymous."""
    if not request.htmx and request.headers.get("Sec-Fetch-Mode", "navigate") != "navigate":
        return JsonResponse({"error": _("You are signed out. Sign in in another tab, and then try again.")}, status=401)
    page = saved_forms.get_source_page(request) or request.get_full_path()
    response: HttpResponse = HttpResponseRedirect(page) if request.user.is_authenticated else redirect_to_login(page)
    if request.htmx:
        response = HttpResponse(headers={"HX-Redirect": response["Location"]}, status=401)
    try:
        saved_forms.save_form(request, response, page)
    except RateLimited as error:
        return _render_rate_limited(request, error)
    return response


def _is_page_request(request: HttpRequest) -> bool:
    accepts_html = "text/html" in request.headers.get("Accept", "")
    return not request.path_info.startswith(API_PATH_PREFIXES) and (accepts_html or saved_forms.has_saved_form(request))


def _render_form_target(request: HttpRequest, not_allowed: HttpResponse) -> HttpResponse:
    """Replace the empty 405 of a POST-only view."""
    response = render(request, "accounts/form_target.html", status=200 if saved_forms.has_saved_form(request) else 405)
    response["Allow"] = not_allowed.get("Allow", "POST")
    return response


def _render_rate_limited(request: HttpRequest, error: RateLimited) -> HttpResponse:
    response: HttpResponse
    if _is_api_request(request):
        response = JsonResponse({"error": str(error)}, status=429)
    else:
        form = saved_forms.read_posted_form(request) if request.method == "POST" else None
        response = render(request, "429.html", {"reason": str(error), "saved_form": form}, status=429)
    response["Retry-After"] = str(error.wait)
    return response


def _is_anonymous_route(request: HttpRequest) -> bool:
    match = request.resolver_match
    return match is None or _is_anonymous_view(match.func) or match.view_name in ("admin:login", "admin:logout")


def _is_anonymous_view(view: Callable) -> bool:
    if view.__module__.startswith("allauth."):  # allauth marks its sign-in views with `login_not_required`.
        return not getattr(view, "login_required", True)
    return hasattr(view, "allows_anonymous") or hasattr(getattr(view, "view_class", None), "allows_anonymous")


def _is_api_request(request: HttpRequest) -> bool:
    return request.path_info.startswith(API_PATH_PREFIXES) and "text/html" not in request.headers.get("Accept", "")


def _is_personalized(request: HttpRequest) -> bool:
    # Reading a session that the view did not access would cost a query and add `Vary: Cookie`.
    return "HTTP_AUTHORIZATION" in request.META or (request.session.accessed and SESSION_KEY in request.session)


def _is_login_redirect(response: HttpResponse) -> bool:
    return response.status_code == 302 and response["Location"].startswith((settings.LOGIN_URL, ADMIN_LOGIN_URL))
