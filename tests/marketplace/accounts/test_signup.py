import re
import time
from datetime import timedelta

import pytest
import time_machine
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import hotp_value, yield_hotp_counters_from_time
from allauth.socialaccount.adapter import get_adapter
from allauth.socialaccount.models import SocialAccount, SocialLogin
from django.contrib.auth.models import Group
from django.test import Client
from django.utils import timezone
from playwright.sync_api import expect

from marketplace.accounts.models import User
from marketplace.accounts.services.invitations import create_admin_link
from registry.catalog.services import releases
from tests.marketplace.accounts import support
from tests.marketplace.accounts.support import PASSWORD, make_user, make_user_client
from tests.support.catalog import add_server, build_document
from tests.support.ports import allocate_port

pytestmark = pytest.mark.django_db


def sign_up(client, username):
    return client.post(
        "/accounts/signup/", {"username": username, "email": "new@people.example", "password1": PASSWORD}
    )


def is_signed_in(client):
    return client.get("/account/tokens").status_code == 200


def test_signup_sends_no_mail_and_creates_non_staff_user(client, mailoutbox):
    sign_up(client, " Grace-H ")
    user = User.objects.get()
    assert (user.namespace, user.is_staff, mailoutbox) == ("user.grace-h", False, [])
    assert is_signed_in(client)


def test_signup_succeeds_when_mail_server_is_down(client, settings):
    settings.PLAZA_SENDS_MAIL, settings.ACCOUNT_EMAIL_VERIFICATION = True, "optional"
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", allocate_port()
    assert "could not be sent" in client.get(sign_up(client, "grace")["Location"], follow=True).text
    assert is_signed_in(client)


@pytest.mark.parametrize(
    ("username", "expected_message"),
    [
        *((name, "single hyphens") for name in ("a_b", "a.b", "a/b", "-a", "a--b", "аlice", "\u212aate")),
        ("ALICE", "is taken"),
        *((name, "too similar to") for name in ("a1ice", "al-ice", "allce")),
        ("Adm1n", "is reserved"),
        ("departed", "were published under"),
    ],
)
def test_signup_rejects_invalid_confusable_or_reserved_username(client, username, expected_message):
    make_user("alice")
    releases.publish_release(build_document("user.departed/weather"))
    assert expected_message in sign_up(client, username).text
    assert User.objects.count() == 1


def test_mirrored_server_does_not_reserve_username_or_grant_ownership(client):
    add_server("user.grace/weather")
    sign_up(client, "grace")
    assert is_signed_in(client)
    assert client.get("/servers/user.grace/weather/manage").status_code in (403, 404)


@pytest.mark.parametrize("login", ["ada", "ADA", "Ada@People.example"])
def test_sign_in_accepts_username_or_email(client, ada, login):
    client.post("/accounts/login/", {"login": login, "password": PASSWORD})
    assert is_signed_in(client)


def test_password_reset_by_emailed_link(client, ada, mailoutbox, settings):
    settings.PLAZA_SENDS_MAIL = True
    client.post("/accounts/password/reset/", {"email": ada.email})
    assert ("Hello from" in mailoutbox[0].body, "\nPlaza\n" in mailoutbox[0].body) == (False, True)
    form = client.get(re.search(r"http://\S+", mailoutbox[0].body)[0])["Location"]
    client.post(form, {"password1": "another long phrase", "password2": "another long phrase"})
    ada.refresh_from_db()
    assert ada.check_password("another long phrase")


def test_admin_sign_in_requires_second_factor(client, ada):
    def generate_code(secret):
        return f"{hotp_value(secret, list(yield_hotp_counters_from_time())[1]):06}"

    User.objects.update(is_staff=True, is_superuser=True)
    credentials = {"login": "ada", "username": "ada", "password": PASSWORD}
    client.post("/accounts/login/", credentials)
    client.post("/accounts/reauthenticate/", credentials)
    secret = client.get("/accounts/2fa/totp/activate/").context["form"].secret
    client.post("/accounts/2fa/totp/activate/", {"code": generate_code(secret)})
    assert Authenticator.objects.filter(type="totp").exists()

    second_client = Client()
    assert second_client.post("/admin/login/", credentials)["Location"].startswith("/accounts/login/")
    challenge = second_client.post("/accounts/login/", credentials)["Location"]
    assert second_client.get("/admin/").status_code == 302
    with time_machine.travel(timezone.now() + timedelta(minutes=2)):
        second_client.post(challenge, {"code": generate_code(secret)})
        assert second_client.get("/admin/").status_code == 200
    second_client.post("/admin/accounts/user/", {"action": "remove_second_factor", "_selected_action": ada.pk})
    assert not Authenticator.objects.exists()


def test_admin_link_creates_one_admin_and_invalidates_other_links(client, private):
    first, second = create_admin_link("http://testserver"), create_admin_link("http://testserver/")
    second_client = Client()
    second_client.get(second)
    assert "Create the admin" in client.get(first, follow=True).text
    sign_up(client, "admin")

    assert client.get("/admin/").status_code == 200
    assert "Invitation required" in sign_up(second_client, "second").text
    assert [Client().get(link).status_code for link in (first, second)] == [404, 404]
    assert create_admin_link("http://testserver") is None


def test_admin_link_promotes_existing_user(ada):
    link, client = create_admin_link(""), make_user_client(ada)
    client.get(link)
    assert not User.objects.get().is_superuser
    client.post(link)
    assert User.objects.get().is_superuser


def test_invitation_allows_one_signup_on_private_site(client, private):
    admin = make_user_client(make_user("boss", is_staff=True, is_superuser=True))
    page = admin.post("/admin/accounts/invitation/add/", {"note": "Grace"}, follow=True)
    link = re.search(r"/invitations/\w+", page.text)[0]

    assert "Invitation required" in sign_up(client, "grace").text
    with time_machine.travel(timezone.now() + timedelta(days=8)):
        assert client.get(link).status_code == 404
    client.get(link)
    sign_up(client, "grace")
    assert is_signed_in(client)
    assert not User.objects.get(username="grace").is_staff
    assert Client().get(link).status_code == 404


@pytest.mark.parametrize(
    ("provider", "is_oidc_signup", "expected"), [("oidc", False, False), ("github", True, False), ("oidc", True, True)]
)
def test_provider_signup_on_private_site_requires_oidc_signup_setting(
    client, private, settings, provider, is_oidc_signup, expected
):
    settings.PLAZA_OIDC_SIGNUP = is_oidc_signup
    login = SocialLogin(account=SocialAccount(provider=provider))
    assert get_adapter().is_open_for_signup(client.get("/healthz").wsgi_request, login) == expected


def test_admin_action_shows_password_reset_link(client):
    admin, grace = make_user_client(make_user("boss", is_staff=True, is_superuser=True)), make_user("grace")
    page = admin.post("/admin/accounts/user/", {"action": "show_reset_link", "_selected_action": grace.pk}, follow=True)
    form = client.get(re.search(r"/accounts/password/reset/key/[\w-]+/", page.text)[0])["Location"]
    client.post(form, {"password1": PASSWORD, "password2": PASSWORD})
    assert User.objects.get(username="grace").check_password(PASSWORD)


def test_used_reset_link_shows_error_page(client):
    assert "This link has been used" in client.get("/accounts/password/reset/key/1-invalid/").text


def test_admin_user_form_rejects_confusable_username():
    admin = make_user_client(make_user("boss", is_staff=True, is_superuser=True))
    fields = {"password1": PASSWORD, "password2": PASSWORD, "usable_password": "true"}
    assert "too similar to" in admin.post("/admin/accounts/user/add/", {"username": "B0ss", **fields}).text
    assert admin.post("/admin/accounts/user/add/", {"username": "Grace", **fields}).status_code == 302


@pytest.mark.parametrize(
    "path",
    [
        *("/accounts/email/", "/accounts/password/change/", "/accounts/2fa/", "/accounts/reauthenticate/"),
        *("/accounts/3rdparty/", "/accounts/logout/", "/account/data", "/admin/accounts/token/"),
    ],
)
def test_account_page_renders_one_heading(path):
    page = make_user_client(make_user(password=PASSWORD, is_staff=True, is_superuser=True)).get(path)
    assert (page.status_code, page.text.count("<h1")) == (200, 1)


def test_group_form_lists_only_permissions_of_admin_models():
    admin = make_user_client(make_user("boss", is_staff=True, is_superuser=True))
    field = admin.get("/admin/auth/group/add/").context["adminform"].form.fields["permissions"]
    ids_by_label = {label: choice.value for choice, label in field.choices}
    assert ("Servers: Change" in ids_by_label, "Sessions: Change" in ids_by_label) == (True, False)
    admin.post("/admin/auth/group/add/", {"name": "Moderators", "permissions": ids_by_label["Reports: Change"]})
    moderator = make_user("mod", is_staff=True)
    moderator.groups.add(Group.objects.get())
    assert make_user_client(moderator).get("/admin/moderation/report/").status_code == 200


@pytest.mark.needs("chromium")
@pytest.mark.one_database
@pytest.mark.django_db(transaction=True)
@pytest.mark.slow
def test_browser_replaces_email_address_and_activates_totp(page, live_server):
    support.sign_up(page, live_server.url)
    page.goto(f"{live_server.url}/accounts/email/")
    page.fill("#id_email", "new@people.example")
    page.get_by_role("button", name="Add email address").click()
    page.fill("[name=password]", PASSWORD)
    page.get_by_role("button", name="Confirm").click()
    page.get_by_role("button", name="Set as primary").click()
    expect(page.locator("form.card", has_text="new@")).not_to_contain_text("Remove")
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("form.card")).to_have_count(1)
    assert User.objects.get().email == "new@people.example"

    page.goto(f"{live_server.url}/accounts/2fa/totp/activate/")
    secret = page.get_by_label("Authenticator secret").input_value()
    page.fill("[name=code]", f"{hotp_value(secret, int(time.time()) // 30):06}")
    page.get_by_role("button", name="Activate").click()
    assert len(page.get_by_label("Unused codes").input_value().split()) == 10
