"""Measures the token savings and the CPU cost of `plaza connect`, as a whole process.

python -m benchmarks.gateway tokens LISTINGS.jsonl.gz         lines of {"name", "tools"}
python -m benchmarks.gateway find CATALOG.jsonl QUERIES.jsonl exported records; lines of {"query", "servers": [names]}
python -m benchmarks.gateway start LISTINGS.jsonl.gz [SERVERS…]
python -m benchmarks.gateway calls
"""

import json
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median

import psutil

from benchmarks import records
from benchmarks.resource_usage import get_cpu_seconds
from marketplace.gateway.names import build_exposed_name
from registry.analysis.token_count import sum_tool_tokens
from registry.hosts.names import derive_entry_key
from registry.protocol.json_types import Json
from tests.marketplace.client.support import ClientEnvironment, StubSite, build_package_server, build_remote_server
from tests.marketplace.gateway.support import SDK_SERVER, MockHost, run_sdk_server

PROFILE_COUNT = 5
START_COUNT = 5


@contextmanager
def create_client_environment(items: list[Json]) -> Iterator[ClientEnvironment]:
    site = StubSite()
    site.set_profile(*items)
    site.handle_error = lambda *request: None  # The gateway may exit during a request.
    try:
        with tempfile.TemporaryDirectory() as directory:
            yield ClientEnvironment(Path(directory, "home"), site.url)
    finally:
        site.stop()


@contextmanager
def connect_host(environment: ClientEnvironment, *options: str) -> Iterator[MockHost]:
    host = MockHost(environment, *options)
    try:
        yield host
    finally:
        host.close()


def get_gateway_cpu_ms(host: MockHost) -> float:
    """Excludes the gateway's child processes."""
    return get_cpu_seconds([psutil.Process(host.process.pid)]) * 1000


def build_profile(listings: list[tuple[str, list[Json]]]) -> list[Json]:
    """Return approved profile entries whose URLs are never contacted."""
    items: dict[str, Json] = {}
    for name, tools in listings:
        key = derive_entry_key(name, items)
        items[key] = build_remote_server(key, listing={"tools": tools}, snapshot=key)
    return list(items.values())


def sample_profile(path: str, size: int, seed: int) -> list[Json]:
    listings = [(row["name"], row["tools"]) for row in records.read_records(path) if row["tools"]]
    return build_profile(random.Random(seed).sample(listings, size))


def report_token_savings(path: str) -> None:
    for seed in range(PROFILE_COUNT):
        with create_client_environment(sample_profile(path, 30, seed)) as environment:
            with connect_host(environment) as host:
                full_list = host.send_request("tools/list")
            with connect_host(environment, "--lazy") as host:
                lazy_list = host.send_request("tools/list")
        before, after = sum_tool_tokens(full_list), sum_tool_tokens(lazy_list)
        print(
            f"30 servers, {len(full_list['tools'])} tools: {before:,} estimated tokens, {after} with --lazy: "
            f"{1 - after / before:.1%} fewer "
            f"({1 - len(json.dumps(lazy_list)) / len(json.dumps(full_list)):.1%} fewer bytes)"
        )


def report_tool_search(catalog: str, queries: str) -> None:
    tasks = records.read_records(queries)
    listings = [(record["server"]["name"], records.get_tools(record)) for record in records.read_records(catalog)]
    items = build_profile(listings)
    server_by_tool = {
        build_exposed_name(item["key"], tool["name"]): name
        for item, (name, tools) in zip(items, listings, strict=True)
        for tool in tools
    }
    with create_client_environment(items) as environment, connect_host(environment, "--lazy") as host:
        host.call_tool("find_tools", query="the first search builds the index")
        before = get_gateway_cpu_ms(host)
        results = [host.call_tool("find_tools", query=task["query"])["structuredContent"]["tools"] for task in tasks]
        cpu_ms = (get_gateway_cpu_ms(host) - before) / len(tasks)
    print(f"{len(tasks)} tasks, {len(items)} servers, {len(server_by_tool)} tools; {cpu_ms:.1f} ms of CPU a search")
    for rank_limit in (1, 5):
        found_servers = [{server_by_tool[tool["name"]] for tool in tools[:rank_limit]} for tools in results]
        recalls = [
            len(record & {*task["servers"]}) / len(task["servers"])
            for record, task in zip(found_servers, tasks, strict=True)
        ]
        hit_count = sum(recall > 0 for recall in recalls)
        print(f"first {rank_limit}: hit rate {hit_count / len(tasks):.1%}, recall {mean(recalls):.1%}")


def report_start_time(path: str, *sizes: str) -> None:
    for size in map(int, sizes or (5, 200)):
        with create_client_environment(sample_profile(path, size, 0)) as environment:
            wall_times, cpu_times = [], []
            for _ in range(1 + START_COUNT):
                started = time.perf_counter()
                with connect_host(environment) as host:
                    tools = host.list_tools()
                    wall_times.append(time.perf_counter() - started)
                    cpu_times.append(get_gateway_cpu_ms(host))
                    memory = psutil.Process(host.process.pid).memory_info().rss >> 20
        print(
            f"{size} servers, {len(tools)} tools: tools/list {median(wall_times[1:]):.2f} s after the start "
            f"({median(cpu_times[1:]):.0f} ms of CPU, {memory} MB); {wall_times[0]:.2f} s the first time"
        )


def measure_http_call_ms(url: str, tool: str, arguments: Json, call_count: int = 200) -> float:
    """Return the gateway's CPU time for one call of `tool` on the Streamable HTTP server at `url`."""
    with create_client_environment([build_remote_server("demo", url)]) as environment:
        return _measure_call_ms(environment, tool, arguments, call_count)


def _measure_call_ms(environment: ClientEnvironment, tool: str, arguments: Json, call_count: int) -> float:
    def call_tool() -> None:
        result = host.send_request("tools/call", name=build_exposed_name("demo", tool), arguments=arguments)
        assert "content" in result and not result.get("isError"), result

    with connect_host(environment) as host:
        for _ in range(20):
            call_tool()
        before = get_gateway_cpu_ms(host)
        for _ in range(call_count):
            call_tool()
        return (get_gateway_cpu_ms(host) - before) / call_count


def report_call_cost() -> None:
    with run_sdk_server() as (url, _):
        servers = {
            "stdio": build_package_server("demo"),
            "Streamable HTTP": build_remote_server("demo", f"{url}/http/mcp"),
            "Streamable HTTP, modern": build_remote_server("demo", f"{url}/stateless/mcp"),
            "SSE": build_remote_server("demo", f"{url}/sse/sse", "sse"),
        }
        for label, item in servers.items():
            with create_client_environment([item]) as environment:
                environment.install_program("npx", SDK_SERVER.read_text())
                cpu_ms = _measure_call_ms(environment, "add", {"a": 1, "b": 2}, 200)
            print(f"{label:24}{cpu_ms:5.1f} ms of CPU a call, with the tools compared first")


if __name__ == "__main__":
    modes = {"tokens": report_token_savings, "find": report_tool_search}
    modes |= {"start": report_start_time, "calls": report_call_cost}
    if sys.argv[1:2] and sys.argv[1] in modes:
        modes[sys.argv[1]](*sys.argv[2:])
    else:
        sys.exit(__doc__)
