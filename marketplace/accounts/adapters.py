"""django-allauth adapters: invitations, username and email rules, and mail error handling."""

import logging
from typing import TYPE_CHECKING, Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.core import context
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialLogin
from django.conf import settings
from django.contrib import messages
from django.contrib.sites.shortcuts import get_current_site
from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.http import HttpRequest
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from marketplace.accounts import validators
from marketplace.accounts.mail import try_mail_operation
from marketplace.accounts.models import Invitation, User, validate_username_available
from marketplace.accounts.rate_limits import get_client_address
from marketplace.accounts.services import emails, invitations
from registry.catalog import change_log

if TYPE_CHECKING:
    import requests

logger = logging.getLogger(__name__)

INVITATION_SESSION_KEY = "invitation"
MAIL_NOT_SENT_KEY = "plaza.mail_not_sent"
MAIL_SENT_MESSAGE = "account/messages/email_confirmation_sent.txt"


def get_session_invitation(request: HttpRequest | None) -> Invitation | None:
    """Return the invitation whose link was opened in this session, if it is still valid."""
    digest = request.session.get(INVITATION_SESSION_KEY) if request else None
    return invitations.find_invitation(digest) if digest else None


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return not settings.PLAZA_PRIVATE or get_session_invitation(request) is not None

    def clean_username(self, username: str, shallow: bool = False) -> str:
        validators.validate_username(username)
        username = username.lower()
        if validators.is_reserved_username(username):
            invitation = get_session_invitation(context.request)
            if not (invitation and invitation.grants_admin):
                raise ValidationError(_("This username is reserved for the site’s administrators."))
        validate_username_available(username)
        return username

    def save_user(self, request: HttpRequest, user: User, form: Any, commit: bool = True) -> User:
        user = super().save_user(request, user, form, commit=False)
        if commit:
            _create_user(request, user)
        return user

    def is_reauthentication_required(self, *, app: str, **kwargs: Any) -> bool:
        # A user who signs in only through a provider cannot reauthenticate, and would be locked out.
        can_reauthenticate = bool(self.get_reauthentication_methods(self.request.user))
        return can_reauthenticate and super().is_reauthentication_required(app=app, **kwargs)

    def get_client_ip(self, request: HttpRequest) -> str:
        return get_client_address(request)

    def validate_unique_email(self, email: str) -> str:
        emails.validate_address_available(email, context.request.user.pk)
        return email

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        request = self.request
        if settings.PLAZA_SENDS_MAIL:
            defaults = {"request": request, "email": email, "current_site": get_current_site(request)}
            if try_mail_operation(request, self.render_mail(template_prefix, email, defaults | context).send):
                return
        request.META[MAIL_NOT_SENT_KEY] = True
        if template_prefix == "account/email/login_code":  # The next page would ask for the code.
            raise ImmediateHttpResponse(render(request, "accounts/mail_error.html"))

    def add_message(
        self, request: HttpRequest, level: int, message_template: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        if message_template != MAIL_SENT_MESSAGE or not request.META.get(MAIL_NOT_SENT_KEY):
            super().add_message(request, level, message_template, *args, **kwargs)
        elif settings.PLAZA_SENDS_MAIL:
            messages.error(request, _("The email could not be sent. Try again later, or contact an administrator."))


class SocialAccountAdapter(DefaultSocialAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest, sociallogin: SocialLogin) -> bool:
        is_trusted_provider = settings.PLAZA_OIDC_SIGNUP and sociallogin.account.provider == "oidc"
        return is_trusted_provider or super().is_open_for_signup(request, sociallogin)

    def get_requests_session(self) -> "requests.Session":
        from marketplace.accounts.provider_session import create_provider_session  # Defers the import of aiohttp.

        return create_provider_session()

    def on_authentication_error(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        if exception := kwargs.get("exception"):
            logger.warning("Sign-in through a provider failed: %r", exception)


def _create_user(request: HttpRequest, user: User) -> None:
    """Save `user` and redeem the session's invitation in one transaction."""
    invitation = get_session_invitation(request)
    try:
        with change_log.acquire_write_lock():
            emails.validate_address_available(user.email)
            user.save()
            if invitation:
                invitations.redeem_invitation(invitation.digest, user)
            elif settings.PLAZA_PRIVATE and INVITATION_SESSION_KEY in request.session:
                raise invitations.InvalidInvitationError
    except (IntegrityError, ValidationError, invitations.InvalidInvitationError):
        messages.error(request, _("This username, email address or invitation was just used by someone else."))
        raise ImmediateHttpResponse(redirect("account_signup")) from None
    request.session.pop(INVITATION_SESSION_KEY, None)
