"""Serves many mock servers on one port, with the control endpoints `/_stats` and `/_set`."""

import asyncio
import itertools
import json
import time
from collections import Counter
from pathlib import Path

from tests.mock_servers import edge_cases, kinds
from tests.mock_servers.server import KINDS, HttpExchange, Json

HEALTHY_KINDS = ["modern", "legacy-json", "legacy-stream", "old-sse"]
MIXES = {
    "all": [name for name, kind in KINDS.items() if kind.__module__ == kinds.__name__],
    "odd": [name for name, kind in KINDS.items() if kind.__module__ == edge_cases.__name__],
    "healthy": HEALTHY_KINDS,
    "wild": HEALTHY_KINDS * 2 + ["legacy-stream"] + ["auth"] * 6 + ["gone", "gone", "bad-gateway", "web-page", "hang"],
}


class MockNetwork:
    def __init__(
        self, mix: list[str], server_count: int, host_count: int, latency_seconds: float, listings: list[Json]
    ) -> None:
        self.latency_seconds, self.kinds = latency_seconds, mix
        self.addresses = [f"127.0.{index // 250}.{index % 250 + 1}" for index in range(host_count)]
        self.assignments = list(zip(range(server_count), itertools.cycle(mix), itertools.cycle(listings)))
        self.servers = [KINDS[kind](listing["tools"]) for _, kind, listing in self.assignments]
        self.calls: Counter[str] = Counter()
        self.reached_indexes: set[int] = set()
        self.second = 0
        self.requests_by_host: Counter[str] = Counter()
        self.peak_rate = 0

    def write_files(self, directory: Path, port: int) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        with (directory / "catalog.jsonl").open("w") as catalog, (directory / "expected.jsonl").open("w") as expected:
            for (index, kind, listing), server in zip(self.assignments, self.servers, strict=True):
                name = f"test.fleet/{kind}-{index}"
                address = self.addresses[index // len(self.kinds) % len(self.addresses)]
                url = f"http://{address}:{port}/{index}/mcp"
                entry = {
                    "$schema": "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
                    "name": name,
                    "description": (listing.get("description") or listing["name"])[:100],
                    "version": "1.0.0",
                    "remotes": [{"type": server.transport, "url": url}],
                }
                tools = len(server.tools) if server.lists_tools else None
                print(json.dumps({"server": entry}), file=catalog)
                row = {"name": name, "kind": kind, "url": url, "status": server.expected_statuses, "tools": tools}
                print(json.dumps(row), file=expected)

    async def handle_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                request_line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
                method, target, _ = request_line.split(" ")
                headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                await self.route_request(HttpExchange(method, target, headers, json.loads(body or "{}"), writer))
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError, ValueError):
            pass
        finally:
            writer.close()

    async def route_request(self, exchange: HttpExchange) -> None:
        path_segment = exchange.target.split("/")[1]
        if path_segment == "_stats":
            exchange.send(200, self.get_stats())
        elif path_segment == "_set":
            self.update_server(exchange)
        elif path_segment.isdigit() and int(path_segment) < len(self.servers):
            await self.serve_request(int(path_segment), exchange)
        else:
            exchange.send(404)

    def update_server(self, exchange: HttpExchange) -> None:
        try:
            index = exchange.message["server"]
            old_server = self.servers[index]
            new_server = (
                KINDS[exchange.message["kind"]](self.assignments[index][2]["tools"])
                if "kind" in exchange.message
                else old_server
            )
        except (LookupError, TypeError) as error:
            exchange.send(400, {"error": repr(error)})
            return
        new_server.tools, new_server.sessions, new_server.streams = (
            exchange.message.get("tools", new_server.tools),
            old_server.sessions,
            old_server.streams,
        )
        self.servers[index] = new_server
        exchange.send(200)

    async def serve_request(self, index: int, exchange: HttpExchange) -> None:
        if (second := int(time.monotonic())) != self.second:
            self.second, self.requests_by_host = second, Counter()
        host = exchange.headers.get("host", "")
        self.requests_by_host[host] += 1
        self.peak_rate = max(self.peak_rate, self.requests_by_host[host])
        self.calls[exchange.message.get("method", exchange.method)] += 1
        self.reached_indexes.add(index)
        if self.latency_seconds:
            await asyncio.sleep(self.latency_seconds)
        await self.servers[index].handle(exchange)

    def get_stats(self) -> Json:
        streams = sum(
            not exchange.writer.is_closing() for server in self.servers for exchange in server.streams.values()
        )
        return {
            "calls": self.calls,
            "servers_reached": len(self.reached_indexes),
            "sessions_left_open": streams + sum(len(server.sessions) for server in self.servers),
            "peak_requests_a_second_on_one_address": self.peak_rate,
        }
