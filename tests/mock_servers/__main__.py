"""Mock remote MCP servers on loopback, each with a known expected probe result.

Prints `ready URL`, and writes catalog.jsonl, for `plaza import`, and expected.jsonl. `GET /_stats` counts requests and
open sessions. `POST /_set` with {"server": 3, "kind": "gone"} or {"server": 3, "tools": [...]} changes a server.
"""

import argparse
import asyncio
import signal
from pathlib import Path

from tests.mock_servers.listings import generate_listings, load_listings
from tests.mock_servers.network import MIXES, MockNetwork
from tests.mock_servers.server import KINDS


async def run_servers(args: argparse.Namespace) -> None:
    kinds = MIXES.get(args.mix, args.mix.split(","))
    if unknown_kinds := set(kinds) - set(KINDS):
        raise SystemExit(f"unknown kind {sorted(unknown_kinds)}; choose from {list(KINDS)}")
    listings = load_listings(args.listings) if args.listings else generate_listings()
    network = MockNetwork(kinds, args.servers or len(kinds), args.hosts, args.latency_ms / 1000, listings)
    port, listeners = args.port, []
    for address in network.addresses:
        listeners.append(await asyncio.start_server(network.handle_connection, address, port, backlog=4096))
        port = listeners[0].sockets[0].getsockname()[1]
    network.write_files(args.out, port)
    print(f"ready http://127.0.0.1:{port}", flush=True)
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.call_later(args.seconds, stop.set)
    await stop.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="directory for catalog.jsonl and expected.jsonl")
    parser.add_argument("--mix", default="all", help="all, healthy, wild, odd, or kinds separated by commas")
    parser.add_argument("--servers", type=int, help="how many (default: one of each kind in the mix)")
    parser.add_argument("--hosts", type=int, default=1, help="how many 127.0.x.y addresses to spread over")
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.add_argument("--latency-ms", type=float, default=0, help="delay before each response")
    parser.add_argument("--seconds", type=float, default=1800, help="stop by itself after this long")
    parser.add_argument("--listings", type=Path, help="gzipped JSON Lines of real tools (default: generated ones)")
    asyncio.run(run_servers(parser.parse_args()))


if __name__ == "__main__":
    main()
