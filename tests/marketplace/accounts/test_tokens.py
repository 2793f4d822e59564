import re
from datetime import timedelta

import pytest
import time_machine
from django.http import JsonResponse
from django.utils import timezone

from marketplace.accounts.api.views import TokenAPIView
from marketplace.accounts.models import Scope, Token, User
from tests.marketplace.accounts.support import PASSWORD, make_auth_headers, make_user, make_user_client


def get_current_user(client, secret):
    return client.get("/api/v1/me", headers={"Authorization": f"Bearer {secret}"})


def post_token_form(user_client, **fields):
    page = user_client.post("/account/tokens", {"name": "laptop", "scopes": ["sync"], "days": 30, **fields})
    return page, re.search(r"plaza_\w{40}", page.text)


def test_token_is_shown_once_and_stored_as_digest(client, ada):
    user_client = make_user_client(ada)
    page, secret = post_token_form(user_client)

    assert "no-store" in page["Cache-Control"]
    assert secret[0] not in user_client.get("/account/tokens").text
    assert secret[0][6:] not in str(list(Token.objects.values()))
    body = get_current_user(client, secret[0]).json()
    assert (body["username"], body["namespace"], body["scopes"]) == ("ada", "user.ada", ["sync"])
    assert Token.objects.get().last_used_at


@pytest.mark.parametrize("fields", [{"scopes": []}, {"scopes": ["admin"]}, {"name": "a\0b"}, {"days": 10**9}])
def test_invalid_form_creates_no_token(ada, fields):
    page, secret = post_token_form(make_user_client(ada), **fields)
    assert (page.status_code, secret, Token.objects.count()) == (200, None, 0)


def test_invalid_token_error_states_cause(client, ada):
    user_client = make_user_client(ada)
    secret = post_token_form(user_client)[1][0]

    assert "not valid" in get_current_user(client, secret[:-1]).json()["error"]
    with time_machine.travel(timezone.now() + timedelta(days=31)):
        assert "expired" in get_current_user(client, secret).json()["error"]
    ada.is_active = False
    ada.save()
    assert "disabled" in get_current_user(client, secret).json()["error"]
    ada.is_active = True
    ada.save()
    user_client.post(f"/account/tokens/{Token.objects.get().pk}/revoke")
    response = get_current_user(client, secret)
    assert (response.status_code, response["WWW-Authenticate"]) == (401, 'Bearer realm="plaza"')
    assert "revoked" in response.json()["error"]


def test_user_cannot_list_or_revoke_token_of_another_user(client, ada):
    secret = post_token_form(make_user_client(ada), name="adas-own")[1][0]
    bob = make_user_client(make_user("bob"))

    assert "adas-own" not in bob.get("/account/tokens").text
    assert bob.post(f"/account/tokens/{Token.objects.get().pk}/revoke").status_code == 404
    assert get_current_user(client, secret).status_code == 200


def test_token_and_session_are_not_interchangeable(client, ada):
    assert client.get("/account/tokens", headers=make_auth_headers(ada)).status_code == 302
    assert make_user_client(ada).get("/api/v1/me").status_code == 401


def test_repeated_token_use_skips_last_used_update(client, ada, django_assert_num_queries):
    headers = make_auth_headers(ada)
    client.get("/api/v1/me", headers=headers)
    with django_assert_num_queries(1):
        client.get("/api/v1/me", headers=headers)


def test_token_view_requires_write_scope(rf, ada):
    class PublishView(TokenAPIView):
        write_scopes = (Scope.PUBLISH,)

        def post(self, request):
            return JsonResponse({"user": self.user.username})

    view = PublishView.as_view()

    assert view(rf.post("/")).status_code == 401
    assert view(rf.post("/", headers={"Authorization": "Bearer nonsense"})).status_code == 401
    assert view(rf.post("/", headers=make_auth_headers(ada, "read", "sync"))).status_code == 403
    assert view(rf.post("/", headers=make_auth_headers(ada, "publish"))).content == b'{"user": "ada"}'


@pytest.mark.slow
def test_token_command_prints_only_token_and_creates_user_once(site):
    first, second = site.run("token", "Ada").stdout, site.run("token", "ada", "--scope", "read").stdout
    assert re.fullmatch(r"plaza_\w{40}\n", first)
    assert first != second

    result = site.run("token", "a-da", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "too similar to “ada”" in result.stderr


def test_repeated_submission_creates_one_token(ada, time_machine):
    client = make_user_client(ada)

    def render_form():
        csrf_token = str(client.get("/account/tokens").context["csrf_token"])
        return {"csrfmiddlewaretoken": csrf_token, "name": "laptop", "scopes": "read", "days": 7}

    data = render_form()
    first_secret, second_secret = (client.post("/account/tokens", data).context["secret"] for _ in range(2))
    assert (ada.tokens.count(), second_secret) == (1, first_secret)
    time_machine.move_to(timezone.now() + timedelta(minutes=1))
    page = client.post("/account/tokens", data, follow=True).text
    assert (ada.tokens.count(), first_secret in page, "already submitted" in page) == (1, False, True)
    client.post("/account/tokens", render_form())
    assert ada.tokens.count() == 2


@pytest.mark.parametrize("is_revoked", [False, True])
@pytest.mark.parametrize("is_reset", [False, True])
def test_password_change_offers_to_revoke_tokens(ada, is_revoked, is_reset):
    headers, other_headers = (
        make_auth_headers(ada),
        make_auth_headers(make_user("boss", is_staff=True, is_superuser=True)),
    )
    client, path = make_user_client(ada), "/accounts/password/change/"
    if is_reset:
        admin = make_user_client(User.objects.get(username="boss"))
        page = admin.post("/admin/accounts/user/", {"action": "show_reset_link", "_selected_action": ada.pk})
        path = client.get(re.search(r"/accounts/password/reset/key/[\w-]+/", page.text)[0])["Location"]
    assert "Revoke my 1 token" in client.get(path).text
    data = {"oldpassword": PASSWORD, "password1": "another long phrase", "password2": "another long phrase"}
    client.post(path, data | ({"revoke_tokens": "on"} if is_revoked else {}))
    assert User.objects.get(pk=ada.pk).check_password("another long phrase")
    statuses = [
        client.get("/api/v1/me", headers=token_headers).status_code for token_headers in (headers, other_headers)
    ]
    assert statuses == [401 if is_revoked else 200, 200]
