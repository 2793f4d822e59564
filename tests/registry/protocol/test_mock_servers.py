import asyncio
import json
import subprocess
import sys

import orjson
import pytest

from registry.protocol import capabilities
from registry.protocol.prober import Prober, ProbeTarget
from tests.mock_servers.network import MIXES
from tests.mock_servers.runner import ROOT, run_mock_servers
from tests.mock_servers.server import KINDS
from tests.registry.protocol.peers import LOOPBACK, probe_url, probe_with_clock_jump
from tests.support.waiting import wait_until

pytestmark = pytest.mark.one_database

ALL_KINDS = MIXES["all"] + MIXES["odd"]
UNRESPONSIVE_KINDS = ("hang", "drip")


@pytest.fixture(scope="module")
def mock_servers():
    with run_mock_servers(",".join(ALL_KINDS)) as instance:
        yield instance


def build_target(mock_servers, kind, variant=None):
    return ProbeTarget(mock_servers.get_server(kind)["url"], KINDS[kind].transport, variant)


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_probe_returns_expected_result_and_closes_sessions(mock_servers, kind, monkeypatch):
    expected, calls = mock_servers.get_server(kind), mock_servers.get_stats()["calls"]
    if kind == "endless-pages":
        monkeypatch.setattr(capabilities, "MAX_TOOL_PAGES", 30)

    def is_blocked():
        return kind in UNRESPONSIVE_KINDS and mock_servers.get_stats()["calls"] != calls

    result = probe_with_clock_jump(600, is_blocked, expected["url"], transport=KINDS[kind].transport)

    assert result.status in expected["status"], result.error_message
    assert (result.capabilities and len(result.capabilities["tools"])) == expected["tools"]
    assert bool(result.error_message) == bool(result.error_code) == (result.status != "up")
    assert result.error_code == (KINDS[kind].expected_error_code or result.error_code)
    assert 0 < len(orjson.dumps(result.transcript)) < 50_000
    assert "tools/call" not in mock_servers.get_stats()["calls"]
    wait_until(lambda: mock_servers.get_stats()["sessions_left_open"] == 0)


@pytest.mark.parametrize(
    ("kind", "variant", "version", "requests"),
    [
        ("modern", "modern", "2026-07-28", ["POST server/discover"]),
        ("dual-era", "modern", "2026-07-28", ["POST server/discover"]),
        ("legacy-stream", "legacy", "2025-06-18", ["POST initialize", "DELETE session"]),
        ("mislabelled-sse", "sse", "2024-11-05", ["GET event stream", "POST initialize"]),
    ],
)
def test_handshake_probe_with_stored_variant_sends_only_handshake(mock_servers, kind, variant, version, requests):
    prober = Prober(LOOPBACK, 60)
    first = asyncio.run(prober.probe_capabilities(build_target(mock_servers, kind)))

    result = asyncio.run(prober.probe_handshake(build_target(mock_servers, kind, first.protocol_variant)))

    assert (result.status, result.protocol_variant, result.protocol_version, result.capabilities) == (
        "up",
        variant,
        version,
        None,
    )
    assert [step.request for step in result.transcript] == requests
    assert (result.server_info, result.ip_address) == ({"name": "mock", "version": "1.0.0"}, "127.0.0.1")
    assert result.latency_ms is not None


@pytest.mark.parametrize("stored_variant", ["modern", "legacy", "sse", "unheard-of"])
@pytest.mark.parametrize(("kind", "variant"), [("modern", "modern"), ("legacy-json", "legacy"), ("old-sse", "sse")])
def test_wrong_stored_variant_falls_back(mock_servers, kind, variant, stored_variant):
    result = probe_url(mock_servers.get_server(kind)["url"], protocol_variant=stored_variant)

    assert (result.status, result.protocol_variant) == ("up", variant)


def test_invalid_tools_are_repaired_with_warnings(mock_servers):
    result = probe_url(mock_servers.get_server("odd-tools")["url"])

    tools = {tool["name"]: tool for tool in result.capabilities["tools"]}
    assert tools["half_pair"]["description"] == "a?b"
    assert tools["not_a_number"]["inputSchema"] == {"type": "object", "maximum": None}
    for name in ("wrong_types", "deep", "deeper", "deepest"):
        assert tools[name] == {"name": name}
        assert any(f'"{name}"' in warning for warning in result.warnings)


def test_failed_list_is_incomplete_and_unimplemented_list_is_not(mock_servers):
    failed, absent = (probe_url(mock_servers.get_server(kind)["url"]) for kind in ("prompts-fail", "missing-method"))

    assert (failed.incomplete_lists, absent.incomplete_lists) == (["prompts"], [])
    assert len(failed.capabilities["resources"]) == len(failed.capabilities["resourceTemplates"]) == 1


PROBE_SCRIPT = """
import asyncio, json, sys, uvloop
from registry.protocol.http.ip_allowlist import IpAllowlist
from registry.protocol.prober import Prober, ProbeTarget

async def probe_urls(urls):
    prober = Prober(IpAllowlist.parse("127.0.0.0/8"), 300)
    return await asyncio.gather(*(prober.probe_capabilities(ProbeTarget(url)) for url in urls))

results = uvloop.run(probe_urls(json.load(sys.stdin)))
counts = [[result.status, result.capabilities and len(result.capabilities["tools"])] for result in results]
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([counts, peak / 1024]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
@pytest.mark.slow
def test_concurrent_huge_responses_stay_within_memory_limit():
    mix = ["huge", "huge-gzip", "modern"] * 9 + ["huge-listing", "large", "legacy-stream"]
    with run_mock_servers(",".join(mix), servers=330) as mock_servers:
        probe_url(mock_servers.get_server("huge-gzip")["url"])  # Caches the gzip body.
        urls = json.dumps([row["url"] for row in mock_servers.expected])
        output = subprocess.check_output([sys.executable, "-c", PROBE_SCRIPT], input=urls, text=True, cwd=ROOT)

    counts, peak_mb = json.loads(output)
    assert counts == [[row["status"][0], row["tools"]] for row in mock_servers.expected]
    assert peak_mb < 200
