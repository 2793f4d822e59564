"""Token scopes, and anonymous access to a private site."""

from typing import Any, TypeVar, cast

from django.http import HttpRequest, JsonResponse
from django.utils.translation import gettext_lazy as _
from rest_framework.exceptions import NotAuthenticated, PermissionDenied
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from marketplace.accounts.authentication import BEARER_CHALLENGE
from marketplace.accounts.models import Scope, Token, User

View = TypeVar("View")

TOKEN_REQUIRED_MESSAGE = _("This requires a token, sent as “Authorization: Bearer …”. Create one at /account/tokens.")


def allow_anonymous(view: View) -> View:
    """Exempt a view or view class from sign-in on a private site. DRF sets `login_not_required` on every view."""
    cast(Any, view).allows_anonymous = True
    return view


def get_authenticated_user(request: HttpRequest) -> User:
    """Return `request.user`, typed for a view that requires authentication."""
    return cast(User, request.user)


def build_unauthorized_response(message: str) -> JsonResponse:
    return JsonResponse({"error": message}, status=401, headers={"WWW-Authenticate": BEARER_CHALLENGE})


def require_scope(token: Token | None, *scopes: Scope) -> Token:
    """Return `token` if it has any of `scopes`. Otherwise raise `NotAuthenticated` or `PermissionDenied`."""
    if token is None:
        raise NotAuthenticated(TOKEN_REQUIRED_MESSAGE)
    if not any(scope in token.scopes for scope in scopes):
        raise PermissionDenied(_("This token lacks the “%(scope)s” scope. Create one with it.") % {"scope": scopes[0]})
    return token


class HasTokenScope(BasePermission):
    """Require any of the view's `read_scopes` for a safe method, and any of its `write_scopes` for other methods."""

    def has_permission(self, request: Request, view: Any) -> bool:
        scopes = view.read_scopes if request.method in SAFE_METHODS else view.write_scopes
        if request.auth and not scopes:
            view.http_method_not_allowed(request)
        return bool(require_scope(cast(Token | None, request.auth), *scopes))
