"""Clients at each step of sign-in, reauthentication and password reset, whose pages only they can open."""

import re

from allauth.account.forms import default_token_generator
from allauth.account.models import EmailAddress, EmailConfirmationHMAC
from allauth.account.utils import user_pk_to_url_str
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from django.core import mail
from django.test import Client

from tests.marketplace.accounts.support import PASSWORD, make_user, make_user_client

CODE_PATTERN = r"^[A-Z0-9-]{6,}$"


def create_user_with_email(username, verified=True, **fields):
    user = make_user(username, **fields)
    EmailAddress.objects.create(user=user, email=user.email, primary=True, verified=verified)
    return user


def make_reauthenticated_client(user):
    client = make_user_client(user)
    client.post("/accounts/reauthenticate/", {"password": PASSWORD})
    return client


def request_email_code(user):
    client = make_user_client(user)
    client.post("/accounts/reauthenticate/code/", {"email": user.email, "recipient": user.email})
    return client


def create_account_clients():
    """Return a client for each step, and the URL keyword arguments of the links in their emails."""
    mfa_user, unverified_user = (
        create_user_with_email("mfa", password=PASSWORD),
        create_user_with_email("unverified", verified=False),
    )
    TOTP.activate(mfa_user, generate_totp_secret())
    RecoveryCodes.activate(mfa_user)

    mfa_pending_client = Client()
    mfa_pending_client.post("/accounts/login/", {"login": mfa_user.username, "password": PASSWORD})
    passwordless_user = create_user_with_email("passwordless")
    confirmed_client = request_email_code(passwordless_user)
    confirmed_client.post(
        "/accounts/reauthenticate/code/confirm/", {"code": re.search(CODE_PATTERN, mail.outbox[-1].body, re.M)[0]}
    )
    reset_client, reset_path = Client(), f"/accounts/password/reset/key/{user_pk_to_url_str(unverified_user)}"
    reset_client.get(f"{reset_path}-{default_token_generator.make_token(unverified_user)}/")

    clients = {
        "MFA enabled": make_reauthenticated_client(mfa_user),
        "MFA pending": mfa_pending_client,
        "email code pending": request_email_code(mfa_user),
        "password reset": reset_client,
        "passwordless": make_user_client(passwordless_user),
        "passwordless, email code confirmed": confirmed_client,
    }
    return clients, {
        "/accounts/confirm-email/": {"key": EmailConfirmationHMAC(unverified_user.emailaddress_set.get()).key},
        "/accounts/password/reset/key/": {"uidb36": user_pk_to_url_str(unverified_user), "key": "set-password"},
    }
