"""API tokens. Only the digest of a secret is stored, so a copy of the database grants no access."""

import hashlib
from base64 import b32encode
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from django.db import OperationalError
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import get_random_string, salted_hmac
from django.utils.translation import gettext as _
from rest_framework.exceptions import AuthenticationFailed

from marketplace.accounts.models import Scope, Token, User

TOKEN_PREFIX = "plaza_"
SECRET_LENGTH = 40
# Without it, every read by a polling client would be a write.
LAST_USED_PRECISION = timedelta(minutes=10)


class InvalidTokenError(AuthenticationFailed):
    """The token is unknown, revoked or expired, or its user is disabled."""


def generate_secret() -> str:
    return get_random_string(SECRET_LENGTH)


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_token(
    user: User, name: str, scopes: Iterable[str], lifetime: timedelta | None = None, random_part: str = ""
) -> tuple[Token, str]:
    """Return a new token and its secret, which is not stored. A repeated `random_part` returns the existing token."""
    secret = TOKEN_PREFIX + (random_part or generate_secret())
    defaults = {
        "name": name,
        "suffix": secret[-4:],
        "scopes": sorted({Scope(scope).value for scope in scopes}),
        "expires_at": None if lifetime is None else timezone.now() + lifetime,
    }
    return Token.objects.get_or_create(user=user, digest=hash_secret(secret), defaults=defaults)[0], secret


def revoke_token(token: Token) -> None:
    Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now())


def select_active_tokens(user: User) -> QuerySet[Token]:
    return user.tokens.filter(revoked_at=None).exclude(expires_at__lte=timezone.now())


def revoke_all_tokens(user: User) -> None:
    select_active_tokens(user).update(revoked_at=timezone.now())


def verify_token(secret: str) -> Token:
    try:
        token = Token.objects.select_related("user").get(digest=hash_secret(secret))
    except Token.DoesNotExist:
        raise InvalidTokenError(
            _("This token is not valid on this site. Check that it was copied completely.")
        ) from None
    if token.revoked_at:
        raise InvalidTokenError(_("This token was revoked. Create a new one on the site."))
    if token.is_expired:
        raise InvalidTokenError(_("This token has expired. Create a new one on the site."))
    if not token.user.is_active:
        raise InvalidTokenError(_("The account that owns this token is disabled."))
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > LAST_USED_PRECISION:
        with suppress(OperationalError):  # A full disk must not block reads.
            Token.objects.filter(pk=token.pk).update(last_used_at=now)
    return token


def derive_form_secret(request: HttpRequest) -> str:
    """Return a new secret, or the same one if a reload or a double click repeats the submission.

    The CSRF token is masked with new random characters in each rendering of a form, and is stored nowhere.
    """
    if not request.POST.get("csrfmiddlewaretoken"):
        return generate_secret()
    submission = f"{request.session.session_key} {request.path} {request.POST.urlencode()}"
    return b32encode(salted_hmac("form secret", submission, algorithm="sha256").digest()).decode()[:SECRET_LENGTH]
