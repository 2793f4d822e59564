"""The entries and output of sync, for valid and invalid site responses."""

import json

import pytest

from registry.hosts.loader import load_hosts
from tests.marketplace.client.support import (
    USER_CONFIG,
    build_package_server,
    build_profile_server,
    build_remote_server,
    build_secret_input,
    get_secret_variable,
)

FILE_HOST_IDS = [host.id for host in load_hosts().values() if host.get_default_config_paths()]


def test_sync_writes_only_installed_hosts(client_env, stub_site):
    stub_site.set_profile(build_remote_server("weather"))
    assert "No installed host was found" in client_env.get_output("sync")
    for host in ("codex", "zed"):
        client_env.get_config_path(host).parent.mkdir(parents=True)
    client_env.get_output("sync")
    assert [host for host in FILE_HOST_IDS if client_env.get_config_path(host).exists()] == ["codex", "zed"]


def test_sync_writes_selected_host_that_is_not_installed(client_env, stub_site):
    stub_site.set_profile(
        build_remote_server("weather"),
        build_remote_server("old", transport="sse"),
        build_package_server("files", build_secret_input("KEY")),
    )
    report = json.loads(client_env.get_output("sync", "--json", "--host", ",".join(FILE_HOST_IDS)))
    assert [host["entries"] for host in report["hosts"]] == [{"added": ["weather", "old", "files"]}] * len(
        FILE_HOST_IDS
    )
    assert not any("url" in entry for entry in client_env.read_entries("claude-desktop").values())
    assert "schema:" in client_env.get_config_path("continue").read_text()
    assert "Choose one of" in client_env.get_output("sync", "--host", "emacs", status=1)


def test_host_without_file_gets_link_or_snippet(client_env, stub_site):
    stub_site.set_profile(build_remote_server("weather"))
    output = client_env.get_output("sync", "--host", "cherry-studio", "--host", "jetbrains")
    assert "cherrystudio://mcp/install?servers=" in output
    assert '"url": "http://127.0.0.1:9/weather"' in output
    assert output.count("has no config file that sync can edit") == 2


def test_dry_run_prints_diff_without_user_keys_and_writes_nothing(client_env, stub_site):
    client_env.get_config_path(content=USER_CONFIG)
    stub_site.set_profile(build_remote_server("weather"), build_package_server("files", build_secret_input("KEY")))
    before = client_env.read_files()
    output = client_env.run_sync(
        "--dry-run", **{get_secret_variable(build_package_server("files", build_secret_input("KEY"))): "hunter2"}
    )
    assert '+      "url": "http://127.0.0.1:9/weather"' in output
    assert "my-own-key" not in output
    assert client_env.read_files() == before


@pytest.mark.parametrize(
    "response",
    [
        (500, b"oops"),
        (200, b""),
        (200, {}),
        (200, b"<html>Sign in to this network</html>"),
        (200, {"count": 2, "servers": []}),
        (200, b'{"count": 0, "servers": [', {"Content-Length": 100}),
        (204, b""),
        (302, b"", {"Location": "/elsewhere"}),
        (401, {"error": "Revoked."}),
        (404, {"error": "No such profile."}),
        (429, {"error": "Slow down."}),
    ],
)
def test_failed_empty_or_partial_response_changes_nothing(client_env, stub_site, response):
    stub_site.set_profile(build_remote_server("weather"), build_package_server("files"))
    client_env.run_sync()
    before = client_env.read_files()
    stub_site.response_override = response
    assert "Error: " in client_env.run_sync(status=1)
    assert client_env.read_files() == before
    assert len(stub_site.requests) == 2


@pytest.mark.parametrize(
    "invalid_server", [None, {"name": "com.example/files"}, build_profile_server("files", {"packages": [{}]})]
)
def test_invalid_server_keeps_its_entry_and_others_sync(client_env, stub_site, invalid_server):
    stub_site.set_profile(build_package_server("files"))
    client_env.run_sync()
    stub_site.set_profile(invalid_server, build_remote_server("weather"))
    assert "was skipped" in client_env.run_sync()
    assert list(client_env.read_entries()) == ["files", "weather"]


def test_server_without_required_value_is_skipped_with_hint(client_env, stub_site):
    stub_site.set_profile(build_package_server("files", {"name": "ROOT", "isRequired": True}))
    assert "plaza add com.example/files --set ROOT=VALUE" in client_env.run_sync()
    assert not client_env.get_config_path().exists()


def test_http_package_is_started_by_plaza_run(client_env, stub_site):
    stub_site.set_profile(build_package_server("files", transport={"type": "sse", "url": "http://localhost:9/sse"}))
    assert "keep it running" not in client_env.run_sync()
    assert client_env.get_entry_command("files")[1:3] == ["run", "com.example/files"]


def test_unchanged_profile_is_served_from_cache(client_env, stub_site):
    stub_site.set_profile(build_remote_server("weather"))
    client_env.run_sync()
    client_env.get_config_path().unlink()
    client_env.run_sync()
    assert [status for *_, status in stub_site.requests] == [200, 304]
    assert list(client_env.read_entries()) == ["weather"]


def test_paused_server_is_removed_until_resumed(client_env, stub_site):
    for paused, keys in (False, ["weather"]), (True, []), (False, ["weather"]):
        stub_site.set_profile(build_remote_server("weather", paused=paused, pause_reason="It is down."))
        assert ("is paused. It is down." in client_env.run_sync()) == paused
        assert list(client_env.read_entries()) == keys


def test_disabled_tools_use_host_filter_or_plaza_run(client_env, stub_site):
    listing = {"tools": [{"name": "read"}, {"name": "erase"}]}
    stub_site.set_profile(build_remote_server("files", disabled_tools=["erase"], snapshot="abc", listing=listing))
    client_env.run_sync("--host", "gemini-cli", "--host", "copilot-cli")
    assert client_env.read_entries("gemini-cli")["files"]["excludeTools"] == ["erase"]
    assert client_env.read_entries("copilot-cli")["files"]["tools"] == ["read"]
    assert client_env.get_entry_command("files")[1:3] == ["run", "com.example/files"]


def test_control_characters_from_site_are_escaped(client_env, stub_site):
    text = "a\x1b]0;title\x07\r\u202e\ud800\0b"
    change = {"id": 1, "version": text, "summary": [text], "url": text}
    stub_site.set_profile(
        build_remote_server("a", pending=change),
        build_remote_server("b", paused=True, pause_reason=text),
        {"name": text},
    )
    output = client_env.run_sync()
    stub_site.response_override = (
        200,
        {"count": text, "results": [{"name": text, "description": text, "status": text}]},
    )
    output += client_env.get_output("search", "a")
    stub_site.response_override = (400, {"error": text})
    output += client_env.run_sync(status=1)
    assert output.count(r"a\x1b]0;title") == 10
    assert output.replace("\n", "").isprintable()


def test_list_shows_cached_profile_if_site_is_unavailable(client_env, stub_site):
    stub_site.set_profile(build_remote_server("weather"))
    client_env.run_sync()
    stub_site.response_override = (503, b"")
    result = client_env.run("list")
    assert "weather  com.example/weather 1.0.0" in result.stdout
    assert "cached profile from the last sync" in result.stderr
