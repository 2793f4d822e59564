import socket

import pytest

from registry.protocol.http.client import send_request
from registry.protocol.http.ip_allowlist import IpAllowlist
from registry.protocol.result import RequestError
from tests.registry.protocol.peers import probe_url, run_stub_server

pytestmark = pytest.mark.one_database

FIRST_ADDRESS_ONLY = IpAllowlist.parse("127.0.0.1/32")
NON_PUBLIC_ADDRESSES = """
    127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 192.0.0.192 198.18.0.1 224.0.0.1
    240.0.0.1 255.255.255.255 168.63.129.16 :: ::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::127.0.0.1 64:ff9b::7f00:1
    64:ff9b:1::1 2002:7f00:1:: 2001::1 fe80::1%eth0 fec0::1 fd00:ec2::254 ff0e::1 2130706433 127.1 nonsense
"""


@pytest.mark.parametrize("address", NON_PUBLIC_ADDRESSES.split())
def test_default_allowlist_blocks_non_public_address(address):
    assert not IpAllowlist.parse("").is_allowed(address, 443)


@pytest.mark.parametrize("address", ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"])
def test_public_address_requires_public_keyword(address):
    assert IpAllowlist.parse(" Public , 10.0.0.0/8,").is_allowed(address, 443)
    assert not IpAllowlist.parse("10.0.0.0/8").is_allowed(address, 443)


def test_parse_error_names_setting_and_value():
    with pytest.raises(ValueError, match=r"PLAZA_ALLOWED_NETWORKS.*pubic"):
        IpAllowlist.parse("pubic")


@pytest.mark.parametrize(
    ("setting", "name", "expected"),
    [
        ("public", "a.example", True),
        ("10.0.0.0/8", "a.example", True),
        ("127.0.0.0/8, ::1", "a.example", False),
        ("127.0.0.0/8", "localhost", True),
    ],
)
def test_can_resolve_depends_on_allowed_networks(setting, name, expected):
    assert IpAllowlist.parse(setting).can_resolve(name) == expected


def test_loopback_only_allowlist_makes_no_dns_lookup(monkeypatch):
    lookups = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args: lookups.append(args) or [])

    assert (probe_url("https://mcp.example/mcp").error_code, lookups) == ("address_not_allowed", [])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
def test_blocked_address_gives_unknown_status_and_names_setting(host):
    with run_stub_server() as server:
        result = probe_url(f"http://{host}:{server.port}/mcp", allowlist=IpAllowlist())

    assert (result.status, server.requests) == ("unknown", [])
    assert "PLAZA_ALLOWED_NETWORKS" in result.error_message


@pytest.mark.parametrize("host", ["2130706433", "127.1", "0x7f.0.0.1", "0177.0.0.1"])
def test_alternative_ip_notation_is_blocked(host):
    with run_stub_server() as server:
        result = probe_url(f"http://{host}:{server.port}/mcp", allowlist=IpAllowlist.parse("127.0.0.2/32"))

    assert result.error_code in ("bad_url", "address_not_allowed")
    assert server.requests == []


def test_with_exception_allows_only_that_port():
    with run_stub_server() as own, run_stub_server() as other:
        allowlist = IpAllowlist().with_exception("127.0.0.1", own.port)

        assert probe_url(f"http://localhost:{own.port}/mcp", allowlist=allowlist).status == "up"
        assert probe_url(other.url, allowlist=allowlist).status == "unknown"


def test_allowlist_applies_to_redirects_and_oauth_metadata():
    with run_stub_server(address="127.0.0.2") as blocked_server:
        with run_stub_server(
            lambda request: request.send_reply(307, headers={"Location": blocked_server.url})
        ) as allowed_server:
            assert probe_url(allowed_server.url, allowlist=FIRST_ADDRESS_ONLY).error_code == "address_not_allowed"
            with pytest.raises(RequestError, match="PLAZA_ALLOWED_NETWORKS"):
                send_request("GET", allowed_server.url, allowlist=FIRST_ADDRESS_ONLY)
        challenge = {"WWW-Authenticate": f'Bearer resource_metadata="{blocked_server.url}"'}
        with run_stub_server(lambda request: request.send_reply(401, headers=challenge)) as allowed_server:
            assert probe_url(allowed_server.url, allowlist=FIRST_ADDRESS_ONLY).status == "auth_required"

    assert blocked_server.requests == []


def test_proxy_variable_does_not_bypass_allowlist(monkeypatch):
    with run_stub_server() as proxy, run_stub_server(address="127.0.0.2") as blocked_server:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "")

        assert probe_url(blocked_server.url, allowlist=FIRST_ADDRESS_ONLY).status == "unknown"
        with pytest.raises(RequestError):
            send_request("GET", blocked_server.url, allowlist=FIRST_ADDRESS_ONLY)

    assert proxy.requests == []
