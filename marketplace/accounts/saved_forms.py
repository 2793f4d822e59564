"""Stores a form that was posted after its session expired, until the user signs in and returns to its page.

The fields are encrypted with a key that is stored only in the browser's cookie. Password fields are never stored.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from urllib.parse import unquote, urlsplit

from cryptography.fernet import Fernet, InvalidToken
from django import forms
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest, HttpResponse
from django.utils.http import url_has_allowed_host_and_scheme

from marketplace.accounts.rate_limits import RateLimit, consume_rate_limit, get_client_address
from marketplace.accounts.services.tokens import hash_secret
from marketplace.core.http import HtmxHttpRequest

LIFETIME = timedelta(hours=1)
SAVED_FORM_LIMIT = RateLimit("saved form", 60, timedelta(hours=1))
RESTORED_COOKIE_KEY = "plaza.restored_form_cookie"


@dataclass(frozen=True)
class SavedForm:
    action: str
    fields: list[tuple[str, str]]
    has_omitted_fields: bool

    @property
    def has_values(self) -> bool:
        return any(name != "next" for name, _value in self.fields)


def get_source_page(request: HtmxHttpRequest) -> str | None:
    """Return the path and query of the page of this site that sent `request`, or None if there is none."""
    url = request.htmx.current_url or request.headers.get("Referer", "")
    if not url_has_allowed_host_and_scheme(url, {request.get_host(), urlsplit(settings.SITE_URL).netloc}):
        return None
    page = urlsplit(url)._replace(scheme="", netloc="").geturl()
    return page if page.startswith("/") and url_has_allowed_host_and_scheme(page, None) else None


def read_posted_form(request: HttpRequest) -> SavedForm:
    """Return the fields of `request`, without passwords, secrets and files."""
    posted = [(name, value) for name, values in request.POST.lists() for value in values]
    posted = [(name, value) for name, value in posted if name != "csrfmiddlewaretoken"]
    secret_names = {"code", *_get_password_field_names(forms.BaseForm)}  # allauth's `code` is the second factor.
    fields = [(name, value) for name, value in posted if name not in secret_names and "password" not in name]
    has_omitted_fields = len(fields) < len(posted) or bool(request.FILES)
    return SavedForm(request.get_full_path(), fields, has_omitted_fields)


def save_form(request: HttpRequest, response: HttpResponse, page: str) -> None:
    """Store the fields of `request` for `page`, and set the key as a cookie on `response`. May raise `RateLimited`."""
    consume_rate_limit(SAVED_FORM_LIMIT, get_client_address(request))
    key, store = Fernet.generate_key(), SessionStore()
    plaintext = json.dumps(asdict(read_posted_form(request)), ensure_ascii=False)
    store["form"] = Fernet(key).encrypt(plaintext.encode()).decode()
    store.set_expiry(LIFETIME)
    store.create()
    response.set_cookie(
        _get_cookie_name(unquote(urlsplit(page).path)),
        f"{store.session_key}:{key.decode()}",
        max_age=LIFETIME,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )


def has_saved_form(request: HttpRequest) -> bool:
    has_cookie = _get_cookie_name(request.path) in request.COOKIES
    return request.method == "GET" and has_cookie and request.user.is_authenticated


def pop_saved_form(request: HttpRequest) -> SavedForm | None:
    """Return and delete the form that was saved for the requested page. Runs no query if there is none."""
    if not has_saved_form(request):
        return None
    cookie_name = request.META[RESTORED_COOKIE_KEY] = _get_cookie_name(request.path)
    session_key, _, key = request.COOKIES[cookie_name].partition(":")
    store = SessionStore(session_key)
    with suppress(InvalidToken, ValueError):
        form = SavedForm(**json.loads(Fernet(key).decrypt(store.get("form", ""))))
        store.delete()
        return form
    return None


def _get_cookie_name(path: str) -> str:
    """One cookie for each page, so that two tabs keep their own forms."""
    return f"plaza_form_{hash_secret(path)[:16]}"


def _get_password_field_names(form_class: type[forms.BaseForm]) -> Iterator[str]:
    """The view has not run, so its form is unknown: this covers every subclass of `form_class`."""
    for subclass in form_class.__subclasses__():
        fields = getattr(subclass, "base_fields", {})
        yield from (name for name, field in fields.items() if isinstance(field.widget, forms.PasswordInput))
        yield from _get_password_field_names(subclass)
