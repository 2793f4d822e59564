import json

import pytest
from click.testing import CliRunner

from marketplace.cli.commands.publish import command
from registry.catalog.models import Release
from tests.marketplace.accounts.support import make_token, make_user
from tests.support.catalog import build_document


@pytest.fixture
def run_publish(transactional_db, live_server, tmp_path):
    env = {"PLAZA_URL": live_server.url, "PLAZA_TOKEN": make_token(make_user())}
    env |= dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"), str(tmp_path))

    def run_publish(content, *options):
        (tmp_path / "server.json").write_bytes(content)
        return CliRunner().invoke(command, [str(tmp_path / "server.json"), *options], env=env)

    return run_publish


def test_publish_accepts_any_unicode_encoding_comments_and_fences(run_publish):
    for byte_order_mark in ("", "\ufeff"):
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            expected = build_document("user.ada/rain", f"{encoding}-{len(byte_order_mark)}", description="Météo 雨")
            text = f"{byte_order_mark}// Mine\n{json.dumps(expected, indent=2, ensure_ascii=False)}\n".replace(
                "\n", "\r\n"
            )
            assert "Published" in run_publish(text.encode(encoding)).output
            assert Release.objects.get(version=expected["version"]).data == expected
    assert (
        "Published" in run_publish(f"```json\n{json.dumps(build_document('user.ada/fenced'))}\n```\n".encode()).output
    )
    for content, cause in (
        (b'{"a": "\xe9"}', "UTF-8"),
        (b"", "is empty"),
        (b"[]", "one JSON object"),
        (b"[" * 100_000, "JSON"),
        (b'{"a": "\\ud800"}', "surrogate"),
        (b'{"version": 1}', "version: This must be a string"),
    ):
        result = run_publish(content)
        assert (result.exit_code, cause in result.output) == (1, True), result.output


def test_dry_run_reports_the_errors_of_a_real_publish(run_publish):
    owned, unowned = (json.dumps(build_document(name)).encode() for name in ("user.ada/rain", "com.acme/rain"))
    assert (run_publish(owned, "--dry-run").exit_code, Release.objects.count()) == (0, 0)
    run_publish(owned)
    changed = json.dumps(build_document("user.ada/rain", description="Other.")).encode()
    for content, cause in ((changed, "duplicate version"), (unowned, "do not have permission")):
        result = run_publish(content, "--dry-run")
        assert (result.exit_code, cause in result.output) == (1, True)


def test_repeating_an_identical_publish_succeeds(run_publish):
    server_json = build_document("user.ada/rain")
    run_publish(json.dumps(server_json).encode())
    for options in ((), ("--dry-run",)):
        result = run_publish(json.dumps(server_json, sort_keys=True, indent=2).encode(), *options)
        assert (result.exit_code, "already published" in result.output) == (0, True), result.output
    assert Release.objects.count() == 1


def test_version_that_will_not_be_latest_is_reported(run_publish):
    run_publish(json.dumps(build_document("user.ada/rain")).encode())
    for options in (("--dry-run",), ()):
        result = run_publish(json.dumps(build_document("user.ada/rain", "1.1")).encode(), *options)
        assert (result.exit_code, "not the latest" in result.output) == (0, True), result.output
