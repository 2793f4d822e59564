"""OAuth against an authorization server on loopback. The browser is a program that follows redirects."""

import json

import httpx
import pytest

from tests.marketplace.client.support import PLAZA_EXECUTABLE, build_remote_server
from tests.marketplace.client.test_run import HANDSHAKE_MESSAGES, LIST_TOOLS_REQUEST, encode_messages, run_command
from tests.support.waiting import wait_until

pytestmark = pytest.mark.one_database


@pytest.fixture
def oauth_profile(stub_site, demo_url):
    stub_site.set_profile(
        build_remote_server("private", f"{demo_url}/private/mcp"), build_remote_server("open", f"{demo_url}/http/mcp")
    )


@pytest.mark.slow
def test_oauth_tokens_survive_restart_and_are_refreshed(client_env, connect, demo_url, oauth_profile):
    client_env.install_program("browser", "import sys, urllib.request\nurllib.request.urlopen(sys.argv[1])")
    browser = {"BROWSER": str(client_env.bin / "browser")}
    host = connect(env=browser)
    wait_until(lambda: "private__add" in host.list_tools())
    sign_in_count = host.get_tool_text("private__times_seen", event="sign-ins")
    assert int(sign_in_count) > 0
    host.close()

    host = connect(env=browser)
    assert host.get_tool_text("private__times_seen", event="sign-ins") == sign_in_count
    httpx.post(f"{demo_url}/expire", trust_env=False, timeout=60)
    assert host.get_tool_text("private__times_seen", event="sign-ins") == sign_in_count
    token_paths = [path for path, content in client_env.read_files().items() if b"access-" in content]
    assert token_paths == [client_env.state_directory / "secrets.json"]
    assert token_paths[0].stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_authorization_url_is_shown_without_browser_and_other_servers_work(connect, oauth_profile):
    host = connect()
    (notification,) = wait_until(lambda: host.get_notifications("notifications/message"))
    assert host.call_tool("open__add", a=1, b=2)["structuredContent"] == {"total": 3}
    assert "private__add" not in host.list_tools()
    httpx.get(notification["data"].split()[-1], follow_redirects=True, trust_env=False, timeout=60)
    wait_until(lambda: "private__add" in host.list_tools())


@pytest.mark.slow
def test_two_gateways_share_one_oauth_flow(client_env, connect, oauth_profile):
    client_env.install_program("browser", "import os\nopen(os.path.expanduser('~/tabs'), 'a').write('tab ')")
    hosts = [connect(env={"BROWSER": str(client_env.bin / "browser")}) for _ in range(2)]
    wait_until(lambda: all(host.get_notifications("notifications/message") for host in hosts))
    (url,) = {host.get_notifications("notifications/message")[0]["data"].split()[-1] for host in hosts}
    httpx.get(url, follow_redirects=True, trust_env=False, timeout=60)
    wait_until(lambda: all("private__add" in host.list_tools() for host in hosts))
    tabs = client_env.home / "tabs"
    assert wait_until(lambda: tabs.exists() and tabs.read_text()) == "tab "


def test_plaza_run_supports_oauth(client_env, demo_url, oauth_profile):
    client_env.install_program("browser", "import sys, urllib.request\nurllib.request.urlopen(sys.argv[1])")
    result = run_command(
        [PLAZA_EXECUTABLE, "run", "private"],
        encode_messages(*HANDSHAKE_MESSAGES, LIST_TOOLS_REQUEST),
        **client_env.build_environment(BROWSER="browser"),
    )
    assert "add" in [tool["name"] for tool in json.loads(result.stdout.splitlines()[-1])["result"]["tools"]]
