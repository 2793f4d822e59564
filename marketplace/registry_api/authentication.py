"""Writes need an account's API token, or a short-lived registry token from `mcp-publisher login`. Never a cookie."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth.models import AnonymousUser
from django.core import signing
from django.utils import timezone
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from marketplace.accounts.authentication import TokenAuthentication
from marketplace.accounts.models import Scope
from marketplace.accounts.permissions import require_scope
from marketplace.publishing.permissions import Grant, Publisher

TOKEN_PREFIX = "plazapass_"
TOKEN_LIFETIME = timedelta(minutes=5)
SIGNING_SALT = "registry pass"


def issue_registry_token(grants: Sequence[Grant]) -> tuple[str, datetime]:
    payload = signing.dumps([(grant.namespace, grant.method) for grant in grants], salt=SIGNING_SALT, compress=True)
    return TOKEN_PREFIX + payload, timezone.now() + TOKEN_LIFETIME


class RegistryTokenAuthentication(TokenAuthentication):
    """Sets `request.auth` to a `Publisher` for a registry token. A private site's middleware rejects those tokens."""

    def authenticate(self, request: Request) -> Any:
        secret = request.headers.get("Authorization", "").partition(" ")[2].strip()
        if not secret.startswith(TOKEN_PREFIX):
            return super().authenticate(request)
        try:
            grants = signing.loads(secret.removeprefix(TOKEN_PREFIX), salt=SIGNING_SALT, max_age=TOKEN_LIFETIME)
        except signing.BadSignature:
            raise AuthenticationFailed("Invalid or expired registry token. Log in again.") from None
        return AnonymousUser(), Publisher(tuple(Grant(*grant) for grant in grants))


class CanPublishOrReadOnly(BasePermission):
    def has_permission(self, request: Any, view: Any) -> bool:
        is_write = request.method not in SAFE_METHODS and request.method in view.allowed_methods
        if is_write and not isinstance(request.auth, Publisher):
            require_scope(request.auth, Scope.PUBLISH)
        return True


def get_publisher(request: Any) -> Publisher:
    return request.auth if isinstance(request.auth, Publisher) else Publisher.from_user(request.user)
