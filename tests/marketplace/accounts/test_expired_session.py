import re
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone
from playwright.sync_api import expect

from marketplace.accounts.models import User
from registry.catalog.services import releases
from tests.marketplace.accounts.support import PASSWORD, make_token, make_user_client, sign_in
from tests.support.catalog import add_server, build_document

pytestmark = pytest.mark.django_db
REPORT_PATH = "/servers/com.example/weather/report"


def post_and_sign_in(client, path, data, page=None):
    response = client.post(path, data, headers={"Referer": f"http://testserver{page}"} if page else {}, follow=True)
    credentials = {"login": "ada", "password": PASSWORD}
    return client.post(response.redirect_chain[-1][0], credentials, follow=True)


@pytest.mark.slow
@pytest.mark.parametrize("is_private", [False, True])
@pytest.mark.parametrize("page", ["/account/tokens?a=1", None])
def test_expired_session_redirects_to_source_page_without_replaying_post(client, ada, settings, is_private, page):
    settings.PLAZA_PRIVATE = is_private
    make_token(ada)
    path = f"/account/tokens/{ada.tokens.get().pk}/revoke"
    response = post_and_sign_in(client, path, {}, page)
    assert (response.status_code, response.redirect_chain[-1][0]) == (200, page or path)
    assert "nothing was changed" in response.text
    assert ada.tokens.get().revoked_at is None


def test_saved_form_is_shown_once_escaped_and_stored_encrypted(client, ada):
    add_server()
    client.post(REPORT_PATH, {"reason": "spam", "details": "</textarea><b>Typed 文字"})
    assert "Typed" not in str([session.get_decoded() for session in Session.objects.all()])
    assert "Typed" not in make_user_client(ada).get(REPORT_PATH).text
    client.force_login(ada)
    assert "&lt;/textarea&gt;&lt;b&gt;Typed 文字" in client.get(REPORT_PATH).text
    assert "Typed" not in client.get(REPORT_PATH).text


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("/accounts/password/change/", {"oldpassword": "hunter2", "password1": "hunter2", "password2": "hunter2"}),
        ("/servers/user.ada/weather/manage", {"action": "credential", "header": "X-Key", "value": "hunter2"}),
    ],
)
def test_saved_form_omits_passwords_and_secrets(client, ada, path, data):
    releases.publish_release(build_document("user.ada/weather"))
    response = post_and_sign_in(client, path, data, path)
    assert ("hunter2" in response.text, "secrets and files were not kept" in response.text) == (False, True)


def test_saved_forms_are_stored_per_page_and_expire(client, ada, time_machine):
    add_server()
    client.post(REPORT_PATH, {"details": "First tab"})
    client.post("/account/tokens", {"name": "Second tab"})
    client.post("/account/alerts", {"webhook_url": "Third tab"})
    client.force_login(ada)
    assert "First tab" in client.get(REPORT_PATH).text
    assert "Second tab" in client.get("/account/tokens").text
    time_machine.move_to(timezone.now() + timedelta(hours=2))
    assert "Third tab" not in client.get("/account/alerts").text


def test_saved_form_is_restored_in_admin(client, ada):
    User.objects.update(is_staff=True, is_superuser=True)
    path = "/admin/moderation/ban/add/"
    assert "com.typed" in post_and_sign_in(client, path, {"namespace": "com.typed"}, path).text


@pytest.mark.parametrize(
    ("headers", "is_kept"),
    [
        ({"Referer": "http://testserver/account/tokens"}, True),
        ({"Referer": "http://testserver/account/tokens", "Sec-Fetch-Site": "cross-site"}, False),
        ({"Referer": "http://other.example/account/tokens"}, False),
        ({}, False),
    ],
)
def test_csrf_failure_saves_form_only_for_same_origin_request(ada, headers, is_kept):
    client = Client(enforce_csrf_checks=True)
    client.force_login(ada)
    response = client.post("/account/tokens", {"name": "Typed", "scopes": "read", "days": 7}, headers=headers)
    assert response.status_code == (302 if is_kept else 403)
    assert ("Typed" in client.get("/account/tokens").text, ada.tokens.exists()) == (is_kept, False)


def test_fetch_request_gets_401_and_saves_no_form(client):
    response = client.post("/account/tokens", {"name": "Typed"}, headers={"Sec-Fetch-Mode": "cors"})
    assert (response.status_code, "signed out" in response.json()["error"]) == (401, True)
    assert not Session.objects.exists()


def test_get_of_post_only_url_renders_error_page(ada):
    response = make_user_client(ada).get("/account/alerts/test", headers={"Accept": "text/html"})
    assert (response.status_code, "Nothing was submitted" in response.text) == (405, True)


def submit_login_form(page):
    page.fill("[name=login]", "ada")
    page.fill("[name=password]", PASSWORD)
    page.press("[name=password]", "Enter")
    page.wait_for_url(lambda url: "/login/" not in url)


@pytest.mark.needs("chromium")
@pytest.mark.one_database
@pytest.mark.django_db(transaction=True)
@pytest.mark.slow
def test_browser_restores_saved_form_and_returns_htmx_request_to_source_page(page, live_server, ada):
    server = add_server()
    sign_in(page, live_server.url, ada)
    page.goto(f"{live_server.url}/account/tokens")
    page.fill("main [name=name]", "laptop")
    page.uncheck("[value=sync]")
    page.check("[value=publish]")
    page.select_option("[name=days]", "7")
    page.context.clear_cookies()
    page.get_by_role("button", name="Create token").click()
    submit_login_form(page)
    expect(page.locator("#saved-form")).to_have_count(0)
    assert not ada.tokens.exists()
    page.get_by_role("button", name="Create token").click()
    expect(page.locator("#new-token")).to_be_visible()
    token = ada.tokens.get()
    assert (token.name, token.scopes, (token.expires_at - token.created_at).days < 8) == (
        "laptop",
        ["publish", "read"],
        True,
    )

    page.goto(live_server.url + server.get_absolute_url())
    Session.objects.all().delete()
    page.click("#enable-default")
    submit_login_form(page)
    expect(page).to_have_url(re.compile(f"{server.get_absolute_url()}$"))
    expect(page.get_by_role("alert")).to_contain_text("nothing was changed")
