"""Factories for users, tokens and signed-in clients."""

from django.conf import settings
from django.test import Client

from marketplace.accounts.models import Scope, User
from marketplace.accounts.services import tokens

PASSWORD = "plain words, long enough"


def make_user(username="ada", **fields):
    """The user has no usable password unless `password` is passed."""
    return User.objects.create_user(username, **{"email": f"{username}@people.example", **fields})


def make_token(user, *scopes):
    """Return the secret of a new token. `scopes` defaults to all scopes."""
    return tokens.create_token(user, "test", scopes or Scope.values)[1]


def make_auth_headers(user, *scopes):
    return {"Authorization": f"Bearer {make_token(user, *scopes)}"}


def make_user_client(user):
    client = Client()
    client.force_login(user)
    return client


def sign_in(page, base_url, user):
    """Set the session cookie of `user` in the browser. The site must share this test's database."""
    name = settings.SESSION_COOKIE_NAME
    page.context.add_cookies([{"name": name, "value": make_user_client(user).cookies[name].value, "url": base_url}])


def sign_up(page, base_url, username="ada"):
    page.goto(f"{base_url}/accounts/signup/")
    page.fill("[name=username]", username)
    page.fill("[name=email]", f"{username}@people.example")
    page.fill("[name=password1]", PASSWORD)
    page.press("[name=password1]", "Enter")
    page.wait_for_url(lambda url: "/signup/" not in url)


def create_token(page, base_url, name="laptop"):
    """Create a token with the form's default scopes, read and sync, and return its secret."""
    page.goto(f"{base_url}/account/tokens")
    page.fill("main [name=name]", name)
    page.press("main [name=name]", "Enter")
    return page.inner_text("#new-token").strip()
