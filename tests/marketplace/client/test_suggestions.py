"""A suggested command can be run as printed, and changes nothing else."""

import pytest

from tests.marketplace.client.support import (
    TOKEN,
    StubSite,
    build_package_server,
    build_remote_server,
    build_secret_input,
    get_secret_variable,
)

ITEM = build_package_server("demo", build_secret_input("KEY"))


@pytest.mark.slow
@pytest.mark.parametrize("marker", ["plaza sync", "--ask"])
def test_suggested_sync_keeps_profile_of_each_host(client_env, stub_site, marker):
    stub_site.set_profile(build_remote_server("personal"))
    stub_site.set_profile(ITEM, profile="team")
    client_env.get_output("sync", "--host", "windsurf,cursor")
    output = client_env.run_sync("--profile", "team", "--keep")
    if marker == "--ask":
        output = client_env.run_process(*client_env.get_entry_command("demo")[1:]).stdout

    client_env.run_suggestion(output, marker, **{get_secret_variable(ITEM): "hunter2"})
    assert list(client_env.read_entries()) == ["personal", "demo"]
    assert list(client_env.read_entries("windsurf")) == ["personal"]
    assert client_env.start_package("demo")["env"]["KEY"] == "hunter2"


def test_suggestion_from_host_entry_includes_site_and_state_directory(client_env, stub_site):
    stub_site.set_profile(ITEM)
    directory = str(client_env.home / "it's my $state")
    client_env.get_output("login", PLAZA_CLIENT_DIR=directory)
    client_env.run_sync(PLAZA_CLIENT_DIR=directory)
    output = client_env.run_process(*client_env.get_entry_command("demo")[1:]).stdout

    other_site = StubSite()
    try:
        client_env.run_suggestion(output, "--ask", PLAZA_URL=other_site.url, **{get_secret_variable(ITEM): "hunter2"})
    finally:
        other_site.stop()
    assert other_site.requests == []
    assert client_env.start_package("demo")["env"]["KEY"] == "hunter2"


def test_pending_change_suggestion_keeps_profile(client_env, stub_site):
    stub_site.set_profile(build_remote_server("personal"))
    stub_site.set_profile(build_remote_server("shared", pending={"id": 1}), profile="team")
    client_env.run_suggestion(client_env.run_sync("--profile", "team"), "plaza sync")
    assert list(client_env.read_entries()) == ["shared"]


def test_suggestion_for_host_on_other_profile_updates_only_that_host(client_env, stub_site):
    stub_site.set_profile(build_remote_server("shared"), profile="team")
    client_env.run_sync("--profile", "team")
    client_env.get_config_path("windsurf").parent.mkdir(parents=True)
    output = client_env.get_output("sync")
    stub_site.set_profile(build_remote_server("shared"), build_remote_server("new"), profile="team")
    client_env.run_suggestion(output, "--profile team")
    assert list(client_env.read_entries()) == ["shared", "new"]
    assert not client_env.get_config_path("windsurf").exists()


def test_suggestion_for_host_without_file_keeps_profile(client_env, stub_site):
    stub_site.set_profile(build_remote_server("shared"), profile="team")
    client_env.get_config_path("cursor").parent.mkdir(parents=True)
    (client_env.home / ".config/JetBrains").mkdir(parents=True)
    client_env.get_output("sync", "--profile", "team")
    output = client_env.get_output("sync", "--profile", "team")
    assert "9/shared" in client_env.run_suggestion(output, "--host jetbrains")


def test_suggested_login_uses_same_state_directory(client_env, stub_site):
    stub_site.set_profile(ITEM)
    client_env.env["PLAZA_TOKEN"] = None
    arguments = ["sync", "--host", "cursor", "--home", str(client_env.home / "other state")]
    client_env.run_suggestion(client_env.get_output(*arguments, status=1), "plaza login", PLAZA_TOKEN=TOKEN)
    assert "added demo" in client_env.get_output(*arguments)
