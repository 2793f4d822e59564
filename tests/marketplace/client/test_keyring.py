"""With a keyring present, no secret is written in plain text."""

import json

import pytest

from tests.marketplace.client.support import TOKEN, build_package_server, build_secret_input, get_secret_variable

ITEM = build_package_server("demo", build_secret_input("KEY"))
VARIABLE = get_secret_variable(ITEM)


@pytest.fixture
def keyring_path(client_env, stub_site):
    stub_site.set_profile(ITEM)
    path = client_env.home / "ring"
    client_env.env |= {
        "PYTHON_KEYRING_BACKEND": "tests.marketplace.client.file_keyring.Keyring",
        "DBUS_SESSION_BUS_ADDRESS": str(path),
    }
    return path


@pytest.mark.parametrize("suffix", ["x" * 5000, "😀" * 700], ids=["ascii", "astral"])
def test_long_secret_is_stored_in_keyring(client_env, keyring_path, suffix):
    client_env.run_sync(**{VARIABLE: f"hunter2{suffix}"})
    assert client_env.find_files_containing("hunter2") == ["ring"]
    assert client_env.start_package("demo")["env"]["KEY"] == f"hunter2{suffix}"

    client_env.run_sync(**{VARIABLE: "short"})
    assert list(json.loads(keyring_path.read_text()).values()) == ["short"]


def test_locked_keyring_fails_and_keeps_previous_secret(client_env, keyring_path):
    lock_path = keyring_path.with_suffix(".locked")
    lock_path.touch()
    assert "Unlock it" in client_env.get_output("login", status=1)
    assert "Unlock it" in client_env.run_sync(**{VARIABLE: "hunter2"}, status=1)
    assert client_env.find_files_containing("hunter2") == client_env.find_files_containing(TOKEN) == []

    lock_path.unlink()
    client_env.run_sync(**{VARIABLE: "hunter2"})
    lock_path.touch()
    client_env.run_sync(**{VARIABLE: "hunter3"}, status=1)
    lock_path.unlink()
    assert client_env.start_package("demo")["env"]["KEY"] == "hunter2"


def test_last_keyring_is_used_if_none_is_detected(client_env, keyring_path):
    client_env.get_output("login")
    cron = {"PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring", "DBUS_SESSION_BUS_ADDRESS": None}
    client_env.run_sync(**{VARIABLE: "hunter2"}, **cron)
    assert client_env.find_files_containing("hunter2") == ["ring"]


def test_plain_text_secret_moves_to_available_keyring(client_env, keyring_path):
    client_env.run_sync(**{VARIABLE: "hunter2"}, PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring")
    assert client_env.find_files_containing("hunter2") == ["secrets.json"]
    client_env.get_output("login")
    client_env.run_sync()
    assert client_env.find_files_containing("hunter2") == ["ring"]
    assert client_env.start_package("demo")["env"]["KEY"] == "hunter2"
