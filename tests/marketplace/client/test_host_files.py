"""Sync changes only the config entries that it wrote."""

import json
import os
import shutil
import stat
import subprocess
import tempfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from marketplace.client.config_editors.config_file import ConfigFile
from marketplace.client.managed_entries import ManagedEntryState
from tests.marketplace.client import documents
from tests.marketplace.client.support import USER_CONFIG, ClientEnvironment, build_package_server, build_remote_server

TEXTS = {
    "claude-code": documents.generate_json_text(has_comments=False, key="mcpServers"),
    "zed": documents.generate_json_text(has_comments=True, key="context_servers"),
    "codex": documents.generate_toml_text(key="mcp_servers"),
    "goose": documents.generate_yaml_text(is_list=False, key="extensions"),
    "continue": documents.generate_yaml_text(is_list=True, key="mcpServers"),
}


@pytest.mark.parametrize("host", TEXTS)
@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(data=st.data(), has_bom=st.booleans())
@pytest.mark.slow
def test_sync_is_idempotent_and_removal_restores_file(stub_site, tmp_path, host, data, has_bom):
    client_env = ClientEnvironment(tempfile.mkdtemp(dir=tmp_path), stub_site.url)
    original = data.draw(TEXTS[host]).encode("utf-8-sig" if has_bom else "utf-8")
    file = client_env.get_config_path(host, original)

    stub_site.set_profile(build_remote_server("weather"), build_package_server("files"))
    assert "added weather, files" in client_env.get_output("sync", "--host", host)
    assert b"files@1.0.0" in file.read_bytes()
    files_before = client_env.read_files()
    client_env.get_output("sync", "--host", host)
    assert client_env.read_files() == files_before

    for servers in [build_remote_server("weather", "http://127.0.0.1:9/moved")], []:
        stub_site.set_profile(*servers)
        client_env.get_output("sync", "--host", host)
    assert file.read_bytes() == original


def test_sync_preserves_symlink_and_mode_and_writes_private_backup(client_env, stub_site):
    real_path = client_env.home / "dotfiles.json"
    real_path.write_text(USER_CONFIG)
    real_path.chmod(0o640)
    client_env.get_config_path().parent.mkdir()
    client_env.get_config_path().symlink_to("../dotfiles.json")
    for version in range(13):
        stub_site.set_profile(build_remote_server("weather", f"http://127.0.0.1:9/{version}"))
        client_env.run_sync()
    assert client_env.get_config_path().is_symlink()
    assert stat.S_IMODE(real_path.stat().st_mode) == 0o640
    assert list(client_env.read_entries()) == ["mine", "weather"]
    backups = sorted(client_env.state_directory.rglob("*.bak"))
    assert (len(backups), backups[0].read_text()) == (11, USER_CONFIG)
    assert stat.S_IMODE(backups[0].stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("content", "mode", "message"),
    [
        ('{\n"mcpServers": {\n"a": }', 0o644, "line 3"),
        (USER_CONFIG.encode("utf-16"), 0o644, "invalid UTF-8"),
        (USER_CONFIG, 0o444, "read-only"),
    ],
)
def test_sync_skips_uneditable_file_and_updates_other_hosts(client_env, stub_site, content, mode, message):
    file = client_env.get_config_path(content=content)
    file.chmod(mode)
    before = file.read_bytes()
    stub_site.set_profile(build_remote_server("weather"))
    assert message in client_env.run_sync("--host", "windsurf", status=1)
    assert file.read_bytes() == before
    assert list(client_env.read_entries("windsurf")) == ["weather"]


def test_sync_preserves_user_entry_with_same_name(client_env, stub_site):
    file = client_env.get_config_path(content=USER_CONFIG)
    stub_site.set_profile(build_remote_server("mine"))
    assert "entries with the same name: mine" in client_env.run_sync()
    stub_site.set_profile()
    client_env.run_sync()
    assert file.read_text() == USER_CONFIG


@pytest.mark.parametrize("edit", ['"timeout": 5, "url"', '/* keep */ "url"'])
def test_sync_preserves_edited_entry_on_update_and_removal(client_env, stub_site, edit):
    stub_site.set_profile(build_remote_server("weather"))
    client_env.run_sync()
    edited = client_env.get_config_path().read_text().replace('"url"', edit)
    client_env.get_config_path(content=edited)
    for servers in [build_remote_server("weather", "http://127.0.0.1:9/moved")], []:
        stub_site.set_profile(*servers)
        assert "entries that you edited: weather" in client_env.run_sync()
        assert client_env.get_config_path().read_text() == edited


def test_sync_accepts_yaml_entry_without_json_equivalent(client_env, stub_site):
    file = client_env.get_config_path("goose", "extensions:\n  mine: {envs: {1: a, b: 2020-01-01}}\n")
    stub_site.set_profile(build_remote_server("weather"))
    client_env.get_output("sync", "--host", "goose")
    assert file.read_text().startswith("extensions:\n  mine: {envs: {1: a, b: 2020-01-01}}\n  weather:")


def test_sync_manages_entries_after_host_reformats_file(client_env, stub_site):
    stub_site.set_profile(build_package_server("files"), build_remote_server("weather"))
    client_env.run_sync()
    entries = {key: dict(sorted(entry.items())) for key, entry in client_env.read_entries().items()}
    client_env.get_config_path(content=json.dumps({"mcpServers": entries}))
    stub_site.set_profile(build_remote_server("weather"))
    client_env.run_sync()
    assert list(client_env.read_entries()) == ["weather"]


@pytest.mark.parametrize(
    "corrupt_state", [shutil.rmtree, lambda directory: [path.write_text("{") for path in directory.iterdir()]]
)
def test_sync_without_state_removes_nothing_until_adopt(client_env, stub_site, corrupt_state):
    stub_site.set_profile(build_remote_server("weather"), build_package_server("files"))
    client_env.run_sync()
    corrupt_state(client_env.state_directory / "written")
    stub_site.set_profile(build_remote_server("weather"))
    assert "not written by sync: weather" in client_env.run_sync()
    assert list(client_env.read_entries()) == ["weather", "files"]
    client_env.run_sync("--adopt")
    stub_site.set_profile()
    client_env.run_sync()
    assert list(client_env.read_entries()) == ["files"]


def test_sync_rejects_state_from_newer_version(client_env, stub_site):
    stub_site.set_profile(build_remote_server("weather"))
    client_env.run_sync()
    next((client_env.state_directory / "written").iterdir()).write_text('{"version": 2}')
    assert "newer version of Plaza" in client_env.run_sync(status=1)


@pytest.mark.parametrize("is_written", [False, True])
def test_sync_recovers_from_crash_between_state_and_config_writes(client_env, stub_site, monkeypatch, is_written):
    client_env.get_config_path(content=USER_CONFIG)
    stub_site.set_profile(build_remote_server("weather"), build_remote_server("gone"))
    client_env.run_sync()
    stub_site.set_profile(build_remote_server("weather", "http://127.0.0.1:9/moved"), build_package_server("files"))
    replace = ConfigFile.replace_content

    def simulate_crash(file, content):
        if is_written:
            replace(file, content)
        raise SystemExit(9)

    with monkeypatch.context() as patch:
        patch.setattr(ConfigFile, "replace_content", simulate_crash)
        client_env.run_sync(status=9)
    stub_site.set_profile()
    client_env.run_sync()
    assert client_env.get_config_path().read_text() == USER_CONFIG


def test_sync_preserves_concurrent_write_by_host(client_env, stub_site, monkeypatch):
    file = client_env.get_config_path(content=USER_CONFIG)
    save = ManagedEntryState.save_record

    def save_after_host_write(*arguments):
        monkeypatch.undo()
        file.write_text(USER_CONFIG.replace('"mine"', '"late"'))
        save(*arguments)

    monkeypatch.setattr(ManagedEntryState, "save_record", save_after_host_write)
    stub_site.set_profile(build_remote_server("weather"))
    client_env.run_sync()
    assert list(client_env.read_entries()) == ["late", "weather"]
    assert os.listdir(file.parent) == [file.name]  # noqa: PTH208


def test_concurrent_syncs_lose_no_entry(client_env, stub_site):
    names = ["a", "b", "c", "d"]
    for name in names:
        stub_site.set_profile(build_remote_server(name), profile=name)
    processes = [
        client_env.start("sync", "--host", "cursor", "--keep", "-p", name, stdout=subprocess.DEVNULL) for name in names
    ]
    assert [process.wait() for process in processes] == [0] * 4
    assert sorted(client_env.read_entries()) == names
    stub_site.set_profile()
    client_env.run_sync("--only")
    assert client_env.read_entries() == {}
