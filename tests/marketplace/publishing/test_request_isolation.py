import json

import pytest
from django.db import connection

from marketplace.core import concurrency
from marketplace.publishing.validation import secrets
from registry.catalog import readmes
from registry.catalog.models import Server
from tests.marketplace.publishing.support import call_api, open_draft, read_form, submit_release
from tests.support.catalog import build_document

NAME = "user.ada/rain"


@pytest.mark.parametrize(
    ("path", "values"),
    [
        ("/check", {"url": "http://127.0.0.1:9/mcp"}),
        ("/publish", {"source": "http://127.0.0.1:9/mcp"}),
        ("/publish", {"source": json.dumps(build_document(NAME))}),
        ("/publish", {"source": "npm:rain"}),
        ("/publish", {"source": "rain"}),
        ("/namespaces?domain=acme.example", {"method": "dns"}),
        ("/namespaces?domain=acme.example", {"method": "http"}),
        ("/namespaces", {"method": "github", "token": "any"}),
    ],
)
def test_every_upstream_wait_counts_against_the_users_limit(ada, monkeypatch, path, values):
    monkeypatch.setattr(concurrency, "MAX_WAITS_PER_CLIENT", 0)
    assert "Too many requests are waiting" in ada.post(path, values).text


@pytest.mark.parametrize("method", ["dns", "http", "github-at", "github-oidc"])
def test_every_registry_login_counts_against_the_clients_limit(db, stub_responses, monkeypatch, method):
    monkeypatch.setattr(concurrency, "MAX_WAITS_PER_CLIENT", 0)
    body = dict.fromkeys(("domain", "timestamp", "signed_timestamp", "github_token", "oidc_token"), "any")
    assert call_api("post", f"/v0/auth/{method}", body).status_code == 429


@pytest.mark.django_db(transaction=True)
def test_user_text_is_rendered_and_scanned_outside_the_write_lock(ada, monkeypatch):
    calls = set()

    def record_calls(module, name):
        function = getattr(module, name)

        def record_call(text):
            calls.add((name, connection.in_atomic_block))
            return function(text)

        monkeypatch.setattr(module, name, record_call)

    record_calls(readmes, "_render_markdown")
    record_calls(secrets, "find_secrets_in_text")
    submit_release(ada, open_draft(ada, json.dumps(build_document(NAME))), readme="# First")
    manage = f"/servers/{NAME}/manage"
    ada.post(manage, read_form(ada.get(manage), "readme") | {"readme": "# Second", "tags": "rain"})
    ada.post(manage, {"action": "status", "status": "deprecated", "message": "Use snow."})
    assert Server.objects.values_list("readme", "lifecycle").get() == ("# Second", "deprecated")
    assert calls == {("_render_markdown", False), ("find_secrets_in_text", False)}
