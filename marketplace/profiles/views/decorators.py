from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods

from marketplace.accounts.permissions import get_authenticated_user
from marketplace.profiles.exceptions import NotFoundError, ProfileError
from marketplace.profiles.services.profiles import get_profile

View = Callable[..., HttpResponse]


def require_own_profile(*methods: str) -> Callable[[View], View]:
    """Resolve the `profile` URL argument to the user's `Profile`, and show a `ProfileError` as a message."""

    def decorate(view: View) -> View:
        @wraps(view)
        def load_profile(request: HttpRequest, profile: str, **kwargs: Any) -> HttpResponse:
            try:
                own_profile = get_profile(get_authenticated_user(request), profile)
                return view(request, own_profile, **kwargs)
            except NotFoundError as error:
                raise Http404(str(error)) from None
            except ProfileError as error:
                messages.error(request, str(error))
                return redirect_back(request, own_profile.get_absolute_url())

        allowed = [*methods, "HEAD"] if "GET" in methods else list(methods)
        return login_required(require_http_methods(allowed)(load_profile))

    return decorate


def redirect_back(request: HttpRequest, fallback_url: str) -> HttpResponse:
    """Redirect to the posted `next` path if it is local, and otherwise to `fallback_url`."""
    page = request.POST.get("next", "")
    is_local = page.startswith("/") and page.isprintable() and url_has_allowed_host_and_scheme(page, None)
    return redirect(page if is_local else fallback_url)
