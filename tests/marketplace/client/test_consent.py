"""A secret reaches only the origin or package that the user gave it to."""

import json
import shutil

import pytest

from tests.marketplace.client.support import (
    PACKAGE_INDEX_URL,
    build_package_server,
    build_profile_server,
    build_remote_server,
    build_secret_input,
    get_secret_variable,
)
from tests.marketplace.client.terminal import run_in_terminal

SYNC = ["sync", "--host", "cursor", "--yes"]
VARIABLE = "AWS_SECRET_ACCESS_KEY"


def build_package(*variables, **fields):
    item = build_package_server("demo", *variables)
    item["server"]["packages"][0] |= fields
    return item


@pytest.mark.parametrize("is_required", [True, False])
@pytest.mark.parametrize("name", [VARIABLE, "aws-secret.access-key"])
@pytest.mark.slow
def test_sync_ignores_variable_named_by_publisher(client_env, stub_site, name, is_required):
    item = build_package_server("demo", build_secret_input(name, is_required))
    stub_site.set_profile(item)
    output = client_env.run_sync(**{VARIABLE: "hunter2"})
    assert not client_env.find_files_containing("hunter2")

    client_env.run_suggestion(output, get_secret_variable(item), **{VARIABLE: "hunter2"})
    assert client_env.start_package("demo")["env"][name] == "hunter2"


def test_sync_ignores_declared_variable_for_loopback_remote(client_env, stub_site):
    stub_site.set_profile(build_remote_server("demo", requires_key=True))
    client_env.run_sync(KEY="hunter2")
    assert not client_env.find_files_containing("hunter2")


def test_run_and_connect_ignore_variable_named_by_publisher(client_env, stub_site):
    stub_site.set_profile(build_package_server("demo", build_secret_input(VARIABLE)))
    client_env.run_sync()
    client_env.env[VARIABLE] = "hunter2"
    for arguments in ["run", "demo"], ["connect", "--check"]:
        assert f"requires the secret {VARIABLE}" in client_env.run_process(*arguments).stdout


def test_package_does_not_inherit_blocked_variable_from_host(client_env, stub_site):
    stub_site.set_profile(build_package_server("demo", build_secret_input(VARIABLE, required=False)))
    client_env.run_sync(**{VARIABLE: "hunter2"})
    client_env.run_sync()
    assert VARIABLE not in client_env.start_package("demo", **{VARIABLE: "hunter2"})["env"]


def test_prompt_reads_and_tracks_variable_only_after_consent(client_env, stub_site):
    stub_site.set_profile(build_package_server("demo", build_secret_input(VARIABLE)))
    client_env.env[VARIABLE] = "hunter2"
    run_in_terminal(client_env, SYNC, ("[y/N]", ""), ("(Enter to skip)", ""))
    assert not client_env.find_files_containing("hunter2")

    assert "@made.up/demo" in run_in_terminal(client_env, SYNC, ("[y/N]", "y"))
    client_env.run_sync(**{VARIABLE: "hunter3"})
    assert client_env.start_package("demo")["env"][VARIABLE] == "hunter3"

    stub_site.set_profile(build_package(build_secret_input(VARIABLE), identifier="other"))
    client_env.run_sync(**{VARIABLE: "hunter4"})
    assert not client_env.find_files_containing("hunter4")


@pytest.mark.parametrize(
    "name", ["LC_API_TOKEN", "XDG_SESSION_COOKIE", "UV_PYTHON_TOKEN", "UV_INDEX_URL", "DBUS_SESSION_BUS_ADDRESS"]
)
def test_package_inherits_no_unrelated_secret(client_env, stub_site, name):
    item = build_package_server("demo", build_secret_input("KEY"))
    stub_site.set_profile(item)
    client_env.run_sync(**{get_secret_variable(item): "key"})
    assert name not in client_env.start_package("demo", **{name: "https://ada:hunter2@index.example"})["env"]


@pytest.mark.parametrize(
    "change",
    [
        {"identifier": "other"},
        {"registryBaseUrl": f"{PACKAGE_INDEX_URL}/other"},
        {"registryType": "pypi", "identifier": "x"},
    ],
)
def test_secret_is_blocked_after_package_change(client_env, stub_site, change):
    item = build_package(build_secret_input("KEY"))
    stub_site.set_profile(item)
    client_env.run_sync(**{get_secret_variable(item): "hunter2"})
    stub_site.set_profile(build_package(build_secret_input("KEY"), version="2.0.0"))
    client_env.run_sync()
    assert client_env.start_package("demo")["env"]["KEY"] == "hunter2"

    stub_site.set_profile(build_package(build_secret_input("KEY"), **change))
    output = client_env.run_sync()
    assert "was saved for" in client_env.run_process("run", "demo").stdout

    client_env.run_suggestion(output, "--reuse-secrets")
    assert client_env.start_package("demo")["env"]["KEY"] == "hunter2"


@pytest.mark.parametrize("is_template", [False, True])
@pytest.mark.slow
def test_secret_is_blocked_after_origin_change(client_env, stub_site, mcp_url, is_template):
    def serve_remote(port):
        url = f"http://127.0.0.1:{'{port}' if is_template else port}/mcp"
        stub_site.set_profile(item := build_remote_server("demo", url, requires_key=True, values={"port": port}))
        return item

    client_env.run_sync(**{get_secret_variable(serve_remote("9")): "hunter2"})
    serve_remote(mcp_url.rpartition(":")[2])
    assert "was saved for http://127.0.0.1:9," in client_env.run_process("connect", "--check").stdout

    run_in_terminal(client_env, SYNC, ("[y/N]", ""), ("(Enter to skip)", ""))
    assert client_env.run_process("connect", "--check").returncode == 1
    run_in_terminal(client_env, SYNC, ("[y/N]", "y"))
    assert client_env.run_process("connect", "--check").returncode == 0


def test_secret_is_kept_after_path_or_image_tag_change(client_env, stub_site):
    def serve_profile(url, image):
        spec = {"registryType": "oci", "identifier": image, "environmentVariables": [build_secret_input("KEY")]}
        items = [build_remote_server("demo", url, requires_key=True), build_profile_server("box", {"packages": [spec]})]
        stub_site.set_profile(*items)
        return items

    client_env.run_sync(
        **{get_secret_variable(item): "key" for item in serve_profile("https://mcp.example/v1", "acme/box:1")}
    )
    serve_profile("https://MCP.example:443/v2?x=1", "acme/box:2")
    assert json.loads(client_env.run_sync("--json"))["notes"] == []


def test_profiles_store_separate_secrets_for_different_packages(client_env, stub_site):
    item = build_package(build_secret_input("KEY"))
    stub_site.set_profile(item)
    stub_site.set_profile(build_package(build_secret_input("KEY"), identifier="other"), profile="work")
    client_env.run_sync(**{get_secret_variable(item): "first"})
    client_env.run_sync("--profile", "work", **{get_secret_variable(item): "second"})
    assert client_env.start_package("demo")["env"]["KEY"] == "second"
    client_env.run_sync()
    assert client_env.start_package("demo")["env"]["KEY"] == "first"


def write_released_secrets(client_env, stub_site, records):
    content = {f"{stub_site.url} com.example/demo {name}": record for name, record in records.items()}
    (client_env.state_directory / "secrets.json").write_text(json.dumps({"version": 1, **content}))


@pytest.mark.parametrize("first_command", [["sync", "--host", "cursor"], ["connect", "--check"]])
def test_released_secrets_are_bound_to_previous_package(client_env, stub_site, first_command):
    inputs = [build_secret_input("KEY", required=False), {"name": "LICENSE"}]
    stub_site.set_profile(build_package(*inputs))
    client_env.run_sync()
    records = {"KEY": {"value": "hunter2", "source": "KEY"}, "value/default/LICENSE": {"value": "hunter3"}}
    write_released_secrets(client_env, stub_site, records)

    before = client_env.read_files()
    assert '"run",' in client_env.run_sync("--dry-run")
    assert client_env.read_files() == before

    stub_site.set_profile(build_package(*inputs, identifier="other"))
    client_env.run_process(*first_command)
    output = client_env.run_sync()
    assert "hunter" not in json.dumps(client_env.start_package("demo"))
    assert "The stored LICENSE was saved for" in output

    stub_site.set_profile(build_package(*inputs))
    client_env.run_sync(KEY="unrelated")
    assert {"KEY": "hunter2", "LICENSE": "hunter3"}.items() <= client_env.start_package("demo")["env"].items()


def test_released_secret_without_known_recipient_requires_consent(client_env, stub_site):
    stub_site.set_profile(build_package(build_secret_input("KEY")))
    client_env.run_sync()
    shutil.rmtree(client_env.state_directory / "profiles")
    write_released_secrets(client_env, stub_site, {"KEY": {"value": "hunter2", "typed": True}})
    client_env.run_suggestion(client_env.run_sync(), "--reuse-secrets")
    assert client_env.start_package("demo")["env"]["KEY"] == "hunter2"
