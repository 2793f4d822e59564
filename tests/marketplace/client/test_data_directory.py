"""A package's data survives its updates."""

import os
from pathlib import Path

import pytest

from tests.marketplace.client.support import build_profile_server

PACKAGE = "@modelcontextprotocol/server-memory"


def build_memory_server(version="1.0.0", variables=(), **fields):
    spec = {"registryType": "npm", "identifier": PACKAGE, "version": version, "environmentVariables": list(variables)}
    return build_profile_server("memory", {"packages": [spec]}, **fields)


def write_cached_file(cache, digest, content, name="memory.jsonl", modified_at=None):
    path = cache / "_npx" / digest / "node_modules" / PACKAGE / "dist" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    if modified_at:
        os.utime(path, (modified_at, modified_at))
    return path


def get_memory_path(client_env):
    return Path(client_env.start_package("memory")["env"]["MEMORY_FILE_PATH"])


def test_data_file_path_is_stable_across_updates(client_env, stub_site):
    stub_site.set_profile(build_memory_server())
    client_env.run_sync()
    get_memory_path(client_env).write_text("entities")
    stub_site.set_profile(build_memory_server("2.0.0"))
    client_env.run_sync()
    client_env.get_output("unsync")
    client_env.run_sync()
    assert get_memory_path(client_env).read_text() == "entities"


@pytest.mark.parametrize("name", ["memory.jsonl", "memory.json"])
def test_sync_copies_newest_cached_file_and_reports_others(client_env, stub_site, name):
    older = write_cached_file(client_env.home / ".npm", "a", "older", modified_at=1000)
    newer = write_cached_file(client_env.home / ".npm", "b", "newer", name, modified_at=2000)
    write_cached_file(client_env.home / ".npm", "c", "")
    stub_site.set_profile(build_memory_server())
    before = client_env.read_files()
    client_env.run_sync("--dry-run")
    assert client_env.read_files() == before

    assert str(older) in client_env.run_sync()
    assert get_memory_path(client_env).read_text() == newer.read_text() == "newer"
    assert str(older) not in client_env.run_sync()


def test_sync_copies_later_cache_writes_unless_both_files_changed(client_env, stub_site):
    cached = write_cached_file(client_env.home / ".npm", "a", "first")
    stub_site.set_profile(build_memory_server())
    client_env.run_sync()
    cached.write_text("written before the host restarted")
    client_env.run_sync()
    path = get_memory_path(client_env)
    assert path.read_text() == "written before the host restarted"

    path.write_text("current")
    cached.write_text("conflicting")
    assert str(cached) in client_env.run_sync()
    assert path.read_text() == "current"
    path.unlink()
    client_env.run_sync()
    assert not path.exists()


def test_gateway_copies_from_cache_reported_by_npm(client_env, stub_site):
    write_cached_file(client_env.home / "cache", "a", "entities")
    client_env.install_program("npm", f"print({str(client_env.home / 'cache')!r})")
    client_env.install_program(
        "npx", "import os, sys; sys.exit(open(os.environ['MEMORY_FILE_PATH']).read() + ' found')"
    )
    stub_site.set_profile(build_memory_server())
    assert "entities found" in client_env.run_process("connect", "--check").stdout


def test_relative_data_path_is_relocated_and_absolute_path_is_kept(client_env, stub_site):
    write_cached_file(client_env.home / ".npm", "a", "entities", "work.jsonl")
    variables = [{"name": "MEMORY_FILE_PATH"}]
    stub_site.set_profile(build_memory_server(variables=variables, values={"MEMORY_FILE_PATH": "work.jsonl"}))
    client_env.run_sync()
    assert get_memory_path(client_env).read_text() == "entities"

    path = client_env.home / "work.jsonl"
    stub_site.set_profile(build_memory_server(variables=variables, values={"MEMORY_FILE_PATH": str(path)}))
    client_env.run_sync()
    assert get_memory_path(client_env) == path
    assert not path.exists()
