import gzip
import json

import pytest
from click.testing import CliRunner

from marketplace.cli.commands import import_
from registry.catalog.models import Server
from tests.support.catalog import build_document

pytestmark = pytest.mark.django_db
RECORDS = [json.dumps(build_document(f"com.example/server{index}")) for index in range(20)]


@pytest.fixture
def run_import(monkeypatch, tmp_path):
    monkeypatch.setattr(import_, "initialize_site", lambda: None)
    monkeypatch.setattr(import_, "_update_index", lambda: None)

    def invoke_command(content):
        path = tmp_path / "catalog.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        result = CliRunner().invoke(import_.command, [str(path), "--json"])
        counts = json.loads(result.stdout)
        return (counts["added"], counts["skipped"], result.exit_code), result.stderr

    return invoke_command


def replace_fifth_record(record):
    return [*RECORDS[:4], record, *RECORDS[5:]]


@pytest.mark.parametrize("suffix", [",}", "/* a } comment */}", ', // a " comment\n}'])
@pytest.mark.parametrize("layout", ["[%s]", '/* a page */ {"servers": [%s,],}', "```json\n[%s]\n```"])
def test_import_accepts_comments_and_trailing_commas(run_import, layout, suffix):
    assert run_import(layout % ",".join(replace_fifth_record(RECORDS[4][:-1] + suffix)))[0] == (20, 0, 0)


@pytest.mark.parametrize(
    "invalid_record",
    [RECORDS[4][:-1], RECORDS[4][:150], RECORDS[4].replace('"Forecasts."', '"Forecasts.'), RECORDS[4].replace("]", "")],
    ids=["no closing brace", "truncated", "no closing quote", "no closing bracket"],
)
@pytest.mark.parametrize("layout", ["[%s]", '{"total": 20, "servers": [%s]}'])
def test_import_skips_only_invalid_record_in_single_line_file(run_import, layout, invalid_record):
    text = layout % ",".join(replace_fifth_record(invalid_record))
    result, messages = run_import(text)
    assert result == (19, 1, 1)
    assert f"up to line 1, column {text.index(RECORDS[5]) + 1}" in messages


def test_import_exits_with_1_if_record_is_skipped(run_import):
    assert run_import("\n".join(replace_fifth_record('{"name": "com.example/no-version"}')))[0] == (19, 1, 1)


@pytest.mark.parametrize("fields", [{"metadata": {"a": 1}}, {"servers": []}, {"servers": ["eu"]}])
def test_import_accepts_record_with_api_page_field(run_import, fields):
    record = fields | build_document() if "metadata" in fields else build_document() | fields
    assert run_import(json.dumps(record))[0] == (1, 0, 0)


def test_import_reports_host_config_among_records(run_import):
    assert run_import("\n".join(replace_fifth_record('{"servers": {"git": {"command": "uvx"}}}')))[0] == (19, 1, 1)


def test_import_keeps_records_before_gzip_truncation(run_import):
    content = gzip.compress("".join(f"{record}\n" for record in RECORDS).encode())
    result, messages = run_import(content[:-4])
    assert result == (20, 1, 1)
    assert "corrupt or truncated" in messages


@pytest.mark.parametrize(("character", "count"), [("a", 17 * 2**20), ("a", 30 * 2**20), ("百", 6 * 2**20)])
def test_import_skips_record_over_16_mib(run_import, character, count):
    record = json.dumps(build_document(description=character * count), ensure_ascii=False)
    result, messages = run_import(f"[{','.join(replace_fifth_record(record))}]")
    assert result == (19, 1, 1)
    assert "larger than 16 MiB" in messages


@pytest.mark.parametrize(
    "excess", ["[" * 100_000 + "]" * 100_000, "1" * 5000, f'"{"a" * 40 * 2**20}"'], ids=["depth", "digits", "size"]
)
def test_import_ignores_object_nested_in_skipped_record(run_import, excess):
    inner_record = json.dumps(build_document("com.example/inner"))
    record = RECORDS[4][:-1] + f', "_meta": {{"a": {excess}, "b": [0, {inner_record}]}}}}'
    assert run_import(f"[{','.join(replace_fifth_record(record))}]")[0] == (19, 1, 1)
    assert not Server.objects.filter(name="com.example/inner").exists()


@pytest.mark.parametrize(
    ("catalog_meta", "expected"),
    [
        ({"category": "weather"}, "category 'weather' is unknown"),
        ({"tags": [f"tag{index}" for index in range(21)]}, "tags were truncated"),
        ({"readme": "> " * 30 + "a"}, "shown as plain text"),
    ],
)
def test_import_warns_about_changed_metadata(run_import, catalog_meta, expected):
    result, messages = run_import(
        json.dumps({"server": build_document(), "_meta": {"local.plaza/catalog": catalog_meta}})
    )
    assert result == (1, 0, 0)
    assert expected in messages


def test_import_escapes_control_characters_in_skip_reason(run_import):
    _, messages = run_import(json.dumps(build_document(remotes=[{"variables": {"\x1b]0;title\x07": 1}}])))
    assert "variables.<U+001B>" in messages
