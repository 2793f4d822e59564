"""The proxy and certificate settings that sync saw reach a server that a host starts with no environment."""

import pytest

from tests.marketplace.client.support import build_package_server, build_secret_input, get_secret_variable
from tests.marketplace.client.terminal import run_in_terminal

ITEM = build_package_server("demo", build_secret_input("KEY"))
PROXY = "http://127.0.0.1:9"


@pytest.fixture(autouse=True)
def serve_package(client_env, stub_site):
    stub_site.set_profile(ITEM)
    client_env.env[get_secret_variable(ITEM)] = "key"


def test_sync_stores_network_settings(client_env, monkeypatch):
    (client_env.home / "ca.pem").touch()
    monkeypatch.chdir(client_env.home)
    client_env.run_sync(HTTPS_PROXY=PROXY, no_proxy="127.0.0.1", NODE_EXTRA_CA_CERTS="ca.pem")
    expected = {"HTTPS_PROXY": PROXY, "no_proxy": "127.0.0.1", "NODE_EXTRA_CA_CERTS": str(client_env.home / "ca.pem")}
    assert expected.items() <= client_env.start_package("demo")["env"].items()

    (client_env.home / "ca.pem").unlink()
    environment = client_env.start_package("demo", https_proxy=f"{PROXY}1")["env"]
    assert environment["https_proxy"] == f"{PROXY}1"
    assert not {"HTTPS_PROXY", "NODE_EXTRA_CA_CERTS"} & environment.keys()


def test_only_interactive_sync_deletes_unset_variable(client_env):
    client_env.run_sync(HTTPS_PROXY=PROXY)
    client_env.run_sync()
    assert client_env.start_package("demo")["env"]["HTTPS_PROXY"] == PROXY
    run_in_terminal(client_env, ["sync", "--host", "cursor"])
    assert "HTTPS_PROXY" not in client_env.start_package("demo")["env"]


def test_proxy_password_is_stored_as_secret(client_env):
    proxy = "http://ada:hunter2@127.0.0.1:9"
    keyring = {
        "PYTHON_KEYRING_BACKEND": "tests.marketplace.client.file_keyring.Keyring",
        "DBUS_SESSION_BUS_ADDRESS": str(client_env.home / "ring"),
    }
    assert "hunter2" not in client_env.run_sync(HTTPS_PROXY=proxy, **keyring)
    assert client_env.find_files_containing("hunter2") == ["ring"]
    assert client_env.start_package("demo")["env"]["HTTPS_PROXY"] == proxy
    client_env.get_output("logout", "--secrets")
    assert client_env.find_files_containing("hunter2") == []
