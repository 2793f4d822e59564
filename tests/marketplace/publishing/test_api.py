from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from marketplace.publishing.permissions import get_owners_and_maintainers
from registry.catalog.models import Release, Server
from registry.monitor.models import Credential
from tests.marketplace.accounts.support import make_user_client
from tests.marketplace.publishing.support import add_maintainer, call_api, create_publisher, post_release
from tests.support.catalog import add_server, build_document

NAME = "user.ada/weather"


@pytest.mark.django_db(transaction=True)
def test_concurrent_publishes_create_one_release():
    _, headers = create_publisher()

    def send_publish(_):
        try:
            return post_release(headers, build_document(NAME))
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        accepted, rejected = sorted(pool.map(send_publish, range(2)), key=lambda response: response.status_code)
    assert (accepted.status_code, rejected.status_code, Release.objects.count()) == (200, 400, 1)
    assert "cannot publish duplicate version" in rejected.json()["detail"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"title": "青岛",\n// Mine\n"name": "a"}', "comment or Markdown fence in line 2"),
        ("```json\n{}\n```", "fence in line 1"),
        ('{"name": "a",}', "trailing comma"),
    ],
)
def test_invalid_json_error_names_the_cause(db, body, cause):
    assert cause in call_api("post", "/v0.1/validate", body).json()["error"]


def test_owner_withdraws_and_restores_version(db):
    _, headers = create_publisher()
    for version in ("1.0.0", "2.0.0"):
        post_release(headers, build_document(NAME, version))
    assert call_api("delete", f"/v0/servers/{NAME}/versions/2.0.0", headers=headers).status_code == 200
    assert Server.objects.get(name=NAME).version == "1.0.0"
    restore = ("patch", f"/v0/servers/{NAME}/status", {"status": "active"}, headers)
    assert call_api(*restore).json()["updatedCount"] == 1
    assert (call_api(*restore).status_code, Server.objects.get(name=NAME).version) == (400, "2.0.0")


def test_publish_rejects_unowned_and_confusable_names(db):
    _, headers = create_publisher()
    add_server()
    post_release(headers, build_document("user.ada/tool"))
    assert post_release(headers, build_document(version="2.0.0")).status_code == 403
    assert "user.ada/tool" in post_release(headers, build_document("user.ada/t00l")).json()["error"]


def test_maintainer_can_publish_and_store_credential_but_not_invite(db):
    (ada, headers), (bob, bob_headers) = create_publisher(), create_publisher("bob")
    post_release(headers, build_document(NAME))
    manage_path, user_client = f"/servers/{NAME}/manage", make_user_client(bob)
    add_maintainer(ada, NAME, bob)
    assert set(get_owners_and_maintainers(Server.objects.get(name=NAME))) == {ada, bob}
    assert post_release(bob_headers, build_document(NAME, "2.0.0")).status_code == 200
    assert user_client.post(manage_path, {"action": "maintainer", "username": "ada"}).status_code == 403
    credential = {"url": "http://127.0.0.1:9/mcp", "header": "X-Key", "value": "open sesame"}
    text = user_client.post(manage_path, {"action": "credential", **credential}, follow=True).text
    assert (Credential.objects.count(), "X-Key" in text, "sesame" in text) == (1, True, False)
    user_client.post(manage_path, {"action": "details", "category": "finance", "tags": "A, b", "readme": "# Hi"})
    assert Server.objects.filter(name=NAME).values_list("category", "tags").get() == ("finance", ["a", "b"])
    assert "2.0.1" in user_client.get(f"/publish?after={NAME}").text


def test_draft_from_config_omits_secrets(db, monkeypatch):
    monkeypatch.setattr("marketplace.publishing.drafts.package_index.fetch_metadata", lambda *package: None)
    config = '{"mcpServers": {"rain": {"command": "npx", "args": ["rain@1.2.0", "--token", "hush1"], "env": {"API_KEY": "hush2"}}}}'  # noqa: E501
    text = make_user_client(create_publisher()[0]).post("/publish", {"source": config}).text
    assert ("user.ada/rain" in text, "API_KEY" in text, "hush" in text) == (True, True, False)


def test_private_site_validates_without_a_token_and_reveals_no_server(db, settings):
    settings.PLAZA_PRIVATE = True
    post_release(create_publisher()[1], build_document(NAME))
    for path in ("/v0/validate", "/v0.1/validate?as=publisher"):
        existing, absent = (call_api("post", path, build_document(name)) for name in (NAME, "user.ada/absent"))
        assert (existing.status_code, existing.json()["valid"], existing.json()) == (200, True, absent.json())
    assert call_api("post", "/v0/validate", build_document(NAME, "latest")).json()["valid"] is False
    assert call_api("get", "/v0/servers").status_code == 401
