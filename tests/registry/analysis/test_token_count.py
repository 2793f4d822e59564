import pytest

from registry.analysis.token_count import estimate_tool_tokens, sum_tool_tokens


@pytest.mark.parametrize(
    ("description", "parameter", "o200k_token_count"),
    [
        (
            "Get the weather forecast for a city for the next few days, with temperature, wind and the chance of rain.",
            "The name of the city",
            57,
        ),
        (
            "查询指定城市未来几天的天气预报，包括气温、风力和降雨概率。如果没有提供日期，则返回今天的天气。",
            "城市的名称，例如北京",
            65,
        ),
    ],
)
def test_estimate_is_within_ten_percent_of_tokenizer(description, parameter, o200k_token_count):
    schema = {"type": "object", "properties": {"city": {"type": "string", "description": parameter}}}
    tool = {"name": "get_forecast", "description": description, "inputSchema": schema}
    assert estimate_tool_tokens(tool) == pytest.approx(o200k_token_count, rel=0.1)


def test_sum_tool_tokens_accepts_malformed_tools():
    tool = {"name": "a\ud800", "default": 10**30}
    assert sum_tool_tokens({"tools": [tool, tool, None]}) == 2 * estimate_tool_tokens(tool) > 0
