import gzip

import pytest
from django.db import OperationalError, connection
from django.test import Client

from tests.marketplace.accounts.support import make_auth_headers, make_user, make_user_client
from tests.support.catalog import add_server

pytestmark = pytest.mark.django_db

NAME = "com.example/weather"
PUBLIC_PATHS = (
    *("/", "/servers", "/?q=weather", f"/servers/{NAME}", f"/servers/{NAME}/tools", "/feed.atom", "/sitemap.xml"),
    *("/api/v1/servers", "/api/v1/tools?q=forecast", f"/api/v1/servers/{NAME}", "/v0.1/servers"),
    f"/api/v1/servers/{NAME}/config?host=cursor",
)


@pytest.fixture(autouse=True)
def server(db):
    return add_server(NAME, tools=["forecast"])


@pytest.mark.parametrize("path", PUBLIC_PATHS)
def test_anonymous_response_is_public_and_revalidates(client, path):
    first = client.get(path)
    revalidated = client.get(path, headers={"If-None-Match": first["ETag"]})
    assert (first.status_code, revalidated.status_code) == (200, 304)
    assert not first.cookies
    for response in (first, revalidated):
        assert set(response["Cache-Control"].split(", ")) == {"public", "no-cache"}


def test_etag_changes_with_content(client):
    before = client.get(f"/api/v1/servers/{NAME}")["ETag"]
    add_server(NAME, version="2.0.0")
    assert client.get(f"/api/v1/servers/{NAME}", headers={"If-None-Match": before}).status_code == 200


def test_response_with_username_is_private():
    user = make_user("ada-lovelace")
    for user_client in (make_user_client(user), Client(headers=make_auth_headers(user))):
        responses = [
            user_client.get(path)
            for path in (*PUBLIC_PATHS, "/profiles", "/account/tokens", "/api/v1/me", "/api/v1/sync")
        ]
        personal_responses = [response for response in responses if b"ada-lovelace" in response.content]
        assert personal_responses and all("private" in response["Cache-Control"] for response in personal_responses)


def test_response_with_csrf_token_is_private(client):
    response = client.get("/accounts/login/")
    assert b"csrfmiddlewaretoken" in response.content
    assert "private" in response["Cache-Control"]


def test_database_outage_returns_503_without_details(client):
    def raise_database_error(*arguments):
        raise OperationalError("connection to db.internal failed")

    with connection.execute_wrapper(raise_database_error):
        response = client.get(f"/api/v1/servers/{NAME}")
    assert (response.status_code, response["Retry-After"]) == (503, "5")
    assert "database" in response.json()["error"] and "db.internal" not in response.text


def test_gzipped_json_has_same_content_and_security_policy(client):
    for number in range(5):
        add_server(f"com.example/other-{number}")
    plain, compressed = (
        client.get("/api/v1/servers", headers={"Accept-Encoding": encoding}) for encoding in ("identity", "gzip")
    )
    assert gzip.decompress(compressed.content) == plain.content and "Accept-Encoding" in compressed["Vary"]
    assert int(compressed["Content-Length"]) == len(compressed.content)
    assert client.get("/api/v1/servers", headers={"If-None-Match": compressed["ETag"]}).status_code == 304
    assert compressed["Content-Security-Policy"] == client.get("/")["Content-Security-Policy"]
