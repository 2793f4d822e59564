"""Audits the page at every URL pattern, so that new pages are covered automatically."""

import re

import httpx
import pytest
from django.conf.global_settings import SESSION_COOKIE_NAME as COOKIE
from django.contrib.auth.models import AnonymousUser
from django.contrib.sessions.backends.db import SessionStore
from django.core.exceptions import PermissionDenied
from django.shortcuts import render
from django.test import Client
from django.urls import get_resolver
from django.utils.regex_helper import normalize

from marketplace.core import error_views
from marketplace.servers import statistics
from tests.marketplace.accounts.test_providers import overrides, provider  # noqa: F401
from tests.marketplace.moderation.test_every_url import iter_routes
from tests.marketplace.servers.audit import audit_url
from tests.marketplace.servers.seed_data import DOWN_SERVER_NAME, LONG_NAME, seed_site
from tests.marketplace.servers.visitors import create_account_clients, make_reauthenticated_client

pytestmark = [pytest.mark.one_database, pytest.mark.slow]

NON_HTML_PATTERN = r"/(api/v1|v0|r|feeds|mcp|metrics)\b.*|/sitemap-1.xml|/admin/autocomplete/"
# A redirect or a 404 may hide a page that no test client can reach, so each exception is listed.
NON_PAGE_PATTERNS = (
    r"/(servers/(.+/)?|favicon.ico|language|servers/.+/install|accounts/social/.+|admin/(login/|r/.+|1|\w+/\w+/\d+/))",
    r"/accounts/login/code/confirm/",  # Sign-in by email code is disabled.
    r"/accounts/3rdparty/signup/",  # It needs a provider, and has a test of its own below.
)
EXTRA_PATHS = [
    "/?q=weather&status=up,down",
    "/?q=zzz",
    "/?status=fine",
    "/tools?q=" + "t" * 150,
    f"/servers/{DOWN_SERVER_NAME}",
    f"/servers/{LONG_NAME}?host=vscode",
    f"/servers/{LONG_NAME}/history?of=releases",
    "/servers/com.example/gon",
]
# These elements are the same on every page, so axe checks them only at `LAYOUT_AUDIT_PATHS`.
LAYOUT_SELECTORS = (".site-header", ".site-footer", "#header")
LAYOUT_AUDIT_PATHS = ("/", "/hosts", "/admin/state/")
SECTIONS = {"admin": r"/admin/", "accounts": r"/accounts?/", "site": r"(?!/admin/|/accounts?/)"}


def iter_paths(values):
    for regex in iter_routes(get_resolver().url_patterns):
        template, names = normalize(regex)[0]
        url_kwargs = dict.fromkeys(names, "1")
        for prefix in filter(f"/{template}".startswith, values):
            url_kwargs |= values[prefix]
        if not re.fullmatch(NON_HTML_PATTERN, path := "/" + template % url_kwargs):
            yield path


def extract_markup(response):
    """Return the page without its text. Pages with equal markup give equal axe results."""
    main = re.search(r"<main.*</main>", response.text, re.S)[0]
    return re.sub(r'(?<=>)[^<]*[^<\s][^<]*|\b(href|action|value|title|datetime)="[^"]*"', "…", main)


def copy_session(user_client):
    """Each request gets its own session, because some pages sign the user out."""
    session = SessionStore()
    session.update(dict(user_client.session.items()))
    session.create()
    return session.session_key


def is_page(response):
    is_html = response.get("Content-Type", "").startswith("text/html") and b"<main" in response.getvalue()
    return is_html and response.status_code not in (403, 404, 500)


@pytest.fixture
def fetch_section(transactional_db, settings):
    """Fetches one section with each client. Request it before `page`, whose event loop would block the probes."""
    settings.PLAZA_SENDS_MAIL, settings.ACCOUNT_REAUTHENTICATION_METHODS = True, ["password", "mfa", "code"]
    settings.ACCOUNT_REAUTHENTICATION_TIMEOUT = 3600
    admin_user, values = seed_site()
    account_clients, account_values = create_account_clients()
    common_clients = {"anonymous": Client(), "admin": make_reauthenticated_client(admin_user)}

    def iter_responses(path):
        for role, user_client in (
            common_clients | account_clients if path.startswith("/accounts/") else common_clients
        ).items():
            yield role, user_client, Client().get(path, headers={"Cookie": f"{COOKIE}={copy_session(user_client)}"})

    paths = [*dict.fromkeys(iter_paths(values | account_values)), *EXTRA_PATHS]
    return lambda part: {path: list(iter_responses(path)) for path in paths if re.match(part, path)}


def iter_unreached_paths(responses_by_path):
    """Yield an error for each path that returned a page to no client and is not known to have none."""
    for path, responses_by_client in responses_by_path.items():
        responses = [response for _, _, response in responses_by_client]
        statuses = {response.status_code for response in responses}
        # The response is not HTML, the view accepts only POST, or even the admin has no access.
        is_not_page = statuses & {200, 405} or (path.startswith("/admin/") and 403 in statuses)
        is_exempt = path in EXTRA_PATHS or re.fullmatch("|".join(NON_PAGE_PATTERNS), path)
        if not (any(map(is_page, responses)) or is_not_page or is_exempt):
            yield f"{path}: no client got a page {sorted(statuses)}; extend seed_data.py or visitors.py"


@pytest.mark.needs("chromium")
@pytest.mark.parametrize("part", SECTIONS)
def test_every_page_is_reachable_and_passes_audit(fetch_section, live_server, page, part):
    responses_by_path = fetch_section(SECTIONS[part])
    errors, loaded, audited_markup = list(iter_unreached_paths(responses_by_path)), set(), set()
    print(*errors, sep="\n")
    for path, responses_by_client in responses_by_path.items():
        for role, user_client, response in responses_by_client:
            if not (is_page(response) or path in EXTRA_PATHS):
                continue
            markup_key = extract_markup(response), role if path in LAYOUT_AUDIT_PATHS else ""
            if (path, markup_key) in loaded:
                continue
            page.context.add_cookies([{"name": COOKIE, "value": copy_session(user_client), "url": live_server.url}])
            exclude = () if path in LAYOUT_AUDIT_PATHS else LAYOUT_SELECTORS
            page_errors = audit_url(
                page, live_server.url + path, response.status_code, exclude, run_axe=markup_key not in audited_markup
            )
            loaded.add((path, markup_key))
            audited_markup.add(markup_key)
            print(f"{path} ({role})", *page_errors, sep="\n  ")
            errors += [f"{role}, {error}" for error in page_errors]
    assert not errors, "\n".join(errors)
    assert len(audited_markup) > 15


@pytest.mark.needs("chromium")
def test_error_pages_pass_audit(live_server, page, monkeypatch, rf):
    monkeypatch.setattr(statistics, "get_statistics", lambda: 1 / 0)
    request = rf.get("/")
    request.user = AnonymousUser()
    responses_by_client = {
        "host": Client().get("/", headers={"Host": "elsewhere.example"}),
        "expired": Client(enforce_csrf_checks=True).post("/accounts/login/"),
        "forbidden": error_views.handle_permission_denied(request, PermissionDenied()),
        "nowhere": Client().get("/nowhere"),
        "limited": render(request, "429.html", status=429),
        "crash": Client(raise_request_exception=False).get("/statistics"),
    }
    assert [response.status_code for response in responses_by_client.values()] == [400, 403, 403, 404, 429, 500]

    def replay_response(route):
        response = responses_by_client[route.request.url.rpartition("/")[2]]
        route.fulfill(status=response.status_code, headers=dict(response.headers), body=response.content)

    page.route("**/replayed/*", replay_response)
    for name, response in responses_by_client.items():
        assert audit_url(page, f"{live_server.url}/replayed/{name}", response.status_code, LAYOUT_SELECTORS) == []


@pytest.mark.needs("chromium")
def test_oidc_provider_pages_pass_audit(site, provider, page):  # noqa: F811
    site.start("--no-worker", PLAZA_OIDC_URL=provider, PLAZA_OIDC_CLIENT_ID="a", PLAZA_OIDC_CLIENT_SECRET="b")
    start = f"{site.url}/accounts/oidc/oidc/login/"
    errors = audit_url(page, f"{site.url}/accounts/login/", exclude=LAYOUT_SELECTORS) + audit_url(
        page, start, exclude=LAYOUT_SELECTORS
    )
    form = {"csrfmiddlewaretoken": page.input_value("[name=csrfmiddlewaretoken]")}
    state = httpx.URL(page.request.post(start, form=form, max_redirects=0).headers["location"]).params["state"]
    errors += audit_url(page, f"{start}callback/?code=once&state={state}", exclude=LAYOUT_SELECTORS)
    assert page.url == f"{site.url}/accounts/3rdparty/signup/"
    assert errors == []
