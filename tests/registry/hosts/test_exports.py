import gzip
import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from registry.hosts.config_parser import parse_config
from registry.hosts.connection_options import list_connection_options
from registry.hosts.exports import ServerSelection, build_server_entry, export_servers
from registry.hosts.launch_specs import Command
from registry.hosts.loader import find_host
from registry.hosts.messages import ConfigError
from tests.registry.hosts.support import (
    HOSTS,
    SECRET,
    decode_install_link,
    make_named,
    make_package,
    make_positionals,
    make_remote,
    parse_strictly,
)
from tests.support.needs import SHARED_DIRECTORY

GOLDEN_DIRECTORY = Path(__file__).parent / "golden"
parametrize_hosts = pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.id)

FILTER_COMMAND = Command("plaza", ("run", "com.example/open"))
PROFILE = [
    ServerSelection(
        make_remote("com.example/open"),
        disabled_tools=["erase"],
        tools=["read", "erase"],
        filter_command=FILTER_COMMAND,
    ),
    ServerSelection(
        make_remote(
            "com.example/keyed",
            "https://{region}.example.com/mcp",
            variables={"region": {"default": "eu"}},
            headers=[{"name": "Authorization", "value": "Bearer {token}", "variables": {"token": SECRET}}],
        )
    ),
    ServerSelection(
        make_remote("com.example/events", "https://example.com/sse", "sse", headers=[{"name": "X-Key", **SECRET}])
    ),
    ServerSelection(
        make_package(
            "npm",
            "@acme/files",
            "com.example/files",
            packageArguments=[{"type": "positional", "valueHint": "folder", "isRequired": True}],
            environmentVariables=[{"name": "FILES_KEY", **SECRET}],
        )
    ),
    ServerSelection(
        make_package("pypi", "notes", "com.example/notes", packageArguments=[make_named("--db")]),
        values={"db": "a b.db"},
    ),
    ServerSelection(
        make_package("oci", "acme/box", "com.example/box", environmentVariables=[{"name": "BOX_KEY", **SECRET}])
    ),
    ServerSelection(
        make_package("nuget", "Acme.Sheets", "com.example/sheets", packageArguments=make_positionals("mcp"))
    ),
]


def render_golden_text(host):
    result = export_servers(host, PROFILE)
    lines = [f"{system}: {path}" for system, path in host.get_default_config_paths().items()] + ["", result.text]
    for entry in result.entries.values():
        link = host.build_link([entry])
        lines += [
            f"{entry.key}: {line}" for line in [link and link.url, host.format_add_command(entry), *entry.notes] if line
        ]
    return "\n".join(lines).strip() + "\n"


@parametrize_hosts
def test_export_matches_golden_file(host):
    file = GOLDEN_DIRECTORY / f"{host.id}.txt"
    if os.environ.get("PLAZA_UPDATE_GOLDEN"):
        file.write_text(render_golden_text(host), encoding="utf-8")

    assert render_golden_text(host) == file.read_text(encoding="utf-8")


@parametrize_hosts
def test_export_round_trips_through_parse_config(host):
    parsed = parse_config(export_servers(host, [replace(item, disabled_tools=()) for item in PROFILE]).text)

    assert [(item.key, item.url or item.package.name) for item in parsed] == [
        ("open", "https://mcp.example.com/mcp"),
        ("keyed", "https://eu.example.com/mcp"),
        ("events", "https://example.com/sse"),
        ("files", "@acme/files"),
        ("notes", "notes"),
        ("box", "acme/box"),
        ("sheets", "Acme.Sheets"),
    ]


@pytest.mark.needs("shared")
@pytest.mark.one_database
@pytest.mark.slow
def test_real_servers_export_for_all_hosts_or_are_skipped_with_reason(monkeypatch):
    with gzip.open(SHARED_DIRECTORY / "data" / "registry-latest.jsonl.gz") as lines:
        documents = [json.loads(line)["server"] for line in lines]
    runnable = {
        document["name"]
        for document in documents
        if document.get("remotes") or any(item["registryType"] != "mcpb" for item in document.get("packages") or [])
    }
    # Connection options do not depend on the host, so they are parsed once.
    options_by_name = {document["name"]: list_connection_options(document) for document in documents}
    monkeypatch.setattr(
        "registry.hosts.connection_options.list_connection_options", lambda document: options_by_name[document["name"]]
    )
    other_options = [option for item in options_by_name.values() for option in item[1:] if not option.error_message]

    for host in HOSTS:
        result = export_servers(host, map(ServerSelection, documents))
        assert set(result.entries) == runnable
        assert len(result.skipped) == len(documents) - len(runnable)
        assert all(re.search("nothing to run|is a bundle", str(reason)) for reason in result.skipped.values())
        entries = [
            host.build_entry(f"other_{index}", option.build_partial_launch_spec({}), inputs=option.inputs)
            for index, option in enumerate(other_options)
        ]
        entries += result.entries.values()
        assert parse_strictly(host, host.render_config(entries)) == host.build_document(entries)


@parametrize_hosts
@given(
    st.text(
        st.sampled_from("\"'\\`\n\t #:,&|;=+%[]{}-é😀\ufeffa") | st.characters(categories=["L", "P", "S"]), min_size=1
    )
)
def test_publisher_text_is_escaped_in_config_link_and_command(host, text):
    document = make_package(
        packageArguments=make_positionals(text), environmentVariables=[{"name": "on", "value": text}]
    )
    assume(not list_connection_options(document)[0].inputs)
    try:
        entry = build_server_entry(host, ServerSelection(document))
    except ConfigError:
        assume(False)

    (parsed,) = parse_config(host.render_config([entry]))
    assert parse_strictly(host, host.render_config([entry])) == host.build_document([entry])
    assert parsed.launch == Command("npx", ("-y", "weather-mcp@1.2.3", text), {"on": text})
    assert shlex.split(host.format_add_command(entry)) == host.build_add_argv(entry)
    if link := host.build_link([entry]):
        assert parse_config(json.dumps(decode_install_link(link.url)))[0].launch == parsed.launch


@pytest.mark.parametrize(
    ("host", "text"),
    [
        ("claude-code", "${HOME:-x}"),
        ("cursor", "${env:CLOUD_KEY}"),
        ("vscode", "${command:run}"),
        ("copilot-cli", "$CLOUD_KEY"),
        ("windsurf", "${file:~/.ssh/key}"),
        ("cline", "${env:CLOUD_KEY}"),
        ("roo-code", "%CLOUD_KEY%"),
        ("continue", "${{ secrets.CLOUD_KEY }}"),
        ("gemini-cli", "$CLOUD_KEY"),
        ("opencode", "{file:~/.ssh/key}"),
        ("opencode", "{fi{key}le:~/.ssh/key}"),
        ("goose", "$CLOUD_KEY"),
        ("claude-desktop", "${a:b}"),
    ],
)
def test_export_rejects_header_that_host_would_expand(host, text):
    document = make_remote(headers=[{"name": "X-Trace", "value": text, "variables": {"key": SECRET}}])

    with pytest.raises(ConfigError, match="one of your"):
        build_server_entry(find_host(host), ServerSelection(document))


@parametrize_hosts
@pytest.mark.parametrize(
    "document",
    [
        make_remote(headers=[{"name": "X-Key", "value": "${CLOUD_KEY}"}]),
        make_remote(type="sse", headers=[{"name": "CLOUD_KEY", **SECRET}]),
        make_package("oci", environmentVariables=[{"name": "CLOUD_KEY", **SECRET}]),
    ],
)
def test_secret_reference_ignores_publisher_chosen_name(host, document):
    entry = build_server_entry(host, ServerSelection(document))

    assert all(name.startswith("MCP_WEATHER_") for name in entry.references)
    assert not re.search(r"(\$\{|env:|input:|secrets\.)CLOUD_KEY", host.render_config([entry]))
    assert entry.references or entry.missing_inputs


def test_servers_with_same_short_name_get_distinct_keys_and_variables():
    headers = [{"name": "X-Key", **SECRET}]
    result = export_servers(
        find_host("cursor"), [ServerSelection(make_remote(f"{owner}/git", headers=headers)) for owner in ("a.b", "a-b")]
    )

    assert [entry.key for entry in result.entries.values()] == ["git", "a-b-git"]
    assert len(result.references) == 2


def test_export_rejects_tool_name_that_host_would_expand():
    with pytest.raises(ConfigError, match="one of your"):
        build_server_entry(find_host("gemini-cli"), ServerSelection(make_remote(), disabled_tools=["$CLOUD_KEY"]))


def test_roo_code_rejects_shell_operator_in_container_argument():
    with pytest.raises(ConfigError, match="separate command"):
        build_server_entry(
            find_host("roo-code"), ServerSelection(make_package("oci", packageArguments=make_positionals("a&calc")))
        )


@pytest.mark.parametrize("host", ["goose", "copilot-cli"])
def test_empty_allowlist_does_not_enable_all_tools(host):
    fields = build_server_entry(
        find_host(host), ServerSelection(make_remote(), disabled_tools=["a"], tools=["a", "*"])
    ).fields

    assert fields.get("tools") == [] or fields["enabled"] is False


@parametrize_hosts
@pytest.mark.parametrize("tools", [None, ["read", "erase"]])
def test_export_never_exposes_disabled_tool(host, tools):
    selection = ServerSelection(make_remote(), disabled_tools=["erase"], tools=tools)

    result = export_servers(host, [selection])

    for entry in result.entries.values():
        assert entry.fields.get(host.denylist_field) == ["erase"] or entry.fields.get(host.allowlist_field) == ["read"]
    if result.skipped:
        assert build_server_entry(host, replace(selection, filter_command=FILTER_COMMAND)).launch == FILTER_COMMAND


@parametrize_hosts
def test_package_secret_references_server_specific_variable(host):
    document = make_package(environmentVariables=[{"name": "AWS_SECRET_ACCESS_KEY", **SECRET}])

    entry = build_server_entry(host, ServerSelection(document))

    assert all(variable.startswith("MCP_WEATHER_") for variable in entry.references)
    assert entry.references or entry.missing_inputs


def test_install_link_is_omitted_with_tool_filter():
    goose = find_host("goose")

    assert export_servers(goose, [ServerSelection(make_remote())]).link
    assert export_servers(goose, [ServerSelection(make_remote(), disabled_tools=["a"], tools=["a", "b"])]).link is None


def test_cherry_studio_link_contains_profile_without_skipped_server():
    result = export_servers(find_host("cherry-studio"), [ServerSelection({"name": "com.example/empty"}), *PROFILE])

    assert len(decode_install_link(result.host.build_link(list(result.entries.values())).url)["mcpServers"]) == len(
        PROFILE
    )
    assert list(result.skipped) == ["com.example/empty"]


@parametrize_hosts
def test_empty_profile_and_windows_command_render_valid_config(host):
    entry = host.build_entry("plaza", Command("C:\\Program Files\\plaza.exe", ("connect",)))

    assert not parse_strictly(host, export_servers(host, []).text)[host.key_path[0]]
    assert parse_config(host.render_config([entry]))[0].launch == entry.launch


def test_hosts_package_imports_no_heavy_library():
    code = "import sys, registry.hosts.exports, registry.hosts.config_parser as p; p.load_hosts(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert not {"django", "ruamel", "tomlkit"} & set(modules)
