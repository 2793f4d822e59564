"""An edit changes the named entries and no other byte."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from benchmarks import fuzz_config_editors
from benchmarks.fuzzing import check_seeds
from marketplace.client.config_editors.config_file import open_document
from marketplace.client.exceptions import ConfigFileError
from registry.hosts import jsonc
from tests.marketplace.client import documents
from tests.marketplace.client.support import build_package_server

ENTRY = {"command": "npx", "args": ["-y", "demo"]}
READERS = {"json": json.loads, "jsonc": jsonc.parse_jsonc, "toml": tomllib.loads, "yaml": YAML(typ="safe").load}

strings = st.text(st.characters(codec="utf-8") | st.sampled_from("\"'\\#/*{}[],:\n\r\x85\u2028"), max_size=8)
entries = st.fixed_dictionaries(
    {"command": strings, "args": st.lists(strings, max_size=2)},
    optional={"env": st.dictionaries(strings, strings, max_size=2), "enabled": st.booleans(), "timeout": st.just(300)},
)
entry_changes = st.dictionaries(st.sampled_from(["one", "two-2", "3", "no"]), entries, min_size=1)


def add_name_fields(changes, is_list):
    return {name: {"name": name, **entry} for name, entry in changes.items()} if is_list else changes


@pytest.mark.parametrize("kind", documents.FORMATS)
@given(data=st.data(), first=entry_changes, second=entry_changes)
@pytest.mark.slow
def test_add_update_and_remove_restore_original_bytes(kind, data, first, second):
    file_format, is_list, texts = documents.FORMATS[kind]
    original = open_document(data.draw(texts), file_format, "servers", is_list)
    first, second = add_name_fields(first, is_list), add_name_fields(second, is_list)

    added = original.apply_changes(first)
    assert added.apply_changes(first).text == added.text
    changed = added.apply_changes({**dict.fromkeys(first), **second})
    section = READERS[file_format](changed.text)["servers"]
    assert ({item["name"]: item for item in section} if is_list else section) == {**original.entries, **second}
    if "\r\n" in original.text:
        assert "\n" not in changed.text.replace("\r\n", "")

    for name in second:
        changed = changed.apply_changes({name: None}, original.get_empty_state())
    assert changed.text == original.text


@pytest.mark.parametrize(
    ("file_format", "before", "after"),
    [
        (
            "jsonc",
            '{\n\t"servers": {\n\t\t"mine": 1 // why\n\t}\n}',
            '{\n\t"servers": {\n\t\t"mine": 1, // why\n\t\t"demo": {\n\t\t\t"url": "u"\n\t\t}\n\t}\n}',
        ),
        ("json", '{"a":1}', '{"a":1, "servers": {"demo": {"url": "u"}}}'),
        ("json", "", '{\n  "servers": {\n    "demo": {\n      "url": "u"\n    }\n  }\n}\n'),
        ("toml", 'model = "x" # why\n', 'model = "x" # why\n\n[servers.demo]\nurl = "u"\n'),
        (
            "yaml",
            "servers:\n    mine:\n        a: 1\n        # b: 2\n# next\nz: 1\n",
            'servers:\n    mine:\n        a: 1\n        # b: 2\n    demo:\n        url: "u"\n# next\nz: 1\n',
        ),
    ],
)
def test_added_entry_follows_file_formatting(file_format, before, after):
    assert open_document(before, file_format, "servers").apply_changes({"demo": {"url": "u"}}).text == after


@pytest.mark.parametrize(
    ("file_format", "before", "after"),
    [
        (
            "jsonc",
            '{"servers": {\n  "demo": {}, // note\n  "mine": 1\n}}',
            '{"servers": {\n   // note\n  "mine": 1\n}}',
        ),
        ("jsonc", '{"servers": {"mine": 1, // note\n"demo": {}}}', '{"servers": {"mine": 1 // note\n}}'),
        ("toml", "[servers.demo]\na = 1\n\n# note\n[x]\n\n[servers.demo.env]\nK = 'v'\n", "\n# note\n[x]\n"),
        ("toml", "[servers]\ndemo = {a = 1}\nmine.a = 1\n", "[servers]\nmine.a = 1\n"),
        ("yaml", "servers:\n  demo:\n    args:\n    - a\n  # note\n  mine: 1\n", "servers:\n  # note\n  mine: 1\n"),
    ],
)
def test_remove_deletes_only_reformatted_entry(file_format, before, after):
    assert open_document(before, file_format, "servers").apply_changes({"demo": None}).text == after


@pytest.mark.parametrize(
    ("file_format", "text"),
    [
        ("jsonc", '{"servers": {"a": {"u": "//"}, /* x */ "b": {/* mine */}}}'),
        ("toml", "[servers.a]\nu = '#'\n# x\n[servers.b]\nu = 1 # mine\n"),
        ("yaml", "servers:\n  a: {u: '#'}\n  # x\n  b:\n    u: 1 # mine\n"),
    ],
)
def test_find_commented_entries_detects_inner_comment(file_format, text):
    assert open_document(text, file_format, "servers").find_commented_entries() == {"b"}


@pytest.mark.parametrize(
    ("file_format", "text", "message"),
    [
        ("json", '{\n"a": 1\n"b": 2}', "line 3: Expecting ','"),
        ("jsonc", "{\n/* open", "line 2: Unterminated comment"),
        ("json", '{\n"servers": []}', "line 2: servers must be a mapping of servers"),
        ("json", "[]", "line 1: the top-level value must be a mapping"),
        ("json", '{"servers": {"demo": 1,\n"demo": 2}}', "line 2: demo appears twice"),
        ("json", "[" * 100_000, "line 1: Nested too deeply"),
        ("toml", "a = 1\nb = \n", "line 2: Invalid value"),
        ("yaml", "a: 1\nb: c: d\n", "line 2: mapping values are not allowed"),
        ("yaml", "key: hunter2\nkey: hunter3\n", 'line 2: found duplicate key "key"$'),
        ("yaml", "a: 1\n---\nb: 2\n", "line 2"),
        ("yaml", "servers: &all\n  mine: 1\ncopy: *all\n", "without changing something else"),
        ("yaml", "base: &all\n  mine: 1\nservers: *all\n", "without changing something else"),
    ],
    ids=lambda value: value[:20],
)
def test_unsafe_edit_raises_config_file_error(file_format, text, message):
    with pytest.raises(ConfigFileError, match=message):
        open_document(text, file_format, "servers").apply_changes({"demo": ENTRY})


@pytest.mark.parametrize("text", [" {}", "\t{}\n", " /* note */ {}"])
def test_json_edit_is_idempotent_with_indented_root(text):
    document = open_document(text, "jsonc", "servers").apply_changes({"demo": ENTRY})
    assert document.apply_changes({"demo": ENTRY}).text == document.text


def test_fuzzed_files_are_restored_or_rejected():
    check_seeds(fuzz_config_editors.generate_case, range(60))


@pytest.mark.parametrize(
    ("host", "content", "anchor"),
    [
        ("codex", "mcp_servers = {}\n", "args = ["),
        ("goose", "extensions: {mine: 1}\n", "1,"),
        ("goose", "{}\n", '"extensions": {'),
    ],
)
def test_unsync_preserves_comment_in_inline_section(client_env, stub_site, host, content, anchor):
    path = client_env.get_config_path(host, content)
    stub_site.set_profile(build_package_server("files"))
    client_env.get_output("sync", "--host", host)
    path.write_text(path.read_text().replace(anchor, f"{anchor} # mine\n  ", 1))
    client_env.run_process("unsync")
    assert "# mine" in path.read_text()


def test_yaml_edit_preserves_comment_in_empty_section():
    assert "# none" in open_document("servers: { # none\n  }\n", "yaml", "servers").apply_changes({"demo": ENTRY}).text


@pytest.mark.parametrize(
    ("host", "content", "message"),
    [
        ("codex", "a." * 2000 + "a = 1\n", "line 1: a key has more than 8 parts"),
        ("codex", "a = " + "9" * 5000, "too many digits"),
        ("codex", "[mcp_servers]\na = " + "{a.a.a.a.a.a.a.a = " * 200 + "1" + "}" * 200, "nested too deeply"),
        ("codex", "#" * 5_000_000, "larger than 4 MiB"),
        ("codex", "a =\xa01\n", "no-break space"),
        ("goose", "a: " + "[" * 60 + "]" * 60, "line 1: nested more than 50 levels"),
        (
            "goose",
            "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(20)),
            "aliases expand",
        ),
        ("goose", "a: 1\rb: 2\r", "carriage return"),
        ("goose", "a: 1\x85b: 2\n", "unsupported line break"),
        ("goose", "a:\n\tb: 1\n", "indented with a tab"),
        ("cursor", "```json\n{}\n```\n", "Markdown code fence"),
    ],
    ids=lambda value: value[:20],
)
def test_sync_reports_invalid_file_and_updates_other_hosts(client_env, stub_site, host, content, message):
    path = client_env.get_config_path(host, content)
    stub_site.set_profile(build_package_server("files"))
    assert message in client_env.get_output("sync", "--host", f"{host},windsurf", status=1)
    assert path.read_bytes() == content.encode()
    assert list(client_env.read_entries("windsurf")) == ["files"]


def test_yaml_edit_rejects_section_inherited_through_merge_key():
    with pytest.raises(ConfigFileError, match="without changing something else"):
        open_document("base: &base {servers: {mine: 1}}\n<<: *base\n", "yaml", "servers").apply_changes({"demo": ENTRY})
