import pytest
from allauth.mfa.totp.internal.auth import TOTP

from marketplace.accounts.models import Token, User
from marketplace.profiles.models import ProfileServer
from marketplace.profiles.services import profiles
from registry.catalog.models import Server
from tests.marketplace.accounts.support import PASSWORD, make_token, make_user, make_user_client
from tests.support.catalog import add_server


@pytest.fixture
def two_users(ada):
    server = add_server(tools=["forecast"])
    for user in (ada, make_user("bob")):
        make_token(user)
        profile = profiles.get_or_create_profile(user, f"{user.username}s-work")
        profiles.enable_server(profile, server)
        profiles.set_sharing(profile, True)


def make_reauthenticated_client():
    client = make_user_client(User.objects.get(username="ada"))
    client.post("/accounts/reauthenticate/", {"password": PASSWORD})
    return client


def test_export_contains_own_rows_without_secrets(ada, two_users):
    TOTP.activate(ada, "TOTPSECRETTOTPSECRET")
    export = make_user_client(ada).get("/account/data/export")
    tables = export.json()

    assert sorted(row["name"] for row in tables["profiles.profile"]) == ["adas-work", "default"]
    assert [row["server__name"] for row in tables["profiles.profileserver"]] == ["com.example/weather"]
    assert len(tables["accounts.token"]) == len(tables["mfa.authenticator"]) == 1
    share_key = ada.profiles.get(name="adas-work").share_key
    for secret in ("bobs-work", "TOTPSECRET", ada.password, ada.tokens.get().digest, share_key):
        assert secret not in export.text
    assert "no-store" in export["Cache-Control"]


def test_account_deletion_removes_only_own_rows(two_users):
    client = make_reauthenticated_client()
    client.post("/account/delete", {"username": "bob"})
    assert User.objects.count() == 2

    client.post("/account/delete", {"username": "Ada "})
    assert User.objects.get() == Token.objects.get().user == ProfileServer.objects.get().profile.owner
    assert (User.objects.get().username, Server.objects.count()) == ("bob", 1)


def test_account_deletion_requires_reauthentication(ada):
    client = make_user_client(ada)
    response = client.post("/account/delete", {"username": "ada"})
    assert User.objects.exists()
    client.post(response["Location"], {"password": PASSWORD})
    assert not User.objects.exists()


def test_user_without_password_can_delete_account(db):
    make_user_client(make_user("grace")).post("/account/delete", {"username": "grace"})
    assert not User.objects.exists()


def test_last_admin_cannot_delete_own_account(ada):
    User.objects.update(is_superuser=True)
    assert "only admin" in make_reauthenticated_client().post("/account/delete", {"username": "ada"}, follow=True).text
    assert User.objects.exists()


def test_admin_can_delete_any_account_except_last_admin(db):
    superuser, grace = make_user("superuser", is_staff=True, is_superuser=True), make_user("grace")
    grace.profiles.create(name="research")
    admin = make_user_client(superuser)
    assert "research" not in admin.get(f"/admin/accounts/user/{grace.pk}/delete/").text
    data = {"action": "delete_selected", "_selected_action": [superuser.pk, grace.pk], "post": "yes"}
    assert "the only admin" in admin.post("/admin/accounts/user/", data).text
    for user in (superuser, grace):
        admin.post(f"/admin/accounts/user/{user.pk}/delete/", {"post": "yes"})
    assert list(User.objects.all()) == [superuser]
