"""Switching a host between profiles, sites and modes, and unsync."""

import subprocess
from types import SimpleNamespace

from marketplace.client.profile import load_cached_profile
from marketplace.client.state_directory import StateDirectory
from tests.marketplace.client.support import USER_CONFIG, build_package_server, build_remote_server, build_secret_input
from tests.support.waiting import wait_until


def test_profile_replaces_previous_profile_unless_keep(client_env, stub_site):
    client_env.get_config_path(content=USER_CONFIG)
    stub_site.set_profile(build_remote_server("weather"), build_remote_server("both"))
    stub_site.set_profile(
        build_package_server("files"), build_remote_server("both", "http://127.0.0.1:9/other"), profile="coding"
    )
    client_env.run_sync()
    assert "replaces default" in client_env.run_sync("--profile", "coding")
    assert list(client_env.read_entries()) == ["mine", "both", "files"]
    assert client_env.read_entries()["both"]["url"].endswith("/other")
    assert "another profile or site: both, files" in client_env.run_sync("--keep")
    assert list(client_env.read_entries()) == ["mine", "both", "files", "weather"]
    client_env.run_sync()
    assert list(client_env.read_entries()) == ["mine", "both", "weather"]


def test_bare_sync_of_empty_default_keeps_current_profile(client_env, stub_site):
    stub_site.set_profile(build_package_server("files"), profile="coding")
    client_env.run_sync("--profile", "coding")
    assert "still uses the profile coding" in client_env.run_sync()
    assert list(client_env.read_entries()) == ["files"]
    client_env.run_sync("--profile", "default")
    assert client_env.read_entries() == {}


def test_entries_of_other_site_are_kept_unless_only(client_env, stub_site):
    stub_site.set_profile(build_remote_server("weather"))
    client_env.run_sync(PLAZA_URL=stub_site.url.replace("127.0.0.1", "localhost"))
    stub_site.set_profile(build_package_server("files"))
    assert "another profile or site: weather" in client_env.run_sync()
    client_env.run_sync("--only")
    assert list(client_env.read_entries()) == ["files"]


def test_gateway_mode_is_saved_per_host(client_env, stub_site):
    stub_site.set_profile(build_remote_server("weather"))
    stub_site.set_profile(profile="coding")
    client_env.run_sync("--lazy")
    client_env.run_sync("--no-gateway", "--dry-run")
    assert "still uses the gateway" in client_env.run_sync("--host", "windsurf")
    assert client_env.get_entry_command("plaza")[1:3] == ["connect", "--lazy"]
    assert list(client_env.read_entries("windsurf")) == ["weather"]
    client_env.run_sync("--profile", "coding")
    assert list(client_env.read_entries()) == ["plaza-coding"]


def test_watch_does_not_undo_concurrent_sync(client_env, stub_site, monkeypatch):
    stub_site.set_profile(build_remote_server("weather"))
    stub_site.set_profile(build_package_server("files"), profile="coding")
    concurrent_syncs = [["--host", "windsurf", "--gateway"], ["--host", "cursor", "--profile", "coding"]]

    def run_concurrent_sync(seconds):
        if not concurrent_syncs:
            raise KeyboardInterrupt
        assert client_env.start("sync", *concurrent_syncs.pop(), stdout=subprocess.DEVNULL).wait() == 0

    monkeypatch.setattr("marketplace.client.sync.runner.time", SimpleNamespace(sleep=run_concurrent_sync))
    assert (
        client_env.run_sync("--host", "windsurf", "--watch", "--no-gateway").count("still uses the profile coding") == 1
    )
    assert (list(client_env.read_entries()), list(client_env.read_entries("windsurf"))) == (["files"], ["plaza"])


def test_gateway_replaces_entries_and_no_gateway_restores_them(client_env, stub_site):
    client_env.get_config_path(content=USER_CONFIG)
    stub_site.set_profile(build_remote_server("weather"), build_package_server("files"))
    client_env.run_sync()
    direct_config = client_env.get_config_path().read_text()
    client_env.run_sync("--gateway")
    assert list(client_env.read_entries()) == ["mine", "plaza"]
    assert client_env.get_entry_command("plaza")[1:] == [
        "connect",
        "--site",
        stub_site.url,
        "--home",
        str(client_env.state_directory),
    ]
    state_directory = StateDirectory(client_env.state_directory)
    assert len(load_cached_profile(state_directory, stub_site.url, "default", with_capabilities=True).servers) == 2
    client_env.run_sync("--no-gateway", PLAZA_TOKEN=None)
    assert client_env.get_config_path().read_text() == direct_config


def test_watch_survives_outage_and_approves_nothing(client_env, stub_site):
    client_env.get_config_path(content=USER_CONFIG)
    stub_site.response_override = (503, b"")
    process = client_env.start("sync", "--watch", "--interval", "0.1", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    try:
        wait_until(lambda: stub_site.requests)
        stub_site.set_profile(build_remote_server("weather", pending={"id": "7", "summary": ["+ tool erase"]}))
        stub_site.response_override = None
        wait_until(lambda: "weather" in client_env.read_entries())
        wait_until(lambda: stub_site.requests[-1][2] == stub_site.requests[-2][2] == 304)
        stub_site.response_override = (401, {"error": "Revoked."})
        output = process.communicate(timeout=90)[0]
    finally:
        process.kill()
    assert output.count("still watching") == 1
    assert output.count("+ tool erase") == 1
    assert (process.returncode, {method for method, *_ in stub_site.requests}) == (1, {"GET"})


def test_unsync_restores_files_without_site(client_env, stub_site):
    client_env.get_config_path(content=USER_CONFIG)
    client_env.get_config_path("codex", 'model = "o3" # mine\n')
    stub_site.set_profile(build_remote_server("weather"), build_package_server("files", build_secret_input("KEY")))
    client_env.run_sync("--host", "jetbrains")
    client_env.get_output("sync", "--host", "codex", "--gateway")
    stub_site.response_override, before = (503, b""), client_env.read_files()
    assert "would remove weather, files" in client_env.get_output("unsync", "--dry-run")
    assert client_env.read_files() == before

    assert "Cursor" not in client_env.get_output("unsync", "--host", "codex", PLAZA_URL=None, PLAZA_TOKEN=None)
    assert "in the host's settings" in client_env.get_output("unsync")
    assert (client_env.get_config_path().read_text(), client_env.get_config_path("codex").read_text()) == (
        USER_CONFIG,
        'model = "o3" # mine\n',
    )
    assert "No host has an entry" in client_env.get_output("unsync")
    stub_site.response_override = None
    assert "added weather, files" in client_env.get_output("sync", "--host", "codex")


def test_failed_unsync_keeps_gateway_mode(client_env, stub_site):
    stub_site.set_profile(build_remote_server("weather"))
    client_env.run_sync("--gateway")
    written = client_env.get_config_path().read_text()
    client_env.get_config_path(content="{")
    client_env.get_output("unsync", status=1)
    client_env.get_config_path(content=written)
    client_env.run_sync()
    assert list(client_env.read_entries()) == ["plaza"]
