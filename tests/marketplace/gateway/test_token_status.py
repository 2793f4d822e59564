"""A rejected token stops the calls of `plaza connect` and `plaza run`; an outage of the site does not."""

from datetime import UTC, datetime, timedelta

import pytest

from marketplace.profiles.services import profiles
from tests.marketplace.accounts.support import make_token, make_user
from tests.marketplace.gateway.support import MockPackage, get_text, make_listing
from tests.support.waiting import wait_until

pytestmark = pytest.mark.one_database

UNAUTHORIZED_RESPONSE = (401, {"error": "This token was revoked."})


@pytest.fixture
def package(client_env, stub_site):
    package = MockPackage(client_env, "files", make_listing("read", resources=[{"uri": "file:///a", "name": "a"}]))
    stub_site.set_profile(package.item)
    return package


@pytest.fixture(params=["connect", "run"])
def start_host(request, connect, run_server):
    """Return a function that starts the command, and returns its host and a function that calls the tool."""

    def start_command(**environment):
        is_gateway = request.param == "connect"
        host = connect(env=environment) if is_gateway else run_server("files", env=environment)
        return host, lambda: host.get_tool_text("files__read" if is_gateway else "read")

    return start_command


@pytest.mark.slow
def test_rejected_token_stops_calls_until_accepted_again(stub_site, package, start_host):
    host, call_tool = start_host()
    assert call_tool() == "files read"
    stub_site.response_override = UNAUTHORIZED_RESPONSE
    wait_until(lambda: "rejected the token (This token was revoked)" in call_tool(), 20)
    call_count = package.get_events("method").count("tools/call")
    assert "plaza login" in call_tool()
    assert "rejected the token" in get_text(host.send_request("resources/read", uri="file:///a"))
    assert not host.send_request("tools/list").get("tools")
    assert package.get_events("method").count("tools/call") == call_count

    stub_site.response_override = None
    wait_until(lambda: call_tool() == "files read")


@pytest.mark.parametrize("token", ["plaza_test", None])
def test_token_error_applies_after_a_restart_without_the_site(client_env, stub_site, package, connect, token):
    client_env.run_sync()
    host = connect()
    stub_site.response_override = UNAUTHORIZED_RESPONSE
    wait_until(lambda: not host.list_tools(), 20)
    stub_site.response_override = (503, b"")

    assert "rejected the token" in connect(env={"PLAZA_TOKEN": token}).get_tool_text("files__read")
    assert "rejected the token" in client_env.get_output("run", "files", status=1, PLAZA_TOKEN=token)
    assert "rejected the token" in client_env.get_output("connect", "--check", status=1, PLAZA_TOKEN=token)
    assert package.get_events("pid") == []


def test_error_for_another_token_stops_no_calls(client_env, stub_site, package, start_host):
    client_env.run_sync("--gateway")
    assert "rejected the token" in client_env.get_output("run", "files", status=1, PLAZA_TOKEN="plaza_typo")
    stub_site.stop()
    assert [start_host(PLAZA_TOKEN=token)[1]() for token in ("plaza_test", None)] == ["files read"] * 2


@pytest.mark.slow
def test_outage_or_error_page_stops_no_calls(client_env, stub_site, package, start_host):
    client_env.run_sync("--gateway")
    for stub_site.response_override in [
        (500, {"error": "Internal error."}),
        (401, b"<h1>Sign in to the proxy</h1>"),
        (401, {"error": "Unauthorized"}, {"WWW-Authenticate": 'Basic realm="proxy"'}),
        (403, b"<h1>Blocked</h1>"),
        (404, b"<h1>Not found</h1>"),
        (407, {"error": "Proxy authentication required"}),
    ]:
        assert start_host()[1]() == "files read"
        assert stub_site.requests[-1][2] == stub_site.response_override[0]


@pytest.mark.slow
def test_new_login_resumes_calls(client_env, stub_site, package, start_host):
    client_env.run_sync("--gateway")
    stub_site.response_override = (200, {"username": "ada", "scopes": ["sync"]})
    client_env.get_output("login", stub_site.url, PLAZA_TOKEN="plaza_old")
    stub_site.response_override = (503, b"")
    _, call_tool = start_host(PLAZA_TOKEN=None)
    stub_site.response_override = None
    wait_until(lambda: "rejected the token" in call_tool(), 20)
    client_env.get_output("login", stub_site.url)
    wait_until(lambda: call_tool() == "files read")


@pytest.mark.parametrize(("day_count", "expected_count"), [(3, 1), (30, 0)])
@pytest.mark.slow
def test_expiry_is_announced_once(stub_site, package, start_host, day_count, expected_count):
    expires_at = datetime.now(UTC) + timedelta(days=day_count)
    stub_site.response_override = (
        200,
        {"count": 1, "servers": [package.item]},
        {"Plaza-Token-Expires": expires_at.isoformat()},
    )
    host, call_tool = start_host()
    wait_until(lambda: call_tool() == "files read" and len(stub_site.requests) > 1, 20)
    assert host.log_path.read_text().count(f"expires on {expires_at:%Y-%m-%d}") == expected_count


@pytest.mark.parametrize("action", ["revoke", "deactivate"])
def test_real_site_warns_of_expiry_and_rejects_token(live_server, client_env, connect, action):
    user = make_user("ada")
    profiles.get_or_create_profile(user, "default")
    environment = {"PLAZA_URL": live_server.url, "PLAZA_TOKEN": make_token(user, "sync")}
    user.tokens.update(expires_at=datetime.now(UTC) + timedelta(days=1))
    host = connect("--lazy", env=environment)
    assert "expires on" in wait_until(lambda: host.get_notifications("notifications/message"), 20)[0]["data"]
    if action == "revoke":
        user.tokens.all().delete()
    else:
        type(user).objects.update(is_active=False)
    wait_until(lambda: "rejected the token" in host.get_tool_text("find_tools", query="weather"), 20)


def test_deleted_profile_is_not_served_after_a_restart_without_the_site(client_env, stub_site, package, connect):
    client_env.run_sync()
    host = connect()
    assert host.list_tools()
    stub_site.response_override = (404, {"error": "There is no such profile."})
    wait_until(lambda: not host.list_tools(), 20)
    stub_site.response_override = (503, b"")

    assert not connect().send_request("tools/list").get("tools")
    assert "is not in the profile" in client_env.get_output("run", "files", status=1)
    stub_site.response_override = None
    assert connect().get_tool_text("files__read") == "files read"
