"""The commands against the real site."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from marketplace.profiles.models import Profile, ProfileServer
from registry.catalog.services.releases import publish_release
from tests.marketplace.accounts.support import create_token, make_token, make_user, sign_up
from tests.marketplace.client.support import (
    PACKAGE_INDEX_URL,
    PLAZA_EXECUTABLE,
    ClientEnvironment,
    build_package_server,
    build_secret_input,
    run_keyed_server,
)
from tests.marketplace.client.terminal import run_in_terminal
from tests.marketplace.client.test_run import HANDSHAKE_MESSAGES, LIST_TOOLS_REQUEST, encode_messages, run_command
from tests.support.catalog import add_server, build_document
from tests.support.ports import allocate_port

pytestmark = pytest.mark.django_db(transaction=True)

FILES = "com.example/files"


@pytest.fixture
def client_env(tmp_path, live_server):
    return ClientEnvironment(tmp_path / "home", live_server.url, make_token(make_user("ada"), "read", "sync"))


def build_package_fields(name, *variables):
    return {"url": None, "packages": build_package_server(name, *variables)["server"]["packages"]}


@pytest.mark.needs("chromium")
@pytest.mark.one_database
@pytest.mark.slow
def test_sync_follows_web_changes_until_token_is_revoked(page, live_server, tmp_path):
    servers = [add_server("com.example/weather"), add_server(FILES, **build_package_fields("files"))]
    sign_up(page, live_server.url, "grace")
    for server in servers:
        page.goto(live_server.url + server.get_absolute_url())
        page.get_by_role("button", name="Add to profile", exact=True).click()
        page.get_by_role("button", name="Disable", exact=True).wait_for()
    client_env = ClientEnvironment(tmp_path / "home", live_server.url, create_token(page, live_server.url))
    client_env.run_sync()
    assert sorted(client_env.read_entries()) == ["files", "weather"]

    page.goto(live_server.url + servers[1].get_absolute_url())
    page.get_by_role("button", name="Disable", exact=True).click()
    page.get_by_role("button", name="Add to profile", exact=True).wait_for()
    client_env.run_sync()
    assert list(client_env.read_entries()) == ["weather"]

    before = client_env.get_config_path().read_bytes()
    page.goto(f"{live_server.url}/account/tokens")
    page.once("dialog", lambda dialog: dialog.accept())
    with page.expect_response(lambda response: response.request.method == "POST"):
        page.get_by_role("button", name="Revoke").click()
    error = client_env.run_sync(status=1)
    assert "revoked" in error
    assert "plaza login" in error
    assert client_env.get_config_path().read_bytes() == before


def test_add_configure_and_remove_server(client_env):
    add_server(FILES, tools=["read", "erase"], **build_package_fields("files", {"name": "ROOT", "isRequired": True}))
    assert "--set ROOT=VALUE" in client_env.get_output("add", FILES)
    assert f"ROOT=/srv npx -y --registry={PACKAGE_INDEX_URL} @made.up/files@1.0.0" in client_env.get_output(
        "add", FILES, "--set", "ROOT=/srv"
    )
    client_env.get_output("add", FILES, "--disable-tool", "erase")
    client_env.get_output("sync", "--host", "copilot-cli")
    entry = client_env.read_entries("copilot-cli")["files"]
    assert (entry["env"], entry["tools"]) == ({"ROOT": "/srv"}, ["read"])

    assert f"Removed {FILES}" in client_env.get_output("remove", "files")
    assert "was not in" in client_env.get_output("remove", FILES)
    client_env.get_output("sync", "--host", "copilot-cli")
    assert client_env.read_entries("copilot-cli") == {}


def test_invalid_add_reports_error_and_adds_nothing(client_env):
    add_server(FILES, **build_package_fields("files", build_secret_input("KEY")))
    assert "is a secret" in client_env.get_output("add", FILES, "--set", "KEY=hunter2", status=1)
    assert "no input named NOPE" in client_env.get_output("add", FILES, "--set", "NOPE=1", status=1)
    add_server("com.example/odd", **build_package_fields("odd", {"name": "MODE", "default": "\x1b"}))
    assert "control character" in client_env.get_output("add", "com.example/odd", "--set", "MODE=1", status=1)
    assert "no server named “com.example/missing”" in client_env.get_output("add", "com.example/missing", status=1)
    assert "full name" in client_env.get_output("add", "files", status=1)
    assert "profile" in client_env.run_sync("--profile", "missing", status=1)
    assert json.loads(client_env.run_sync("--json"))["servers"] == 0


def test_set_accepts_several_values_only_for_repeated_input(client_env):
    record = build_package_fields("files", {"name": "MODE"})
    argument = {"type": "positional", "valueHint": "directory", "isRepeated": True, "isRequired": True}
    record["packages"][0]["packageArguments"] = [argument]
    add_server(FILES, **record)
    client_env.get_output("add", FILES, "--set", "directory=/a", "--set", "directory=/b c")
    client_env.get_output("add", FILES, "--set", "MODE=ro")
    assert "MODE takes one value" in client_env.get_output("add", FILES, "--set", "MODE=x", "--set", "MODE=", status=1)
    client_env.run_sync()
    assert (client_env.get_entry_command("files")[-2:], client_env.read_entries()["files"]["env"]) == (
        ["/a", "/b c"],
        {"MODE": "ro"},
    )

    client_env.get_output("add", FILES, "--set", "directory=/a", "--set", "directory=ftp://ada:hunter2@files.example")
    client_env.run_sync()
    assert ProfileServer.objects.get().values == {"MODE": "ro"}
    assert client_env.start_package("files")["argv"][-2:] == ["/a", "ftp://ada:hunter2@files.example"]


def test_add_and_sync_suggestions_keep_profile(client_env):
    add_server(FILES, **build_package_fields("files", {"name": "ROOT", "isRequired": True}))
    client_env.get_output("add", add_server("com.example/weather").name)
    client_env.run_sync()
    output = client_env.run_suggestion(client_env.get_output("add", FILES, "-p", "team", "--create"), "plaza sync")
    output = client_env.run_suggestion(output.replace("=VALUE", "=/srv"), "--set")
    client_env.run_suggestion(output, "plaza sync")
    assert list(client_env.read_entries()) == ["weather", "files"]


def test_search_requires_no_token(client_env):
    add_server("com.example/weather", tools=["forecast"])
    assert "com.example/weather  unknown  1 tool\n  Forecasts." in client_env.get_output("search", PLAZA_TOKEN=None)
    assert "No matching servers" in client_env.get_output("search", "--status", "down")


def test_new_release_is_not_used_before_approval(client_env):
    add_server(FILES, **build_package_fields("files"))
    client_env.get_output("add", FILES)
    client_env.run_sync()
    approved = client_env.get_config_path().read_bytes()
    publish_release(build_document(FILES, "2.0.0", **build_package_fields("something-else")))

    assert "something-else" in client_env.run_sync("--yes", input="y\n")
    sync = ["sync", "--host", "cursor"]
    assert "Approve this change?" not in run_in_terminal(client_env, [*sync, "--yes"])
    run_in_terminal(client_env, sync, ("Approve this change?", ""))
    assert client_env.get_config_path().read_bytes() == approved
    client_env.get_output("sync", "--host", "windsurf")
    assert client_env.read_entries("windsurf") == client_env.read_entries()
    client_env.install_program("npx", "import sys; print(sys.argv[-1])")
    assert "files@1.0.0" in run_in_terminal(client_env, ["run", FILES])

    run_in_terminal(client_env, sync, ("Approve this change?", "y"), ("Write these changes?", "y"))
    assert client_env.get_entry_command("files") == [
        "npx",
        "-y",
        f"--registry={PACKAGE_INDEX_URL}",
        "@made.up/something-else@1.0.0",
    ]
    assert "pending" not in client_env.run_sync()


def test_add_prompts_for_values_and_warns_about_misspelled_tool(client_env):
    add_server(
        FILES,
        tools=["read", "erase"],
        **build_package_fields("files", {"name": "ROOT", "isRequired": True}, build_secret_input("KEY")),
    )
    output = run_in_terminal(client_env, ["add", FILES, "--disable-tool", "erse"], ("ROOT (Enter to skip)", "/srv"))
    assert "ROOT=/srv KEY='<KEY>' npx" in output
    assert "no tool named erse. Did you mean erase?" in output


def test_misspelled_profile_is_not_created(client_env):
    add_server(FILES, **build_package_fields("files"))
    assert "Your profiles: default. Use --create" in client_env.get_output("add", FILES, "-p", "codng", status=1)
    client_env.get_output("add", FILES, "-p", "Coding", "--create")
    assert "is in the profile coding" in client_env.get_output("add", FILES, "-p", "coding")
    run_in_terminal(client_env, ["add", FILES, "-p", "research"], ("Create it?", "y"))
    assert sorted(Profile.objects.values_list("name", flat=True)) == ["coding", "default", "research"]


def test_possible_secret_value_reaches_only_its_server(client_env):
    add_server(FILES, **build_package_fields("files", {"name": "LICENSE"}, {"name": "API_URL"}, {"name": "ROOT"}))
    client_env.install_program("npx", "import os; print(*map(os.environ.get, ['LICENSE', 'API_URL', 'ROOT']))")
    client_env.get_output("add", FILES, "--set", "API_URL=https://api.example")
    settings = ["--set", "LICENSE=hunter2", "--set", "API_URL=https://a:hunter2@api.example", "--set", "ROOT=/srv"]
    output = client_env.get_output("add", FILES, *settings) + client_env.run_sync()
    assert "LICENSE may be a secret" in output
    assert "hunter2" not in output + client_env.get_config_path().read_text()
    assert ProfileServer.objects.get().values == {"ROOT": "/srv"}
    assert "hunter2 https://a:hunter2@api.example /srv" in run_in_terminal(
        client_env, client_env.get_entry_command("files")[1:]
    )

    client_env.get_output("add", FILES, "-p", "other", "--create")
    assert "None None None" in run_in_terminal(client_env, ["run", "files", "-p", "other"])
    client_env.get_output("add", FILES, "--set", "API_URL=https://api.example")
    client_env.run_sync()
    assert "hunter2 https://api.example /srv" in run_in_terminal(client_env, ["run", "files"])
    client_env.get_output("remove", "files")
    assert not any(b"hunter2" in content for content in client_env.read_files().values())


@pytest.mark.parametrize(
    ("template", "value"),
    [("{url}", "{origin}/open/mcp?token=hunter2"), ("{url}/mcp", "{origin_with_password}/open")],
)
@pytest.mark.slow
def test_url_input_with_credential_is_synced_and_used(client_env, template, value):
    add_server(FILES, url=template)
    with run_keyed_server() as origin:
        url = value.format(origin=origin, origin_with_password=origin.replace("//", "//ada:hunter2@"))
        output = client_env.get_output("add", FILES, "--set", f"url={url}") + client_env.run_sync()

        assert "must be a URL" not in output
        assert "hunter2" not in output + client_env.get_config_path().read_text()
        assert (
            "echo_open"
            in run_command(
                client_env.get_entry_command("files"), encode_messages(*HANDSHAKE_MESSAGES, LIST_TOOLS_REQUEST)
            ).stdout
        )


def test_possible_secret_stored_on_site_moves_to_local_store(client_env):
    add_server(FILES, **build_package_fields("files", {"name": "LICENSE"}, {"name": "ROOT"}))
    client_env.install_program("npx", "import os; print(os.environ['LICENSE'], os.environ['ROOT'])")
    client_env.get_output("add", FILES)
    ProfileServer.objects.update(values={"LICENSE": "hunter2"})
    client_env.get_output("add", FILES, "--set", "ROOT=/srv")
    assert ProfileServer.objects.get().values == {"ROOT": "/srv"}
    assert "hunter2 /srv" in run_in_terminal(client_env, ["run", "files"])


def test_sync_prompts_for_missing_value(client_env):
    required_inputs = [{"name": name, "isRequired": True} for name in ("ROOT", "LICENSE")]
    add_server(
        FILES,
        **build_package_fields(
            "files", *required_inputs, {"name": "MODE", "isRequired": True, "choices": ["ro", "rw"]}
        ),
    )
    client_env.get_output("add", FILES)
    prompts = ("ROOT (", "/srv"), ("LICENSE (", "hunter2"), ("MODE (ro, rw, Enter", "x"), ("MODE (", "ro")
    assert "added files" in run_in_terminal(client_env, ["sync", "--host", "cursor", "--yes"], *prompts)
    assert ProfileServer.objects.get().values == {"ROOT": "/srv", "MODE": "ro"}


def test_add_list_and_remove_several_servers(client_env):
    names = [add_server(f"com.example/{name}", tools=["erase"]).name for name in ("files", "maps", "weather")]
    assert "one server at a time" in client_env.get_output("add", *names, "--way", "sse", status=2)
    assert client_env.get_output("add", *names).count("Added ") == 3
    client_env.get_output("add", FILES, "--disable-tool", "erase")
    client_env.get_output("add", FILES, "-p", "research", "--create")
    publish_release(build_document(FILES, "2.0.0"))
    assert client_env.get_output("list").splitlines()[1:] == [
        "  files    com.example/files 1.0.0  (pending change: run `plaza sync` to review)  (disabled tools: erase)",
        "  maps     com.example/maps 1.0.0",
        "  weather  com.example/weather 1.0.0",
        "Your other profiles: research",
    ]
    client_env.get_output("remove", "files", "com.example/maps")
    assert [server["key"] for server in json.loads(client_env.get_output("list", "--json"))["servers"]] == ["weather"]


def test_show_lists_connection_options_inputs_and_tools(client_env):
    add_server(
        FILES,
        tools=["erase\x1b[2K"],
        **build_package_fields("files", build_secret_input("KEY"), {"name": "MODE", "choices": ["ro", "rw"]}),
    )
    output = client_env.get_output("show", FILES, PLAZA_TOKEN=None)
    assert (
        "Connection option npm: @made.up/files\n"
        "  KEY (required, secret)\n  MODE (optional, ro or rw)\nTools (1):\n  erase" in output
    )
    assert "\x1b" not in output


@pytest.mark.needs("bash")
def test_bash_completes_hosts_profiles_and_servers(client_env):
    def get_completions(command_line, **env):
        script = (
            'eval "$(plaza completion bash)"; COMP_WORDS=(plaza "$@"); COMP_CWORD=$#;'
            'read -r _ _ _ _ function _ < <(complete -p plaza); $function plaza; echo "${COMPREPLY[@]}"'
        )
        env = client_env.build_environment(
            PATH=os.pathsep.join([str(client_env.bin), str(Path(PLAZA_EXECUTABLE).parent), os.defpath]), **env
        )
        result = subprocess.run(
            ["bash", "-c", script, "-", *command_line.split(" ")], env=env, capture_output=True, text=True
        )
        assert result.stderr == ""
        return result.stdout.split()

    add_server(FILES)
    client_env.get_output("add", FILES, "-p", "research", "--create")
    assert get_completions("sync --host cl") == ["claude-code", "claude-desktop", "cline"]
    assert get_completions("sync -p r") == ["research"]
    assert get_completions("remove -p research ") == ["files"]
    assert get_completions("remove -p research co") == [FILES]
    assert get_completions("remove ") == []
    assert get_completions("add com.ex") == [FILES]
    assert get_completions("add com.ex", PLAZA_URL=f"http://127.0.0.1:{allocate_port()}") == []
