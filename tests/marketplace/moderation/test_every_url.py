"""Requests every URL pattern. A new route must deny access unless ANONYMOUS_PATHS or PUBLIC_PATHS lists it."""

import re
from copy import deepcopy

import pytest
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver
from django.utils.regex_helper import normalize

from marketplace.profiles.services import profiles
from marketplace.publishing.models import NamespaceVerification
from marketplace.registry_api.services import create_link
from registry.catalog.services import releases
from tests.marketplace.accounts.support import make_auth_headers, make_user
from tests.support.catalog import build_document

SERVER, PRIVATE_TEXT = "user.ada/weather", "what only Ada may read"
ANONYMOUS_PATHS = (
    r"/(healthz|readyz|language|robots.txt|favicon.ico|admin/login/|v0/(health|ping|validate|auth/.*))",
    r"/accounts/(login|logout|inactive|signup|confirm-email|password/reset|2fa/authenticate|3rdparty/\w+|social)/.*",
    r"/(invitations|r|feeds)/.*",  # These URLs contain a secret.
    r"/setup/.*\.whl",  # The CLI wheel, which installers fetch without a token.
)
PUBLIC_PATHS = (
    r"/(|servers/?|tools|hosts|statistics|what-is-mcp|troubleshooting|design|setup(/.*)?|shared/.*|mcp|(api/)?docs)",
    r"/(feed.atom|opensearch.xml|sitemap.*|v0/version)",
    rf"/servers/{SERVER}(/|/(tools|prompts|resources|releases|readme|history|install|badge/.*))?",
    rf"/api/v1/(openapi.json|tools|servers(/{SERVER}(/(similar|findings|history|differences|exchange|config))?)?)",
    rf"/v0/servers(/{SERVER}/versions(/1.0.0)?)?",
)
# These tables contain Ada's data, which no caller in this test may write.
PROTECTED_WRITE = re.compile(
    r'(UPDATE|DELETE FROM|INSERT INTO) "(catalog_(server|release)|publishing_|monitor_credential)'
)
BODY = build_document(SERVER, "2.0.0")


def iter_routes(patterns, prefix=""):
    for pattern in patterns:
        regex = prefix + pattern.pattern.regex.pattern.removeprefix("^")
        yield from iter_routes(pattern.url_patterns, regex) if hasattr(pattern, "url_patterns") else [regex]


def iter_paths(values):
    for regex in iter_routes(get_resolver().url_patterns):
        template, names = normalize(regex)[0]
        arguments = {name: values.get(name, "1") for name in names}
        if "name" in names and not re.search(regex, template % arguments):
            arguments["name"] = "1"
        assert re.search(regex, template % arguments), f"add a value for {regex}"
        yield "/" + template % arguments


def get_methods(path):
    return ("get", "post", "put", "patch", "delete") if path.startswith(("/api/", "/v0/", "/r/")) else ("get", "post")


def is_denied(response):
    is_login_redirect = response.status_code == 302 and "/login/" in response["Location"]
    return is_login_redirect or response.status_code in (401, 403, 404, 405)


@pytest.mark.slow
@pytest.mark.one_database
@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("caller", ["anonymous", "another user", "wrong scope"])
def test_every_url_enforces_permissions(db, settings, caller, private):
    settings.PLAZA_PRIVATE, settings.PLAZA_RATE_LIMITS = private, False
    ada, bob = make_user("ada"), make_user("bob")
    profile = profiles.get_or_create_profile(ada, "work")
    profile.description = PRIVATE_TEXT
    profile.save()
    profiles.enable_server(profile, releases.publish_release(build_document(SERVER)).server)
    create_link(ada, profile)
    proof, token = (
        NamespaceVerification.objects.create(user=ada, namespace="com.example"),
        make_auth_headers(ada, "read"),
    )
    values = {"name": SERVER, "profile": "work", "version": "1.0.0", "method": "none", "app_label": "accounts"}
    values |= {"verification_id": proof.pk, "link_id": ada.registry_links.get().pk, "pk": ada.tokens.get().pk}
    headers = {"anonymous": {}, "another user": make_auth_headers(bob), "wrong scope": token}[caller]
    allowed = re.compile(
        "|".join(ANONYMOUS_PATHS if private and caller == "anonymous" else ANONYMOUS_PATHS + PUBLIC_PATHS)
    )
    client = Client(headers=headers)
    if caller == "another user":
        client.force_login(bob)
    cookies = client.cookies
    failures, all_paths = [], list(iter_paths(values))
    for path, method in ((url, verb) for url in all_paths for verb in get_methods(url)):
        with transaction.atomic():
            client.cookies = deepcopy(cookies)  # A request may have signed out.
            body = {"data": {"status": "deleted"} if method == "patch" else BODY, "content_type": "application/json"}
            connection.queries_log.clear()
            with CaptureQueriesContext(connection) as queries:
                response = getattr(client, method)(path, **({} if method == "get" else body))
            has_written = any(PROTECTED_WRITE.match(query["sql"]) for query in queries)
            is_intact = profile.entries.exists() and ada.registry_links.exists() and not ada.tokens.get().revoked_at
            transaction.set_rollback(True)
        if caller == "another user":
            must_deny = bool(re.search(r"^/admin/(?!log(in|out)/)|/(manage|claim|status|v0/publish)$", path))
        else:
            is_own_read = caller == "wrong scope" and method == "get" and path.startswith("/api/v1/")
            must_deny = not allowed.fullmatch(path) and not is_own_read and path != "/admin/logout/"
        has_leaked = caller != "wrong scope" and PRIVATE_TEXT.encode() in response.getvalue()
        if (
            has_written
            or has_leaked
            or not is_intact
            or response.status_code >= 500
            or (must_deny and not is_denied(response))
        ):
            failures.append(f"{method} {path} {response.status_code}")
    assert not failures, "; ".join(failures)
    assert len(all_paths) > 150
