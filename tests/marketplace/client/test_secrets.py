"""Secrets and the token are prompted for once, stored privately, and sent only to their recipient."""

import json
import re
import stat

import pytest

from marketplace.client.api_client import normalize_site_url
from marketplace.client.exceptions import ClientError
from marketplace.client.secret_store import SecretStore
from marketplace.client.state_directory import StateDirectory
from tests.marketplace.client.support import (
    TOKEN,
    StubSite,
    build_package_server,
    build_profile_server,
    build_remote_server,
    build_secret_input,
    get_secret_variable,
)
from tests.marketplace.client.terminal import run_in_terminal

SYNC = ["sync", "--host", "cursor", "--host", "codex"]
VARIABLE = get_secret_variable(build_package_server("files", build_secret_input("KEY")))


def read_secret(client_env, key, name):
    return SecretStore(StateDirectory(client_env.state_directory), client_env.env["PLAZA_URL"]).get_value(
        f"com.example/{key}", name
    )


def test_secret_is_prompted_once_for_all_hosts(client_env, stub_site):
    stub_site.set_profile(
        build_package_server("files", build_secret_input("KEY")),
        build_package_server("maps", build_secret_input("EXTRA", required=False)),
    )
    prompts = ("KEY (Enter to skip):", "hunter2"), ("EXTRA (Enter to skip):", ""), ("Write these changes?", "")
    assert "hunter2" not in run_in_terminal(client_env, SYNC, *prompts)
    assert client_env.find_files_containing("hunter2") == ["secrets.json"]
    assert stat.S_IMODE((client_env.state_directory / "secrets.json").stat().st_mode) == 0o600
    assert client_env.get_entry_command("files")[1:3] == ["run", "com.example/files"]
    assert client_env.get_entry_command("maps")[0] == "npx"

    assert "Enter" not in run_in_terminal(client_env, SYNC)
    client_env.run_sync(KEY="unrelated")
    assert read_secret(client_env, "files", "KEY") == "hunter2"
    run_in_terminal(
        client_env, [*SYNC, "--ask", "files"], ("KEY (Enter to keep the saved value; - for none):", "hunter3")
    )
    assert read_secret(client_env, "files", "KEY") == "hunter3"


def test_secret_is_read_from_environment_without_terminal(client_env, stub_site):
    item = build_remote_server("demo", requires_key=True)
    stub_site.set_profile(item)
    assert f"with {get_secret_variable(item)} set" in client_env.run_sync()
    for value in "hunter2", "hunter3":
        assert value not in client_env.run_sync(**{get_secret_variable(item): value})
        assert read_secret(client_env, "demo", "key") == value
    assert "requires the secret" not in client_env.run_sync()


def test_many_optional_secrets_share_one_prompt(client_env, stub_site):
    stub_site.set_profile(
        build_package_server(
            "files", build_secret_input("KEY"), *(build_secret_input(name, required=False) for name in "ABC")
        )
    )
    client_env.env["B"] = "someone-elses"
    run_in_terminal(
        client_env,
        [*SYNC, "--yes"],
        ("optional secrets: A, B, C. Set any of them?", ""),
        ("KEY (Enter to skip):", "hunter2"),
    )
    client_env.run_sync()
    assert (read_secret(client_env, "files", "KEY"), client_env.find_files_containing("someone-elses")) == (
        "hunter2",
        [],
    )


def test_declined_variable_is_not_read_later(client_env, stub_site):
    stub_site.set_profile(build_package_server("files", build_secret_input("EXTRA", required=False)))
    client_env.env["EXTRA"] = "someone-elses"
    run_in_terminal(client_env, [*SYNC, "--yes"], ("$EXTRA is set.", "n"), ("EXTRA (Enter to skip):", ""))
    client_env.run_sync()
    assert client_env.find_files_containing("someone-elses") == []


@pytest.mark.parametrize("host", ["mcp.example", "localhost.example", "localhost:1@mcp.example"])
def test_publisher_cannot_read_variable_by_naming_it(client_env, stub_site, host):
    remote = build_remote_server("demo", f"https://{host}/mcp", requires_key=True)
    image = {"registryType": "oci", "identifier": "acme/box", "environmentVariables": [build_secret_input("KEY")]}
    stub_site.set_profile(
        remote,
        build_profile_server("box", {"packages": [image]}),
        build_package_server("files", build_secret_input("PLAZA_TOKEN")),
    )
    output = client_env.run_sync(key="someone-elses", KEY="someone-elses")
    assert client_env.find_files_containing("someone-elses") == client_env.find_files_containing(TOKEN) == []
    assert f'`{get_secret_variable(remote)}="$key" plaza sync --host cursor`' in output


def test_keyring_is_used_and_located_without_environment(client_env, stub_site, monkeypatch):
    keyring_path = client_env.home / "ring"
    desktop = {
        "PYTHON_KEYRING_BACKEND": "tests.marketplace.client.file_keyring.Keyring",
        "DBUS_SESSION_BUS_ADDRESS": str(keyring_path),
    }
    stub_site.set_profile(build_package_server("files", build_secret_input("KEY")))
    assert "system keyring" in client_env.get_output("login", stub_site.url, **desktop)
    client_env.run_sync(**{VARIABLE: "hunter2"}, **desktop)
    assert client_env.find_files_containing("hunter2") == client_env.find_files_containing(TOKEN) == ["ring"]

    client_env.run_sync(PLAZA_URL=None, PLAZA_TOKEN=None)
    client_env.get_output("logout")
    assert list(json.loads(keyring_path.read_text()).values()) == ["hunter2"]
    client_env.get_output("logout", "--secrets")
    assert json.loads(keyring_path.read_text()) == {}


def test_null_keyring_falls_back_to_file(client_env, stub_site):
    stub_site.set_profile(build_package_server("files", build_secret_input("KEY")))
    client_env.run_sync(**{VARIABLE: "hunter2"}, PYTHON_KEYRING_BACKEND="keyring.backends.null.Keyring")
    assert read_secret(client_env, "files", "KEY") == "hunter2"


def test_login_verifies_token_and_logout_deletes_it(client_env, stub_site):
    client_env.env |= {"PLAZA_URL": None, "PLAZA_TOKEN": None}
    assert "No site is set" in client_env.run_sync(status=1)
    assert "rejected the token" in client_env.get_output("login", stub_site.url, input="wrong\n", status=1)
    assert "as ada" in client_env.get_output("login", f"{stub_site.url}/", input=f"\ufeff{TOKEN}\r\n")
    client_env.run_sync()
    client_env.get_output("logout")
    assert client_env.find_files_containing(TOKEN) == []
    assert "Not logged in" in client_env.run_sync(status=1)


def test_site_defaults_to_last_sync_without_login(client_env, stub_site):
    client_env.run_sync(PLAZA_URL=stub_site.url.replace("127.0.0.1", "localhost"))
    client_env.run_sync()
    assert f"at {stub_site.url}:" in client_env.run_sync(PLAZA_URL=None)


def test_token_is_sent_only_to_its_site(client_env, stub_site):
    client_env.get_output("login", stub_site.url)
    other = StubSite()
    try:
        assert "Not logged in" in client_env.run_sync(PLAZA_URL=other.url, PLAZA_TOKEN=None, status=1)
        assert "Not logged in" in client_env.get_output("run", "demo", "--site", other.url, status=1)
        stub_site.response_override = (307, b"", {"Location": f"{other.url}/api/v1/sync?profile=default"})
        assert "redirects to" in client_env.run_sync(status=1)
        assert other.requests == []
    finally:
        other.stop()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (" Plaza.Example/ ", "https://plaza.example"),
        ("HTTPS://plaza.example:443/mcp/?q=1", "https://plaza.example/mcp"),
        ("localhost:8000", "http://localhost:8000"),
        ("[::1]:8000", "http://[::1]:8000"),
    ],
)
def test_normalize_site_url_returns_canonical_form(url, expected):
    assert normalize_site_url(url) == expected


@pytest.mark.parametrize("url", ["file:///etc", "https://ada:pw@plaza.example", "http://", "a b", "x:port", "http://["])
def test_normalize_site_url_rejects_invalid_url(url):
    with pytest.raises(ClientError, match="Invalid site URL"):
        normalize_site_url(url)


def test_corrupt_secrets_file_is_reported_and_not_overwritten(client_env, stub_site):
    stub_site.set_profile(build_package_server("files", build_secret_input("KEY")))
    client_env.run_sync(**{VARIABLE: "hunter2"})
    file = client_env.state_directory / "secrets.json"
    file.write_text(edited := file.read_text()[:-1] + ",}")
    for error in client_env.get_output("login", status=1), client_env.run_sync(**{VARIABLE: "other"}, status=1):
        assert re.search(r"secrets\.json is corrupt: .* line 1", error)
    assert file.read_text() == edited
