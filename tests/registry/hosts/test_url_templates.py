import pytest

from registry.hosts.connection_options import find_connection_option
from registry.hosts.messages import ConfigError
from tests.registry.hosts.support import make_remote

# (URL template, value of `v`, expected URL or None if the value is rejected). The browser test uses them too.
URL_CASES = [
    ("{v}", "https://a.example/mcp?k=a%20b", "https://a.example/mcp?k=a%20b"),
    ("{v}", "HTTP://localhost:81/mcp/", "http://localhost:81/mcp/"),
    ("{v}", "a.example/mcp", None),
    ("{v}", "https://a.example/a b", None),
    ("{v}/mcp", "https://a.example", "https://a.example/mcp"),
    ("{v}/mcp", "https://a.example/api/", "https://a.example/api/mcp"),
    ("{v}/mcp", "https://a.example/mcp", "https://a.example/mcp"),
    ("{v}/mcp", "https://mcp", "https://mcp/mcp"),
    ("{v}/mcp", "https://a.example?k=1", None),
    ("{v}mcp", "https://a.example/", "https://a.example/mcp"),
    ("https://{v}/mcp", "a.example:8443", "https://a.example:8443/mcp"),
    ("https://{v}/mcp", "https://a.example/", "https://a.example/mcp"),
    ("https://{v}/mcp", "HTTPS://a.example/mcp", "https://a.example/mcp"),
    ("https://{v}/mcp", "http://a.example", None),
    ("https://{v}", "https://a.example/mcp", "https://a.example/mcp"),
    ("https://{v}.a.example/mcp", "https://team.a.example/mcp", "https://team.a.example/mcp"),
    ("https://{v}.a.example/mcp", "team.a.example", "https://team.a.example/mcp"),
    ("https://{v}.a.example/mcp", "https://other.example/mcp", None),
    ("https://mcp-{v}.a.example/mcp", "mcp-1", "https://mcp-mcp-1.a.example/mcp"),
    ("http://{v}:81/sse", "http://[::1]/", "http://[::1]:81/sse"),
    ("http://{v}:81/sse", "a.example:82", None),
    ("http://localhost:{v}/sse", "http://localhost:3000/sse", "http://localhost:3000/sse"),
    ("https://ada:{v}@a.example/mcp", "p@ss/1", "https://ada:p%40ss%2F1@a.example/mcp"),
    ("https://a.example?k={v}", "https://b/", "https://a.example?k=https%3A%2F%2Fb%2F"),
]


@pytest.mark.parametrize(("template", "value", "expected"), URL_CASES)
def test_url_value_is_normalized_for_its_position(template, value, expected):
    option = find_connection_option(make_remote(url=template))

    if expected:
        assert option.build_launch_spec({"v": value}).url == expected
    else:
        with pytest.raises(ConfigError, match="v must be"):
            option.validate_values({"v": value})


def test_url_default_is_normalized_like_user_value():
    option = find_connection_option(
        make_remote(url="https://{host}/mcp", variables={"host": {"default": "https://a.example/"}})
    )

    assert option.build_launch_spec({}).url == "https://a.example/mcp"


def test_scheme_input_has_https_and_http_choices():
    option = find_connection_option(make_remote(url="{scheme}://{host}/{team}"))

    assert option.inputs[0].choices == ("https", "http")
    assert (
        option.build_launch_spec({"scheme": "http", "host": "http://a.example", "team": "a/b"}).url
        == "http://a.example/a%2Fb"
    )
