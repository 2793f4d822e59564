"""Behavior that all commands share: help with examples, --json, and error messages."""

import json
import re
import shlex

import click
import pytest
from click.testing import CliRunner

from marketplace.cli.main import main
from marketplace.cli.progress import show_progress
from marketplace.client.command_names import CLIENT_COMMANDS
from tests.marketplace.client.support import ClientEnvironment, build_remote_server
from tests.support.ports import allocate_port
from tests.support.site import Site

pytestmark = pytest.mark.one_database

# These run until they are stopped, or print input for another program.
WITHOUT_JSON = {"serve", "worker", "run", "manage", "completion"}
# In an order in which each succeeds. {site} is the site's URL.
INVOCATIONS = {
    "import": "import server.json",
    "sweep": "sweep",
    "index": "index",
    "export": "export catalog.jsonl",
    "backup": "backup site.gz",
    "restore": "restore site.gz --replace",
    "token": "token ada",
    "reset-password": "reset-password ada",
    "login": "login {site}",
    "publish": "publish mine.json",
    "search": "search",
    "show": "show com.example/demo",
    "add": "add com.example/demo",
    "list": "list",
    "sync": "sync --host cursor",
    "connect": "connect --review",
    "remove": "remove demo",
    "unsync": "unsync",
    "probe": "probe {site}/mcp",
    "logout": "logout",
}
FAILING_INVOCATIONS = INVOCATIONS | {
    "serve": "serve --port 0",
    "worker": "worker",
    "run": "run demo",
    "manage": "manage check",
    "completion": "completion cmd",
    "unsync": "unsync --host emacs",
    "logout": "logout ftp://x",
    "probe": "probe {site} {site}",
}

every_command = pytest.mark.parametrize("name", main.commands)


@every_command
def test_help_describes_every_option_and_has_valid_examples(name):
    command, output = main.commands[name], CliRunner().invoke(main, [name, "--help"], prog_name="plaza").output
    assert re.fullmatch(r"[A-Z][^.]{10,85}(\.json)?[^.]*\.", command.help.partition("\n")[0])
    assert all(option.help.endswith(".") for option in command.params if isinstance(option, click.Option))
    assert ("--json" in output) == (name not in WITHOUT_JSON)

    examples = re.findall(rf"plaza {name}\b([^|>)\n]*)", output.partition("Examples:")[2].partition("Options:")[0])
    assert len(examples) >= 2
    for example in examples:
        context = click.Context(command, **command.context_settings)
        assert command.make_parser(context).parse_args(shlex.split(example))[1] == []


@pytest.mark.slow
def test_json_output_is_one_line_on_stdout(tmp_path, monkeypatch):
    assert INVOCATIONS.keys() == main.commands.keys() - WITHOUT_JSON
    with Site(tmp_path, PLAZA_EMBEDDING_MODEL="", PLAZA_SANDBOX="off") as site:
        document = build_remote_server("demo", f"http://127.0.0.1:{allocate_port()}/mcp")["server"] | {
            "description": "A demo."
        }
        (tmp_path / "server.json").write_text(json.dumps(document))
        own_document = document | {
            "name": "user.ada/mine",
            "remotes": build_remote_server("mine", "https://mcp.example/mcp")["server"]["remotes"],
        }
        (tmp_path / "mine.json").write_text(json.dumps(own_document))
        invocations = {
            name: [*arguments.format(site=site.url).split(), "--json"] for name, arguments in INVOCATIONS.items()
        }
        outputs = {
            name: site.run(*arguments).stdout for name, arguments in invocations.items() if name not in CLIENT_COMMANDS
        }
        site.start("--no-worker")
        client_env = ClientEnvironment(tmp_path / "home", site.url, json.loads(outputs["token"])["token"])
        monkeypatch.chdir(tmp_path)
        outputs |= {
            name: client_env.run(*arguments).stdout
            for name, arguments in invocations.items()
            if name in CLIENT_COMMANDS
        }

    assert {name: text.count("\n") for name, text in outputs.items()} == dict.fromkeys(INVOCATIONS, 1)
    reports = {name: json.loads(text) for name, text in outputs.items()}
    assert reports["export"]["releases"] == 1
    assert reports["backup"]["rows"] == reports["restore"]["rows"]
    assert reports["login"]["username"] == reports["token"]["username"] == "ada"
    assert reports["add"]["name"] == reports["remove"]["removed"] == "com.example/demo"
    assert reports["unsync"]["hosts"][0]["entries"] == {"removed": ["demo"]}
    assert reports["logout"]["was_logged_in"]


@every_command
@pytest.mark.slow
def test_failure_prints_error_message_without_traceback(name, tmp_path):
    """Operator commands get a data directory that cannot be created, and client commands an unreachable site."""
    for file in ("server.json", "mine.json", "site.gz"):
        (tmp_path / file).write_text("{}")
    closed_url = f"http://127.0.0.1:{allocate_port()}"
    client_env = ClientEnvironment(tmp_path / "home", closed_url)
    site = Site(tmp_path)
    site.env = client_env.build_environment(PLAZA_DATA_DIR=str(tmp_path / "site.gz" / "data"))

    result = site.run(*FAILING_INVOCATIONS[name].format(site=closed_url).split(), check=False)

    assert (result.returncode in (1, 2), result.stdout) == (True, "")
    assert re.search(r"^Error: \S+ \S+", result.stderr, re.MULTILINE)
    assert "traceback" not in result.stderr.lower()


def test_unexpected_exception_shows_traceback_only_if_requested(monkeypatch):
    monkeypatch.setattr(main.commands["logout"], "callback", lambda **options: {}["\x1b"])
    assert CliRunner().invoke(main, ["logout"]).output.startswith("Error: KeyError")
    assert isinstance(CliRunner().invoke(main, ["logout"], env={"PLAZA_TRACEBACK": "1"}).exception, KeyError)


def test_misspelled_command_gets_suggestion():
    assert "'search'" in CliRunner().invoke(main, ["serach"]).output


@pytest.mark.parametrize(("is_terminal", "expected"), [("1", "Probing: 1 of 4 ━"), ("0", "Probing: 1 of 4\n")])
def test_progress_is_written_to_stderr(monkeypatch, capsys, is_terminal, expected):
    monkeypatch.setenv("TTY_COMPATIBLE", is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("marketplace.cli.progress.LOG_INTERVAL_SECONDS", -1)
    with show_progress("Probing") as progress:
        progress.show_count(1, 4)
    stdout, stderr = capsys.readouterr()
    assert (stdout, expected in click.unstyle(stderr)) == ("", True)


def test_completion_lists_commands():
    assert "_PLAZA_COMPLETE" in CliRunner().invoke(main, ["completion", "zsh"]).output
    env = {"_PLAZA_COMPLETE": "bash_complete", "COMP_WORDS": "plaza log", "COMP_CWORD": "1"}
    assert CliRunner().invoke(main, prog_name="plaza", env=env).output.split() == ["plain,login", "plain,logout"]
