import json
import os
import socket
import subprocess
import tempfile

import httpx
import pytest

from registry.sandbox import packages, selftest
from registry.sandbox.bubblewrap import create_workspace
from registry.sandbox.failure_classifier import classify_failure
from registry.sandbox.index_proxy import PORT, IndexProxy
from registry.sandbox.indexes import PackageIndex
from registry.sandbox.probe import probe_package
from tests.registry.hosts.support import make_named, make_positionals
from tests.registry.sandbox.index import PATH_TOKEN, build_package_entry

pytestmark = [pytest.mark.needs("bwrap", "npm"), pytest.mark.one_database]

NAME = "io.example/test"


@pytest.mark.slow
def test_slow_server_gets_placeholders_and_ownership_is_verified(index):
    body = """console.log("Welcome!"); await new Promise(done => setTimeout(done, 3200));
    Object.assign(observed, {arguments: process.argv.slice(2), key: process.env.API_KEY});
    observed.extra = "EXTRA" in process.env;"""
    index.publish_npm("helper")
    package = index.publish_npm("slow", body, mcpName=NAME, dependencies={"helper": "^1"}) | {
        "version": "latest",
        "runtimeArguments": [{"type": "positional", "value": "serve"}],
        "packageArguments": [
            {"type": "named", "name": "--url", "isRequired": True},
            {"type": "named", "name": "--optional"},
            {
                "type": "positional",
                "value": "{where}/a",
                "variables": {"where": {"format": "filepath", "isRequired": True}},
            },
        ],
        "environmentVariables": [{"name": "API_KEY", "isRequired": True}, {"name": "EXTRA"}],
    }
    result = probe_package(package, NAME)
    assert (result.starts, result.is_ownership_verified, result.version) == (True, True, "1.0.0")
    assert json.loads(result.probe_result.capabilities["tools"][0]["description"]) == {
        "arguments": ["serve", "--url", "https://plaza-placeholder.invalid", "/tmp/work/a"],
        "key": "plaza-placeholder",
        "extra": False,
    }


def test_module_and_extras_match_exported_command(index):
    index.publish_pypi("helper")
    files = {"tides_cli.py": "import helper, sys, tides\nassert sys.argv[1:] == ['--mode', 'a']\ntides.main()"}
    package = index.publish_pypi(
        "tides", metadata='Provides-Extra: mcp\nRequires-Dist: helper; extra == "mcp"\n', files=files
    )
    package["runtimeArguments"] = make_positionals("--from", "tides[mcp]", "-m", "tides_cli")
    package["packageArguments"] = [make_named("mode", value="a")]

    result = probe_package(package, NAME)

    assert result.starts, result.stderr
    assert any("helper" in path for path in index.requests)


def test_package_without_executable_does_not_start(index):
    files = {"tides-1.0.0.dist-info/entry_points.txt": "[console_scripts]\nother-mcp = tides:main\n"}

    result = probe_package(index.publish_pypi("tides", files=files), NAME)

    assert (result.starts, result.error_message) == (
        False,
        "The package does not provide the executable that its command runs.",
    )


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"runtimeArguments": [make_named("--registry", value="http://127.0.0.1:9")]}, "does not define a command"),
        ({"registryBaseUrl": "http://127.0.0.1:9"}, "index that this site does not use"),
    ],
)
def test_package_of_another_index_is_not_installed_from_site_index(index, fields, expected_message):
    result = probe_package(index.publish_npm("tides") | fields, NAME)

    assert (result.starts, index.requests) == (None, [])
    assert expected_message in result.error_message


def test_registry_base_url_may_be_site_index(index):
    assert probe_package(index.publish_npm("tides") | {"registryBaseUrl": f"{index.url}/npm/"}, NAME).starts


@pytest.mark.parametrize(
    ("body", "starts", "expected_message", "stderr"),
    [
        ("1 / 0", False, "exited with status 1", "ZeroDivisionError: division by zero"),
        ("os.environ['WEATHER_API_KEY']", None, "requires a real credential", "KeyError: 'WEATHER_API_KEY'"),
        ("import socket; socket.create_connection(('127.0.0.1', 9))", None, "requires network access", "refused"),
    ],
)
def test_crash_is_distinguished_from_missing_requirement(index, body, starts, expected_message, stderr):
    result = probe_package(index.publish_pypi("failing", body, metadata=f"\n<!-- mcp-name: {NAME} -->"), NAME)
    assert (result.starts, result.is_ownership_verified) == (starts, True)
    assert expected_message in result.error_message
    assert result.stderr.endswith(stderr)


@pytest.mark.parametrize(
    ("stderr_tail", "expected"),
    [
        ("SyntaxError: Invalid or unexpected token", ""),
        ("ModuleNotFoundError: No module named 'tiktoken'", ""),
        ("Warning: API_KEY is not set\nImportError: cannot import name 'Server'", ""),
        ("Error: Cannot find module 'jsonwebtoken'\nRequire stack:", ""),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'data.json'", ""),
        ("Error: Cannot find module './build/Release/sqlite.node'", "install scripts"),
        ("ImportError: libGL.so.1: cannot open shared object file", "program"),
        ("Error: getaddrinfo ENOTFOUND api.example", "network"),
        ("KeyError: 'JIRA_HOST'", "real credential"),
        ("1 validation error for Settings\nhost\nField required", "real credential"),
        ("错误：请设置环境变量 MAP_KEY", "real credential"),
    ],
)
def test_classify_failure_detects_missing_requirement_in_stderr(stderr_tail, expected):
    result = classify_failure(stderr_tail)
    assert expected in result
    assert bool(result) == bool(expected)


@pytest.mark.parametrize("registry", ["npm", "pypi"])
def test_package_missing_from_index_is_inconclusive(index, registry):
    result = probe_package(build_package_entry(registry, "absent"), NAME)
    assert (result.starts, result.is_ownership_verified) == (None, None)
    assert "not found in the package index" in result.error_message
    assert PATH_TOKEN not in result.stderr


def test_nothing_is_installed_when_the_self_test_fails(index, monkeypatch, tmp_path):
    fake = tmp_path / "bwrap"
    fake.write_text("#!/bin/sh\necho 'bwrap: No permissions to create a new namespace' >&2\nexit 1\n")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    selftest.check_isolation.cache_clear()
    result = probe_package(index.publish_pypi("fine"), NAME)
    assert (result.starts, index.requests) == (None, [])
    assert result.error_message == "The sandbox could not start: bwrap: No permissions to create a new namespace."
    fake.unlink()
    assert selftest.run_self_test() == ""


@pytest.mark.parametrize(
    "fields",
    [
        *({"identifier": name} for name in ["--registry=x", "../x", "user/repo", "a.tgz", "a b", "a\n", "", 3]),
        *({"version": version} for version in ["npm:other", "file:..", "^1.0.0", "1.0.0-a.tgz", "1 --x", ["1"]]),
        {"registryType": "oci"},
        {"registryType": "pypi", "identifier": "a[extra]"},
        {"transport": {"type": "sse"}},
    ],
)
def test_invalid_name_version_or_transport_is_unsupported(fields):
    assert not packages.get_unsupported_message(build_package_entry("npm", "@scope/name"))
    assert packages.get_unsupported_message(build_package_entry("npm", "@scope/name") | fields)


@pytest.mark.parametrize(
    ("readme", "expected"),
    [(f"mcp-name: {NAME}", True), (f"<!--mcp-name: {NAME}-->", True), (f"mcp-name: {NAME}-pro", False), (NAME, False)],
)
def test_ownership_marker_must_match_whole_name(readme, expected):
    assert packages.has_ownership_marker("pypi", readme, NAME) is expected


@pytest.mark.parametrize("path", ["admin", "/../admin", "/%2e%2e/admin", "/%252e%252e/a", "/a?b"])
def test_index_proxy_allows_only_paths_below_index(path):
    indexes = [PackageIndex("--registry", httpx.URL("https://packages.example/npm/"))]
    with IndexProxy(socket.socket(), "npm", indexes, None) as proxy:
        assert proxy.resolve_upstream(f"http://127.0.0.1:{PORT}", "/@a%2fb") == (
            "https://packages.example/npm/@a%2fb",
            True,
        )
        assert proxy.resolve_upstream(f"http://127.0.0.1:{PORT}", path) is None
        assert proxy.resolve_upstream("http://other.example", "/npm/a") is None


def test_workspace_with_deep_nesting_is_removed():
    with create_workspace() as directory:
        subprocess.run(["mkdir", "-p", directory / ("d/" * 1500)], check=True)
    assert not directory.exists()


def test_stale_workspaces_are_removed(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in ("old", "busy"):
        (tmp_path / f"plaza-sandbox-{name}/out").mkdir(parents=True)
    os.utime(tmp_path / "plaza-sandbox-old", (0, 0))
    with create_workspace():
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["plaza-sandbox-busy"]
