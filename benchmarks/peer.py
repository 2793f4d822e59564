"""Compares Plaza's largest sites with ContextForge with 500 servers. Requests alternate between the two."""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import httpx

from benchmarks import contextforge, gateway
from benchmarks.contextforge import ContextForge
from benchmarks.resource_usage import get_cpu_seconds, measure_cpu_ms, print_table
from benchmarks.routes import SiteClient, build_get_request
from benchmarks.search_cost import COMMON_WORD_QUERIES, KEYWORD_QUERIES, TASK_QUERIES
from benchmarks.sites import CachedSite, WebServer, build_environment
from tests.mock_servers.runner import run_mock_servers
from tests.support.services import ChildProcess
from tests.support.waiting import wait_until

PEER_SERVER_COUNT = 500
ROUND_COUNT = 30
START_COUNT = 3
TOOL_SEARCH = "/v1/search?entity_types=tools&limit=30&q="
ECHO_TOOL = {"name": "echo", "description": "Repeats.", "inputSchema": {"type": "object", "properties": {"text": {}}}}


def measure_start(server: ChildProcess) -> tuple[float, float]:
    started = time.monotonic()
    with server:
        return time.monotonic() - started, get_cpu_seconds(server.get_process_tree())


def report_starts(program: Path) -> None:
    plaza_times, peer_times = [], []
    for _ in range(START_COUNT):
        with tempfile.TemporaryDirectory() as directory, contextforge.create_peer(program) as peer:
            plaza_times.append(measure_start(WebServer(build_environment(Path(directory)))))
            peer_times.append(measure_start(peer))
    rows = []
    for index, label in enumerate(("Seconds", "CPU seconds")):
        plaza_cost, peer_cost = (median(times[index] for times in samples) for samples in (plaza_times, peer_times))
        rows.append([label, plaza_cost, peer_cost, peer_cost / plaza_cost])
    print_table("Start on an empty database", ["Plaza, to its home page", "ContextForge, to /health", "Times"], rows)


def measure_peer_ms(peer: ContextForge, send_request: Callable[[], httpx.Response]) -> float:
    return measure_cpu_ms(peer.get_process_tree(), lambda: send_request().raise_for_status())


def compare_requests(peer: ContextForge, clients: Sequence[SiteClient]) -> Iterator[list[object]]:
    # ContextForge runs background work after start-up, which must not be attributed to a request.
    wait_until(lambda: measure_cpu_ms(peer.get_process_tree(), lambda: time.sleep(3)) < 60, 600)
    page = "/gateways?limit=30"
    peer_servers = peer.client.get(page).json()
    assert len(peer_servers) == 30, peer_servers
    path_pairs = {
        "First page of 30, `/api/v1`": [("/api/v1/servers?limit=30", page)] * ROUND_COUNT,
        "Last page of 30, `/api/v1`": [("/api/v1/servers?limit=30&cursor={last}", page)] * ROUND_COUNT,
        "First page of 30, `/v0.1`": [("/v0.1/servers?limit=30", page)] * ROUND_COUNT,
        "Last page of 30, `/v0.1`": [("/v0.1/servers?limit=30&cursor={registry_last}", page)] * ROUND_COUNT,
        "One server": [("/api/v1/servers/{usual}", f"/gateways/{item['id']}") for item in peer_servers],
        **{
            label: [(f"/api/v1/servers?limit=30&q={q}", f"{TOOL_SEARCH}{q}") for q in queries]
            for label, queries in (
                ("Search, very common words", COMMON_WORD_QUERIES),
                ("Search", KEYWORD_QUERIES + TASK_QUERIES),
            )
        },
    }
    for label, paths in path_pairs.items():
        rounds = [
            [
                measure_peer_ms(peer, lambda path=peer_path: peer.client.get(path)),
                *(item.measure_request_ms(build_get_request(plaza_path)) for item in clients),
            ]
            for plaza_path, peer_path in paths
        ]
        peer_cost, *plaza_cost = (median(column) for column in zip(*rounds, strict=True))
        yield [label, peer_cost, *(f"{item:.1f} ({peer_cost / item:.1f}×)" for item in plaza_cost)]


def report_calls(peer: ContextForge) -> None:
    with run_mock_servers("legacy-json") as mock_servers:
        mock_servers.update_server(0, tools=[ECHO_TOOL])
        url, arguments = mock_servers.expected[0]["url"], {"text": "hello"}
        peer.register_server("demo", url).raise_for_status()
        parameters = {"name": "demo-echo", "arguments": arguments}

        def call_tool() -> httpx.Response:
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters}
            response = peer.client.post("/rpc", json=message)
            assert "hello" in str(response.json()["result"]["content"]), response.text
            return response

        peer_cost = median(measure_peer_ms(peer, call_tool) for _ in range(ROUND_COUNT))
        plaza_cost = gateway.measure_http_call_ms(url, "echo", arguments)
    rows = [["After comparing the server's tools", plaza_cost, peer_cost, peer_cost / plaza_cost]]
    print_table("CPU ms of a tool call", ["`plaza connect`", "ContextForge", "Times"], rows)


def report_comparison(sites: Sequence[CachedSite], program: Path, listings: Path | None) -> None:
    with ExitStack() as stack:
        peer = stack.enter_context(contextforge.create_peer(program))
        cached_database = sites[0].directory.with_name(
            f"contextforge-{listings.name if listings else 'generated'}.sqlite3"
        )
        if cached_database.exists():
            shutil.copy(cached_database, peer.database)
        stack.enter_context(peer)
        if not cached_database.exists():
            options = {"servers": 2 * PEER_SERVER_COUNT, "hosts": 10} | ({"listings": listings} if listings else {})
            with run_mock_servers("legacy-json,legacy-stream", **options) as mock_servers:
                peer.register_mock_servers(mock_servers, PEER_SERVER_COUNT)
            with closing(sqlite3.connect(peer.database)) as database:
                database.execute("VACUUM INTO ?", [str(cached_database)])
        clients = [SiteClient.from_site(site, stack.enter_context(site.create_web_server())) for site in sites]
        columns = [f"ContextForge {PEER_SERVER_COUNT}", *(site.label for site in sites)]
        print_table("CPU ms (times less)", columns, compare_requests(peer, clients))
        for name, server in zip(columns, [peer, *(item.web_server for item in clients)], strict=True):
            peak_bytes = max(process.memory_info().rss for process in server.get_process_tree())
            print(f"\n{name}: largest process {peak_bytes / 1e6:.0f} MB")
        report_calls(peer)
