"""Compares the CPU time of a full probe and of a handshake with the official SDK's, without a database.

Run: python -m benchmarks.protocol [--servers N] [--listings FILE]
"""

import argparse
import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

import uvloop

from benchmarks.resource_usage import measure_sdk_probe_ms
from registry.protocol.http.ip_allowlist import IpAllowlist
from registry.protocol.prober import Prober, ProbeTarget
from registry.protocol.result import ProbeResult
from tests.mock_servers.runner import run_mock_servers

PROTOCOL_VARIANTS = {"modern": "modern", "legacy-json": "legacy", "legacy-stream": "legacy"}


async def measure_cpu_ms(
    probe: Callable[[ProbeTarget], Awaitable[ProbeResult]], rows: list[dict[str, Any]], is_variant_known: bool
) -> float:
    semaphore = asyncio.Semaphore(100)

    async def probe_server(row: dict[str, Any]) -> None:
        async with semaphore:
            result = await probe(
                ProbeTarget(row["url"], protocol_variant=PROTOCOL_VARIANTS[row["kind"]] if is_variant_known else None)
            )
        listing = result.capabilities
        if result.status != "up" or (listing and len(listing["tools"]) != row["tools"]):
            raise SystemExit(f"wrong verdict for {row['name']}: {result.error_message}")

    started = time.process_time()
    await asyncio.gather(*map(probe_server, rows))
    return 1000 * (time.process_time() - started) / len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", type=int, default=900)
    parser.add_argument("--listings", help="gzipped JSON Lines of real tools (default: generated ones)")
    options = {name: value for name, value in vars(parser.parse_args()).items() if value}
    prober = Prober(IpAllowlist.parse("127.0.0.0/8"), 120)
    with run_mock_servers(",".join(PROTOCOL_VARIANTS), hosts=100, **options) as mock_servers:
        sdk_ms = measure_sdk_probe_ms(mock_servers)
        print(f"{'Python SDK, full probe':<32}{sdk_ms:6.2f} ms")
        legacy = [row for row in mock_servers.expected if row["kind"] != "modern"]
        for label, probe, rows, is_variant_known in (
            ("Full probe, first contact", prober.probe_capabilities, mock_servers.expected, False),
            ("Full probe, era remembered", prober.probe_capabilities, mock_servers.expected, True),
            ("Check", prober.probe_handshake, mock_servers.expected, True),
            ("Check, legacy servers only", prober.probe_handshake, legacy, True),
        ):
            cpu_ms = uvloop.run(measure_cpu_ms(probe, rows, is_variant_known))
            print(f"{label:<32}{cpu_ms:6.2f} ms {sdk_ms / cpu_ms:5.1f}x")


if __name__ == "__main__":
    main()
