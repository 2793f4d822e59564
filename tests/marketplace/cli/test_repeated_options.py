"""No value of a repeated option is dropped."""

import pytest
from click.testing import CliRunner

from marketplace.cli.main import main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sync --profile a -p b", "--profile was given more than once"),
        ("add com.example/a --way npm --way=pypi", "--way was given more than once"),
        ("search --status up x --status down", "--status was given more than once"),
        ("token ada --days 1 --days 2", "--days was given more than once"),
        ("sync --gateway --no-gateway", "--gateway and --no-gateway"),
        ("add com.example/a --disable-tool x --enable-tool x", "--disable-tool and --enable-tool"),
        ("probe http://127.0.0.1:9 -H X-Key:a -H x-key:b", "x-key was given more than once"),
    ],
)
def test_conflicting_options_are_usage_error(arguments, message, tmp_path):
    result = CliRunner(env={"PLAZA_CLIENT_DIR": str(tmp_path)}).invoke(main, arguments.split())
    assert result.exit_code == 2
    assert message in result.output


@pytest.mark.parametrize(
    "arguments",
    ["list -p a --profile a --json --json", "search -- --limit 1 --limit 2", "sync --interval 1 --interval 2"],
)
def test_identical_options_operands_and_durations_are_accepted(arguments, tmp_path):
    result = CliRunner(env={"PLAZA_CLIENT_DIR": str(tmp_path), "PLAZA_URL": None}).invoke(main, arguments.split())
    assert "No site is set" in result.output
