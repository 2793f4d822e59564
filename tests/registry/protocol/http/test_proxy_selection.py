import pytest

from registry.protocol.http.proxies import InvalidProxyError, Proxy, select_proxy

PROXY = Proxy("http", "proxy.example", 3128)


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_direct"),
    [
        ("*", "https://a.example", True),
        ("a.example", "https://A.example./x", True),
        ("a.example", "https://sub.a.example", True),
        ("a.example", "https://nota.example", False),
        ("a.example", "https://a.example.org", False),
        ("a.example", "https://a.example@b.example", False),
        (" b.example , .A.EXAMPLE,,", "https://sub.a.example", True),
        ("*.a.example", "https://sub.a.example", True),
        ("a.example:8443", "https://a.example:8443", True),
        ("a.example:8443", "https://a.example", False),
        ("a.example:443", "https://a.example", True),
        ("10.0.0.0/8", "http://10.1.2.3", True),
        ("10.0.0.0/8", "http://11.1.2.3", False),
        ("10.1.2.3:81", "http://10.1.2.3:81", True),
        ("fd00::/8", "http://[fd00::1]:81", True),
        ("[fd00::1]", "http://[fd00::1]:81", True),
        ("fd00::1 [ a:b", "http://a.example", False),
        ("", "http://localhost:8000", True),
        ("", "http://127.0.0.2", True),
        ("", "http://[::1]", True),
    ],
)
def test_no_proxy_and_loopback_select_a_direct_connection(monkeypatch, no_proxy, url, is_direct):
    monkeypatch.setenv("ALL_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert select_proxy(url) == (None if is_direct else PROXY)


def test_most_specific_variable_takes_precedence(monkeypatch):
    assert select_proxy("https://a.example") is None
    for port, variable in enumerate(["ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy"], 1):
        monkeypatch.setenv(variable, f"HTTP://Proxy.example:{port}/\r\n")
        assert select_proxy("https://a.example") == Proxy("http", "proxy.example", port)
    assert select_proxy("http://a.example").port == 2


@pytest.mark.parametrize("password", ["p#/@", "p%23%2F%40"])
def test_password_may_be_unescaped_and_is_not_printed(monkeypatch, password):
    monkeypatch.setenv("ALL_PROXY", f"http://u:{password}@proxy.example:3128")
    proxy = select_proxy("https://a.example")
    assert (proxy.headers, repr(proxy)) == ({"Proxy-Authorization": "Basic dTpwIy9A"}, repr(PROXY))


def test_unsupported_proxy_is_an_error_instead_of_a_direct_connection(monkeypatch):
    monkeypatch.setenv("all_proxy", "socks5://proxy.example")
    with pytest.raises(InvalidProxyError, match="all_proxy must be"):
        select_proxy("https://a.example")
