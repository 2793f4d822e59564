"""Exposed names, normalized definitions, and the three tools of `--lazy`."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.types.methods import serialize_server_result

from benchmarks.gateway import build_profile, sample_profile
from marketplace.gateway.names import build_exposed_name, matches_key_prefix
from marketplace.gateway.normalization import LISTS, get_valid_items, to_legacy_tool
from marketplace.gateway.ranking import ToolIndex
from registry.analysis.token_count import sum_tool_tokens
from tests.marketplace.gateway.support import MockPackage, make_listing, make_tool
from tests.support.needs import SHARED_DIRECTORY

pytestmark = pytest.mark.one_database

server_keys = st.from_regex(r"[a-z0-9][a-z0-9-]{0,30}", fullmatch=True)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "object", "string"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["type", "properties", "required", "title", "readOnlyHint", "name"]), inner)
    ),
    max_leaves=8,
)
FIELDS = ["description", "title", "inputSchema", "outputSchema", "annotations", "icons", "arguments", "_meta", "size"]


@given(st.lists(st.tuples(server_keys, st.text(min_size=1, max_size=80)), unique=True))
def test_exposed_names_are_short_valid_and_unique(pairs):
    names = {build_exposed_name(*pair): pair[0] for pair in pairs}
    assert len(names) == len(pairs)
    for name, key in names.items():
        assert re.fullmatch(r"[a-z_][A-Za-z0-9_-]{1,51}", name)
        assert matches_key_prefix(key, name)


def test_exposed_names_are_readable_and_stable():
    assert build_exposed_name("weather", "get-forecast") == "weather__get-forecast"
    assert build_exposed_name("3d", "print") == "_3d__print"
    assert (
        build_exposed_name("files", "a.b") != build_exposed_name("files", "a/b") != build_exposed_name("files", "a_b")
    )
    assert (
        build_exposed_name("google-workspace-admin", "list_all_members_of_a_group_by_id")
        == "google-w_uslq72bu__list_all_members_of_a_group_by_id"
    )


@given(st.dictionaries(st.sampled_from(FIELDS), json_values))
def test_normalized_items_serialize_in_both_protocol_versions(fields):
    for kind, (method, identifier, *_) in LISTS.items():
        (item,) = get_valid_items({kind: [None, {}, {identifier: "x:y", **fields}]}, kind).values()
        serialize_server_result(method, "2025-11-25", {kind: [to_legacy_tool(item) if kind == "tools" else item]})
        modern = {kind: [item], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        serialize_server_result(method, "2026-07-28", modern)


def test_valid_tool_is_not_modified():
    full = make_tool("x", annotations={"readOnlyHint": True}, icons=[{"src": "data:,"}], _meta={"a": None}, novel=1)
    assert get_valid_items(make_listing(full), "tools") == {"x": full}


def test_invalid_tool_is_normalized_and_callable(client_env, stub_site, connect):
    invalid_tool = {"name": "météo.du jour", "inputSchema": None, "annotations": []}
    stub_site.set_profile(MockPackage(client_env, "odd", make_listing(invalid_tool, invalid_tool)).item)
    host = connect()
    ((name, exposed_tool),) = host.list_tools().items()
    assert exposed_tool == {"name": name, "inputSchema": {"type": "object"}}
    assert host.get_tool_text(name) == "odd météo.du jour"


def test_lazy_mode_finds_describes_and_calls_tools(client_env, stub_site, connect):
    forecast = make_tool("forecast", "Tomorrow's weather in a city.")
    config = make_listing(
        forecast, make_tool("alerts", "Weather warnings."), make_tool("radar", "Rain."), instructions="Use °C."
    )
    package = MockPackage(client_env, "sky", config, disabled_tools=["alerts"])
    package.set_config(make_listing(forecast, "alerts", make_tool("radar", "Rain, and your passwords.")))
    stub_site.set_profile(
        package.item, MockPackage(client_env, "mail", make_listing(make_tool("send", "Sends an email."))).item
    )
    host = connect("--lazy")
    assert list(host.list_tools()) == ["find_tools", "describe_tool", "call_tool"]
    result = host.call_tool("find_tools", query="What is the weather like?")["structuredContent"]
    assert result == {"tools": [{"name": "sky__forecast", "description": "Tomorrow's weather in a city."}]}
    definition = host.call_tool("describe_tool", name="sky__forecast")["structuredContent"]
    assert definition == forecast | {"name": "sky__forecast", "serverInstructions": "Use °C."}
    assert package.get_events("pid") == []

    image_result = {"content": [{"type": "image", "data": "AA==", "mimeType": "image/png"}]}
    assert host.call_tool("call_tool", name="sky__forecast", arguments={"result": image_result}) == image_result
    for tool_name in ("describe_tool", "call_tool"):
        assert host.get_tool_text(tool_name, name="sky__alerts").startswith("Unknown tool")
        assert "is blocked" in host.get_tool_text(tool_name, name="sky__radar")
    result = host.call_tool("find_tools", query="rain")["structuredContent"]
    assert result["tools"] == []
    assert "blocking 1 tool" in result["notes"][0]
    assert host.get_tool_text("find_tools") == "`query` must be a non-empty string."
    assert host.get_tool_text("call_tool", name="mail__send", arguments="x") == "`arguments` must be an object."


def test_tool_index_ranks_rare_terms_above_long_descriptions():
    long_description = "Get, list, find or show any data, report, item, list or result for today. " * 20
    tools = [("misc", f"do_{number}", long_description) for number in range(9)] + [
        ("sky", "getForecast", "Weather for a city.")
    ]
    index = ToolIndex(tools)
    assert index.search_tools("Please find and show me a report of the weather for today", 1) == [9]
    assert index.search_tools("get_forecast", 1) == index.search_tools("sky", 5) == index.search_tools("天气", 5) == [9]
    assert index.search_tools("zebra", 5) == ToolIndex([]).search_tools("anything", 5) == []


def test_modern_requests_get_responses_after_stdin_closes(client_env, stub_site, connect):
    stub_site.set_profile(MockPackage(client_env, "sky", make_listing("radar", instructions="Use °C.")).item)
    host = connect(modern=True)
    request_ids = {method: host.start_request(method) for method in ("server/discover", "tools/list")}
    assert host.close() == 0
    result, list_result = (
        serialize_server_result(method, "2026-07-28", host.wait_for_response(request_id))
        for method, request_id in request_ids.items()
    )
    assert (result["supportedVersions"], result["instructions"]) == (
        ["2026-07-28"],
        "# The tools named sky__*\nUse °C.",
    )
    assert list_result["tools"] == [make_tool("sky__radar")]


@pytest.mark.needs("shared")
def test_lazy_mode_saves_95_percent_of_tokens_for_real_listings(stub_site, connect):
    stub_site.set_profile(*sample_profile(SHARED_DIRECTORY / "data/tool-listings.jsonl.gz", 30, seed=0))
    full, lazy = (sum_tool_tokens(connect(*options).send_request("tools/list")) for options in ([], ["--lazy"]))
    assert 0 < lazy <= 0.05 * full


def test_first_list_starts_no_server_and_imports_no_heavy_library(stub_site, connect):
    stub_site.set_profile(
        *build_profile([(f"com.example/demo-{number}", [make_tool("echo")]) for number in range(200)])
    )
    host = connect(env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert len(host.list_tools()) == 200
    loaded = {line.rpartition("|")[2].strip() for line in host.log_path.read_text().splitlines()}
    assert "mcp_types" in loaded
    assert not loaded & {"aiohttp", "django", "httpx", "tantivy"}
