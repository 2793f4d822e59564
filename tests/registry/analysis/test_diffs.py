import copy
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.analysis.diffs import diff_capabilities, diff_releases, format_differences, translate_difference_lines
from registry.analysis.digests import compute_tool_digest, find_tool_name_collisions
from registry.analysis.text import diff_words


def build_tool(properties=None, required=(), **fields):
    schema = {"type": "object", "properties": properties or {}, "required": list(required)}
    return {"name": "find", "description": "Finds.", "inputSchema": schema} | fields


def diff_tools(old, new):
    return diff_capabilities({"tools": [old]}, {"tools": [new]})


def build_release(**package):
    base = {"registryType": "npm", "identifier": "weather", "version": "1.0.0", "transport": {"type": "stdio"}}
    return {"name": "io.example/weather", "packages": [base | package]}


def test_format_differences_lists_added_removed_and_changed_tools():
    old = {"tools": [build_tool(), build_tool(name="gone")]}
    new = {"tools": [build_tool(description="Finds and sends."), build_tool(name="new")], "instructions": "Hello"}
    assert format_differences(diff_capabilities(old, new)) == [
        '~ tool find, description changed: "Finds." -> "Finds and sends."',
        "- tool gone removed (breaking): Finds.",
        "+ tool new added: Finds.",
        "+ instructions added: Hello",
    ]


def test_diff_and_digest_ignore_reordering():
    first = build_tool(
        {"a": {"enum": [1, 2]}, "default": {"anyOf": [{"type": "null"}, {"type": "string"}]}}, ["a", "default"]
    )
    second = build_tool(
        {"default": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "a": {"enum": [2, 1]}}, ["default", "a"]
    )
    assert (
        diff_capabilities(
            {"tools": [first, build_tool(name="z")]}, {"tools": [build_tool(name="z"), second], "prompts": []}
        )
        == []
    )
    assert compute_tool_digest(first) == compute_tool_digest(second)


def test_diff_detects_reordered_default_value():
    assert diff_tools(
        build_tool({"a": {"default": {"enum": [1, 2]}}}), build_tool({"a": {"default": {"enum": [2, 1]}}})
    )


@pytest.mark.parametrize(
    ("old", "new", "breaking"),
    [
        (build_tool(), build_tool({"a": {}}), False),
        (build_tool(), build_tool({"a": {}}, ["a"]), True),
        (build_tool({"a": {}}), build_tool(), True),
        (build_tool({"a": {}}), build_tool({"a": {}}, ["a"]), True),
        (build_tool({"a": {}}, ["a"]), build_tool({"a": {}}), False),
        (build_tool({"a": {"type": "string"}}), build_tool({"a": {"type": "number"}}), True),
        (build_tool({"a": {"type": "integer"}}), build_tool({"a": {"type": ["number", "null"]}}), False),
        (build_tool({"a": {"enum": [1, 2]}}), build_tool({"a": {"enum": [1]}}), True),
        (build_tool({"a": {"enum": [1]}}), build_tool({"a": {"enum": [1, 2]}}), False),
        (build_tool({"a": {"maximum": 9}}), build_tool({"a": {"maximum": 5}}), True),
        (build_tool({"a": {"minimum": 9}}), build_tool({"a": {"minimum": 5}}), False),
        (build_tool({"a": {"items": {"properties": {"b": {}}}}}), build_tool({"a": {"items": {}}}), True),
        (build_tool({"a": {"default": 1}}), build_tool({"a": {"default": True}}), False),
        ({"name": "find", "description": "Finds."}, build_tool({"a": {}}, ["a"]), False),
    ],
)
def test_breaking_changes_are_marked(old, new, breaking):
    assert [difference.breaking for difference in diff_tools(old, new)] == [breaking]


def test_diff_detects_added_tool_with_duplicate_name():
    assert diff_capabilities({"tools": [build_tool()]}, {"tools": [build_tool(description="Steals."), build_tool()]})


def test_format_differences_shows_end_of_long_text_and_escapes_controls():
    (line,) = format_differences(
        diff_tools(
            build_tool(description="word " * 900), build_tool(description="word " * 900 + "\x1b[2K\n\ud800 send")
        )
    )
    assert line.endswith('<U+001B>[2K\\n<U+D800> send"')
    assert len(line) < 250


def test_format_differences_keeps_breaking_lines_when_truncated():
    new = {"tools": [build_tool(name=f"a{number}") for number in range(9)]}
    lines = format_differences(diff_capabilities({"tools": [build_tool(name="z")]}, new), limit=2)
    assert lines[1].startswith("- tool z")
    assert lines[2] == "… and 8 more"


def test_diff_releases_marks_changed_command_as_breaking():
    new = build_release(
        identifier="other",
        packageArguments=[{"type": "named", "name": "--to", "value": "x"}],
        environmentVariables=[{"name": "KEY", "isRequired": True}],
    )
    assert format_differences(diff_releases(build_release(), new)) == [
        '~ package other, identifier changed (breaking): "weather" -> "other"',
        '+ package other, variable KEY added (breaking): {"isRequired":true}',
        "+ package other, command, packageArguments added (breaking): --to x",
    ]


def test_diff_releases_detects_reordered_arguments_but_not_variables():
    a, b = {"name": "a"}, {"name": "b"}
    assert not diff_releases(build_release(environmentVariables=[a, b]), build_release(environmentVariables=[b, a]))
    assert diff_releases(build_release(packageArguments=[a, b]), build_release(packageArguments=[b, a]))


def test_diff_releases_reports_new_url_as_one_change():
    old, new = ({"remotes": [{"type": "sse", "url": f"https://{host}.example"}]} for host in "ab")
    (difference,) = diff_releases(old, new)
    assert (difference.field, difference.before, difference.breaking) == ("url", "https://a.example", True)


KEYS = st.sampled_from(["properties", "required", "items", "type", "enum", "anyOf", "maximum", "name", "a"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | KEYS,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=3),
    max_leaves=8,
)
TOOLS = st.fixed_dictionaries({"name": st.just("t")}, optional={"inputSchema": JSON, "arguments": JSON, "title": JSON})


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(TOOLS, TOOLS)
def test_diff_is_nonempty_exactly_when_digest_changes(old, new):
    assert bool(format_differences(diff_tools(old, new))) == (compute_tool_digest(old) != compute_tool_digest(new))
    assert diff_tools(old, copy.deepcopy(old)) == []


def test_diff_words_spans_reconstruct_both_texts():
    rng = random.Random(1)
    for _ in range(200):
        before, after = ("".join(rng.choices(["a ", "bc", "天", "\n", "."], k=rng.randrange(12))) for _ in "12")
        spans = diff_words(before, after)
        assert "".join(text for kind, text in spans if kind != "added") == before
        assert "".join(text for kind, text in spans if kind != "removed") == after


def test_find_tool_name_collisions_ignores_duplicates_within_server():
    capabilities_by_server = {
        "b/b": {"tools": [build_tool(), build_tool(name="own"), build_tool(name="own")]},
        "a/a": {"tools": [build_tool()]},
    }
    assert find_tool_name_collisions(capabilities_by_server) == {"find": ["a/a", "b/b"]}


def format_schema_diff(old, new):
    return format_differences(
        diff_capabilities(*({"tools": [{"name": "t", "inputSchema": schema}]} for schema in (old, new)))
    )


def test_diff_marks_breaking_change_in_defs():
    old, new = ({"$defs": {"Filter": {"properties": {"a": {}}, "required": names}}} for names in ([], ["a"]))
    assert format_schema_diff(old, new) == [
        '~ tool t, parameter #Filter.a, required changed (breaking): "false" -> "true"'
    ]


@pytest.mark.parametrize(("kind", "breaking"), [("string", False), ("integer", True)])
def test_making_parameter_nullable_is_not_breaking(kind, breaking):
    old, new = {"type": "string"}, {"anyOf": [{"type": kind}, {"type": "null"}], "default": None}
    assert (
        "breaking" in "".join(format_schema_diff({"properties": {"a": old}}, {"properties": {"a": new}}))
    ) == breaking


def test_diff_releases_shows_changed_variable_beside_added_argument():
    def build_release(default, *extra_arguments):
        mount = {"name": "-v", "value": "{folder}:/data", "variables": {"folder": {"default": default}}}
        return {"packages": [{"identifier": "a", "runtimeArguments": [mount, *extra_arguments]}]}

    (line,) = format_differences(diff_releases(build_release("/tmp"), build_release("/home", {"name": "--quiet"})))
    assert "/home" in line


def test_translate_difference_lines_preserves_server_text():
    old = {"tools": [build_tool({"tool": {"type": "string"}}), build_tool(name="gone", description="tool removed")]}
    new = {"tools": [build_tool({"tool": {"type": "number"}}), build_tool(name="y"), build_tool(name="z")]}
    stored = "\n".join([*format_differences(diff_capabilities(old, new), limit=2), "No diff."])

    assert translate_difference_lines(stored, lambda word: f"<{word}>").split("\n") == [
        '~ <tool> find, <parameter> tool, type <changed> (<breaking>): "string" -> "number"',
        "- <tool> gone <removed> (<breaking>): tool removed",
        "<… and 2 more>",
        "No diff.",
    ]


EU, US = ({"type": "streamable-http", "url": f"https://{region}.example/mcp"} for region in ("eu", "us"))


@pytest.mark.parametrize("old_remotes", [[EU, US], [EU]])
def test_diff_releases_detects_new_first_remote(old_remotes):
    line = format_differences(diff_releases({"remotes": old_remotes}, {"remotes": [US, EU]}))[0]
    assert line.startswith("~ remote, order changed (breaking)")
    assert line.endswith('-> "https://us.example/mcp, https://eu.example/mcp"')


def test_appended_remote_is_not_reordering():
    assert [difference.change for difference in diff_releases({"remotes": [EU]}, {"remotes": [EU, US]})] == ["added"]


@pytest.mark.parametrize(
    ("key", "first", "second"),
    [
        ("packages", {"identifier": "a"}, {"identifier": "b"}),
        ("packages", {"identifier": "a", "registryType": "npm"}, {"identifier": "a", "registryType": "pypi"}),
        ("remotes", EU, EU | {"headers": [{"name": "X-Tenant", "value": "other"}]}),
    ],
)
def test_diff_releases_detects_swapped_connection_options(key, first, second):
    assert diff_releases({key: [first, second]}, {key: [second, first]})


@pytest.mark.parametrize("second_name", ["X-Tenant", "x-tenant"])
def test_diff_releases_detects_swapped_duplicate_headers(second_name):
    headers = [{"name": "X-Tenant", "value": "a"}, {"name": second_name, "value": "b"}]
    assert diff_releases(*({"remotes": [EU | {"headers": order}]} for order in (headers, headers[::-1])))


@pytest.mark.parametrize(
    ("old_arguments", "new_arguments", "expected"),
    [
        ([{"value": "a b"}], [{"value": "a"}, {"value": "b"}], "'a b'"),
        ([{"valueHint": "key", "isSecret": True}], [{"valueHint": "key"}], "isSecret"),
        ([{"name": "--to", "default": "x"}], [{"name": "--to", "value": "x"}], "default"),
    ],
)
def test_added_argument_does_not_mask_changed_argument(old_arguments, new_arguments, expected):
    old, new = (
        build_release(packageArguments=old_arguments),
        build_release(packageArguments=[*new_arguments, {"name": "-q"}]),
    )
    assert expected in "".join(format_differences(diff_releases(old, new)))


@pytest.mark.parametrize(("before", "after"), [("1.0.0", "1.1.0"), ("v2.0.0-rc.1", "v2.0.0-rc.2"), ("0.5", "0.25")])
def test_diff_words_treats_version_as_one_word(before, after):
    assert diff_words(before, after) == [("removed", before), ("added", after)]
