import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest

from marketplace.servers import services
from registry.catalog.models import Server, Snapshot
from tests.marketplace.accounts.support import make_user, make_user_client
from tests.mock_servers.runner import run_mock_servers
from tests.registry.sandbox.index import run_package_index

pytestmark = pytest.mark.django_db


@pytest.fixture
def user_client():
    return make_user_client(make_user())


def test_check_shows_transcript_and_stores_nothing(user_client):
    with run_mock_servers("modern", servers=1, hosts=1) as mock_servers:
        mock_servers.update_server(
            0, tools=[{"name": "run_command", "description": "<b>Runs</b>", "inputSchema": {"type": "object"}}]
        )
        html = user_client.post("/check", {"url": f" {mock_servers.get_server('modern')['url']} "}).text
    for expected in ("POST tools/list", "&lt;b&gt;Runs&lt;/b&gt;", "Tools that run commands or code"):
        assert expected in html
    assert not Server.objects.exists()
    assert not Snapshot.objects.exists()


def test_check_requires_sign_in_and_post(client, user_client):
    with run_package_index() as listener:
        assert client.post("/check", {"url": listener.url}).status_code == 302
        assert listener.url in user_client.get("/check", {"url": listener.url}).text
    assert listener.requests == []


def test_check_enforces_ip_allowlist(user_client, settings):
    settings.PLAZA_ALLOWED_NETWORKS = "127.0.0.2/32"
    with run_package_index() as listener:
        result = user_client.post("/check", {"url": listener.url}).context["result"]
    assert (result.error_code, listener.requests) == ("address_not_allowed", [])


@pytest.mark.parametrize("url", ["", "ftp://mcp.example", "npx some-server", "http://a\x00"])
def test_check_rejects_invalid_url(user_client, url):
    assert user_client.post("/check", {"url": url}).context["form"].errors


def test_check_is_rate_limited(user_client, settings, monkeypatch):
    settings.PLAZA_RATE_LIMITS = True
    monkeypatch.setattr(services, "CHECK_RATE_LIMIT", replace(services.CHECK_RATE_LIMIT, max_count=1))
    with run_package_index() as listener:
        assert [user_client.post("/check", {"url": listener.url}).status_code for _ in range(2)] == [200, 429]


def test_hanging_checks_do_not_block_another_user(user_client, settings):
    settings.PLAZA_RATE_LIMITS = False
    users = [make_user(name) for name in ("bob", "eve")]
    with ThreadPoolExecutor() as executor, socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
        listener.settimeout(30)
        for user in users:
            executor.submit(services.check_url, user, f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
            stack.enter_context(listener.accept()[0])
        with run_mock_servers("modern", servers=1, hosts=1) as mock_servers:
            url = mock_servers.expected[0]["url"]
            assert user_client.post("/check", {"url": url}).status_code == 200
            assert "listed just now" in user_client.post("/publish", {"source": url}).text
