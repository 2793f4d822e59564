"""Bearer token authentication. DRF imports this module while it loads its views, so it must not import them."""

from django.http import HttpRequest
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from marketplace.accounts.models import Token, User
from marketplace.accounts.services.tokens import verify_token

BEARER_CHALLENGE = 'Bearer realm="plaza"'


def get_bearer_token(request: HttpRequest) -> Token | None:
    """Return the token of `request`, or None if it has none. Raise `InvalidTokenError` for an invalid one."""
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    if "plaza.token" not in request.META:  # On a private site, both the middleware and the view call this.
        request.META["plaza.token"] = verify_token(secret.strip())
    return request.META["plaza.token"]


class TokenAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        token = get_bearer_token(request)
        return (token.user, token) if token else None

    def authenticate_header(self, request: Request) -> str:
        return BEARER_CHALLENGE
