"""A client state directory of the released commit keeps its entries, secrets and approvals."""

import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from registry.hosts import jsonc
from tests.upgrade.conftest import PACKAGE_KEY, USER_FILES

pytestmark = [pytest.mark.one_database, pytest.mark.slow]


@pytest.fixture
def computer(upgrade_state, tmp_path, monkeypatch):
    """Restored after each test, so that every test starts from what the release wrote."""
    home = upgrade_state.computer.home
    shutil.copytree(home, tmp_path / "home")
    monkeypatch.syspath_prepend(home)  # For `file_keyring`.
    yield upgrade_state.computer
    shutil.rmtree(home)
    shutil.copytree(tmp_path / "home", home)


@contextmanager
def start_entry(computer, host, key):
    """Start a host file's entry as the host would, and yield a function that sends it one request."""

    def send_message(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

    def send_request(method, **params):
        send_message(id=1, method=method, params=params)
        messages = (json.loads(line) for line in process.stdout if line.startswith("{"))
        response = next(message for message in messages if "method" not in message)
        return response.get("result") or response["error"]

    entry = jsonc.parse_jsonc(computer.get_config_path(host).read_text("utf-8-sig"))["mcpServers"][key]
    env = {name: computer.env[name] for name in ("HOME", "PATH", "PYTHONPATH")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([entry["command"], *entry["args"]], env=env, text=True, **pipes) as process:
        client_info = {"name": "host", "version": "1"}
        send_request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client_info)
        send_message(method="notifications/initialized")
        yield send_request


def test_run_entries_get_their_stored_secrets_and_values(computer):
    with start_entry(computer, "cursor", "files") as send_request:
        environment = send_request("tools/call", name="environment")["structuredContent"]
    assert (environment["FILES_KEY"], environment["ROOT"]) == (PACKAGE_KEY, "/srv")
    with start_entry(computer, "cursor", "private") as send_request:
        assert send_request("tools/call", name="list_documents")["content"][0]["text"] == "called at /private"


def test_gateway_entry_keeps_approvals_and_disabled_tools(computer):
    (review,) = json.loads(computer.run("connect", "--review", "--json").stdout)
    assert ["wipe" in json.dumps(change) for change in review["changes"]] == [True]
    with start_entry(computer, "windsurf", "plaza") as send_request:
        tool_names = {tool["name"] for tool in send_request("tools/list")["tools"]}
        assert tool_names == {"files__read", "files__write", "private__list_documents", "weather__forecast"}
        assert send_request("tools/call", name="files__write")["content"][0]["text"] == "files write"
        assert send_request("tools/call", name="weather__forecast")["content"][0]["text"] == "called at /weather"


@pytest.mark.parametrize("sync_first", [False, True])
def test_unsync_restores_the_users_files(computer, sync_first):
    assert all(computer.get_config_path(host).read_bytes() != content for host, content in USER_FILES.items())
    if sync_first:
        computer.run("sync", "--host", ",".join(USER_FILES))
        test_run_entries_get_their_stored_secrets_and_values(computer)
    computer.run("unsync", "--yes")
    assert {host: computer.get_config_path(host).read_bytes() for host in USER_FILES} == USER_FILES
