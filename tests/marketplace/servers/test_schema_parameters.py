from hypothesis import given
from hypothesis import strategies as st

from marketplace.servers.presenters.capabilities import build_rows
from marketplace.servers.presenters.schema_parameters import Parameter, iter_parameters

KEYS = st.sampled_from(
    [
        "properties",
        "items",
        "$ref",
        "$defs",
        "anyOf",
        "allOf",
        "type",
        "enum",
        "const",
        "required",
        "default",
        "minimum",
        "a",
    ]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.sampled_from(["#", "#/properties/a", "array", "a"]),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=5),
)


def test_iter_parameters_flattens_references_unions_and_nesting():
    schema = {
        "$defs": {"Stop": {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}}},
        "required": ["stops"],
        "properties": {
            "stops": {"type": "array", "items": {"$ref": "#/$defs/Stop"}, "description": "In order."},
            "days": {"anyOf": [{"type": "integer", "minimum": 1, "maximum": 7}, {"type": "null"}], "default": 0},
            "units": {"type": "array", "items": {"type": "string", "enum": ["°C", "°F"]}},
            "extra": True,
        },
    }
    assert list(iter_parameters(schema)) == [
        Parameter("stops", "object[]", True, "In order."),
        Parameter("stops[].name", "string", True),
        Parameter("days", "integer | null", default="0", bounds="≥ 1, ≤ 7"),
        Parameter("units", "string[]", choices=('"°C"', '"°F"')),
        Parameter("extra", "any"),
    ]


def test_iter_parameters_terminates_on_recursive_schema():
    tree = {"type": "object", "properties": {"child": {"$ref": "#"}}}
    assert [parameter.name for parameter in iter_parameters(tree)] == ["child"]


def test_build_rows_truncates_exponential_references():
    levels = {f"L{n}": {"properties": {f"p{i}": {"$ref": f"#/$defs/L{n + 1}"} for i in range(200)}} for n in range(6)}
    [row] = build_rows([{"name": "t", "inputSchema": {"$defs": levels, "$ref": "#/$defs/L0"}}], "tools", 5000)
    assert row.is_truncated
    assert 50 < len(row.parameters) < 125


def test_summary_is_truncated_at_word_boundary():
    tools = [{"description": text} for text in ("forecasts " * 16 + "in thunderstorms", "天气" * 100)]
    assert [row.summary for row in build_rows(tools, "tools", 5000)] == [
        "forecasts " * 16 + "in…",
        "天气" * 85 + "…",
    ]


@given(st.dictionaries(KEYS, ANY_JSON))
def test_iter_parameters_yields_each_property_of_arbitrary_json(properties):
    names = {parameter.name for parameter in iter_parameters({"properties": properties})}
    assert names >= set(properties)
