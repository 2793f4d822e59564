import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.hosts.config_parser import parse_config
from registry.hosts.launch_specs import Remote
from registry.hosts.messages import ConfigError

URL = "https://example.com/mcp"


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff// mine\r\n{"mcp": {"servers": {"a": {"url": "URL",},}}}\r\n',
        '```json\n{"mcpServers": {"a": {"transport": {"type": "streamableHttp", "url": "URL"}}}}\n```',
        '"a": {"httpUrl": "URL"},',
        '"mcpServers": {"a": {"serverUrl": "URL"}}',
        '{"name": "a", "url": "URL"}',
        '[mcp_servers.a]\r\xa0\xa0url = "URL"',
        '[{"name": "a", "baseUrl": "URL"}]',
        '{"mcpServers": {}, "projects": {"/work": {"mcpServers": {"a": {"url": "URL"}}}}}',
        '\ufeff# mine\r\n\r\nmodel = "x"\r\n[mcp_servers.a]\r\nurl = "URL"\r\n',
        '  [mcp_servers."a"]  # mine\nurl = "URL"',
        '"model" = "x"\n[mcp_servers.a]\nurl = "URL"',
        "# mine\n---\nextensions:\n  developer: {type: builtin}\n  a:\n    uri: URL\n",
        '"mcpServers":\n  - name: a\n    url: URL\n',
        '{"mcpServers": {"a": {"command": "cmd", "args": ["/c", "npx", "-y", "mcp-remote@latest", "URL"]}}}',
    ],
)
def test_parse_config_accepts_format_variants(text):
    assert [(item.key, item.launch) for item in parse_config(text.replace("URL", URL))] == [
        ("a", Remote("streamable-http", URL))
    ]


@pytest.mark.parametrize(
    ("line", "package"),
    [
        ("C:/node/NPX.cmd --yes @acme/files@1.2.3 /home", ("npm", "@acme/files", "1.2.3", ("/home",))),
        ("npx -p @acme/files files-server", ("npm", "@acme/files", "", ())),
        ("uvx --python 3.12 --from notes[all]==2.0 notes-server", ("pypi", "notes", "2.0", ())),
        ("uv tool run notes@latest", ("pypi", "notes", "latest", ())),
        ("docker run -i --rm -e KEY -v=a:b localhost:5000/box:3 go", ("oci", "localhost:5000/box", "3", ("go",))),
        ("dnx Acme.Sheets@1.0 --yes", ("nuget", "Acme.Sheets", "1.0", ())),
        ("npx ./server.js", None),
        ("uvx --from git+https://example.com/a a", None),
        ("node server.js", None),
    ],
)
def test_parse_config_extracts_package_from_command(line, package):
    command, *args = line.split()
    (entry,) = parse_config(json.dumps({"a": {"command": command, "args": args}}))

    assert (entry.package and tuple(vars(entry.package).values())) == package


def test_parse_config_reports_disabled_entries_and_tools():
    (entry,) = parse_config(json.dumps({"a": {"url": URL, "disabled": True, "excludeTools": ["erase"]}}))

    assert (entry.enabled, entry.disabled_tools) == (False, ("erase",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "No server"),
        ('{"mcpServers": {"a": 1}}', "No server"),
        ('{\n"mcpServers": {"a": hunter2}}', "line 2"),
        ("[mcp_servers.a]\nurl = hunter2", "line 2"),
        ("a:\n  key: hunter2: [", "line 2"),
        ("[" * 100_000, "deeply"),
        ("a: " + "[" * 5000, "not valid JSON, TOML or YAML"),
        ("a" * 6_000_000, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_parse_config_rejects_invalid_text_without_quoting_it(text, message):
    with pytest.raises(ConfigError, match=message) as error:
        parse_config(text)

    assert "hunter2" not in str(error.value)


FIELDS = st.sampled_from(["mcpServers", "command", "args", "env", "url", "headers", "transport", "name", "path"])
LEAVES = st.none() | st.integers() | st.sampled_from(["", " ", "npx", "mcp-remote", "cmd", "/c", "a 'b", "--header"])


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(FIELDS, inner)))
def test_parse_config_returns_servers_or_config_error_for_arbitrary_json(value):
    try:
        assert all(item.url or item.launch.command for item in parse_config(json.dumps({"a": value})))
    except ConfigError as error:
        assert "No server" in str(error)
