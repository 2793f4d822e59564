from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.http import HttpResponse
from django.test import Client
from django.urls import path
from django.utils import timezone
from django.views.decorators.cache import cache_control
from rest_framework.response import Response
from rest_framework.views import APIView

from marketplace import urls
from marketplace.accounts.permissions import allow_anonymous
from marketplace.accounts.rate_limits import RateLimit, consume_rate_limit, get_client_address
from marketplace.accounts.tasks import JOBS
from marketplace.core.exceptions import RateLimited
from registry.scheduler.runner import run_if_due
from tests.marketplace.accounts.support import PASSWORD, make_auth_headers, make_user_client

TEST_LIMIT = RateLimit("test", 2, timedelta(minutes=5))


class CatalogView(APIView):
    def get(self, request):
        return Response({"secret": "catalog"})

    def post(self, request):
        consume_rate_limit(TEST_LIMIT, get_client_address(request))
        return Response({})


@allow_anonymous
class AnonymousView(CatalogView):
    pass


@cache_control(public=True, s_maxage=60)
def page_view(request):
    if request.method == "POST":
        consume_rate_limit(TEST_LIMIT, get_client_address(request))
    return HttpResponse(f"Hello, {request.user}")


urlpatterns = [
    path("api/catalog", CatalogView.as_view()),
    path("api/open", AnonymousView.as_view()),
    path("page", page_view),
    *urls.urlpatterns,
]
pytestmark = [pytest.mark.django_db, pytest.mark.urls(__name__)]


def test_private_site_redirects_browser_and_returns_401_to_api_client(client, private):
    assert client.get("/page?a=1")["Location"] == "/accounts/login/?next=/page%3Fa%3D1"
    response = client.get("/api/catalog")
    assert (response.status_code, "requires a token" in response.json()["error"]) == (401, True)
    assert client.get("/page", headers={"Authorization": "Bearer plaza_made_up"}).status_code == 401


@pytest.mark.parametrize("path", ["/healthz", "/accounts/login/", "/accounts/password/reset/", "/api/open"])
def test_private_site_allows_anonymous_views(client, private, path):
    assert client.get(path).status_code == 200


def test_private_site_accepts_session_or_token_and_disables_shared_caching(client, ada, private):
    for url in ("/page", "/api/catalog"):
        for response in (make_user_client(ada).get(url), client.get(url, headers=make_auth_headers(ada, "read"))):
            assert (response.status_code, response["Cache-Control"]) == (200, "private, no-cache")


def test_authenticated_response_overrides_public_cache_control(client, ada):
    assert "public" in client.get("/page")["Cache-Control"]
    assert make_user_client(ada).get("/page")["Cache-Control"] == "private, no-cache"


def test_public_api_read_does_not_access_session(client, ada, django_assert_num_queries):
    for api_client in (client, make_user_client(ada)):
        with django_assert_num_queries(0):
            response = api_client.get("/api/catalog")
        assert "Cookie" not in response.get("Vary", "")
        assert not response.cookies


@pytest.mark.parametrize(("path", "content_type"), [("/page", "text/html"), ("/api/catalog", "application/json")])
def test_rate_limit_applies_per_address_until_period_ends(client, path, content_type):
    assert [client.post(path).status_code for _ in range(2)] == [200, 200]
    response = client.post(path, headers={"X-Forwarded-For": "192.0.2.1"})
    assert (response.status_code, response["Content-Type"].startswith(content_type)) == (429, True)
    assert 0 < int(response["Retry-After"]) <= 300
    assert "Too many requests" in response.text
    assert client.post(path, REMOTE_ADDR="127.0.0.2").status_code == 200
    with time_machine.travel(timezone.now() + timedelta(minutes=6)):
        assert client.post(path).status_code == 200


def test_rate_limits_can_be_disabled(client, settings):
    settings.PLAZA_RATE_LIMITS = False
    assert {client.post("/page").status_code for _ in range(4)} == {200}


@pytest.mark.django_db(transaction=True)
def test_rate_limit_is_exact_under_concurrency():
    def try_consume(_):
        try:
            consume_rate_limit(RateLimit("test", 5, timedelta(hours=1)), "someone")
        except RateLimited:
            return False
        finally:
            connection.close()
        return True

    with ThreadPoolExecutor(8) as executor:
        assert sum(executor.map(try_consume, range(24))) == 5


def test_failed_sign_ins_from_many_addresses_lock_account(ada):
    for index in range(5):
        Client(REMOTE_ADDR=f"127.0.1.{index}").post("/accounts/login/", {"login": "ada", "password": "wrong"})
    assert "Too many failed" in Client().post("/accounts/login/", {"login": "ada", "password": PASSWORD}).text


@pytest.mark.parametrize(
    ("proxy_count", "forwarded", "peer", "address"),
    [
        (0, "192.0.2.1", "127.0.0.1", "127.0.0.1"),
        (1, "192.0.2.9, 192.0.2.1", "127.0.0.1", "192.0.2.1"),
        (2, "192.0.2.9, 192.0.2.1, 10.0.0.1", "127.0.0.1", "192.0.2.1"),
        (2, "192.0.2.1", "127.0.0.1", "127.0.0.1"),
        (1, "nonsense", "127.0.0.1", "127.0.0.1"),
        (0, "", "2001:db8:1:2:3:4:5:6", "2001:db8:1:2::"),
        (0, "", "::ffff:192.0.2.1", "192.0.2.1"),
    ],
)
def test_client_address_trusts_only_configured_proxies(rf, settings, proxy_count, forwarded, peer, address):
    settings.PLAZA_PROXY_COUNT = proxy_count
    assert get_client_address(rf.get("/", headers={"X-Forwarded-For": forwarded}, REMOTE_ADDR=peer)) == address


@pytest.mark.parametrize(
    ("public_url", "peer", "is_count_set", "is_trusted"),
    [
        ("https://plaza.example", "127.0.0.1", False, True),
        ("https://plaza.example", "::ffff:172.18.0.2", False, True),
        ("https://plaza.example", "100.128.0.1", False, False),
        ("https://plaza.example", "127.0.0.1", True, False),
        ("http://plaza.example", "::1", False, True),
        ("http://plaza.example", "10.0.0.7", False, False),
    ],
)
def test_public_url_implies_one_local_proxy(rf, settings, public_url, peer, is_count_set, is_trusted):
    settings.PLAZA_PUBLIC_URL, settings.IS_PROXY_COUNT_SET = public_url, is_count_set
    request = rf.get("/", headers={"X-Forwarded-For": "192.0.2.9, 192.0.2.1"}, REMOTE_ADDR=peer)
    assert get_client_address(request) == ("192.0.2.1" if is_trusted else peer)


def test_rate_limit_expires_after_clock_steps_back(client):
    assert [client.post("/page").status_code for _ in range(3)] == [200, 200, 429]
    with time_machine.travel(timezone.now() - timedelta(hours=1)):
        assert [client.post("/page").status_code for _ in range(3)] == [200, 200, 429]


def test_sign_in_lockout_ends_after_clock_steps_back(client, ada):
    def sign_in(password):
        return client.post("/accounts/login/", {"login": "ada", "password": password})

    for _ in range(5):
        sign_in("wrong")
    run_if_due(JOBS[0])
    assert "Too many failed" in sign_in(PASSWORD).text
    with time_machine.travel(timezone.now() - timedelta(hours=1)):
        run_if_due(JOBS[0])
        assert sign_in(PASSWORD).status_code == 302
