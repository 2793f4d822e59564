"""Benchmarks Plaza and its peers at several sizes on both databases, and prints Markdown tables. Linux only.

python -m benchmarks                                       all parts, on generated servers
python -m benchmarks addresses --only api/v1 --sizes 1000  selected routes
python -m benchmarks peer --catalog registry.jsonl.gz --listings tools.jsonl.gz
"""

import argparse
import os
import platform
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks import commands, contextforge, peer, routes
from benchmarks.sites import CachedSite, build_environment
from marketplace.runtime.bootstrap import setup_django
from tests.support.services import Postgres

PARTS = {
    "addresses": "every page and API call",
    "commands": "every command",
    "start": "start-up on an empty database, compared with ContextForge",
    "peer": "pages, search and tool calls, compared with ContextForge",
    "probes": "probes and sweeps, compared with the official SDK",
    "areas": "the gateway, sync, profiles, exports and search, each in isolation",
    "isolation": "pages and alerts during stalled uploads and hanging upstreams",
    "worker": "one worker on 50,000 endpoints; 20 minutes for each database",
}


def parse_arguments() -> argparse.Namespace:
    parts = "parts:\n" + "\n".join(f"  {name:11}{description}" for name, description in PARTS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog=parts, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--databases", nargs="+", choices=["sqlite", "postgres"], default=["sqlite", "postgres"])
    parser.add_argument("--catalog", type=Path, help="gzipped records, as `plaza export` writes (default: generated)")
    parser.add_argument("--listings", type=Path, help="gzipped tool lists for the mock servers (default: generated)")
    parser.add_argument("--only", default="", help="a regular expression that selects the routes to measure")
    parser.add_argument(
        "--cache", type=Path, default=user_cache_path("plaza-benchmarks"), help="for sites and the peer"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part: {min(unknown)}")
    return options


def run_module(module: str, *arguments: object, env: dict[str, str] | None = None) -> None:
    """Run one benchmark module, or skip it if an argument is None, which stands for a missing input file."""
    command = ["-m", f"benchmarks.{module}", *map(str, arguments)]
    if None in arguments:
        print(f"\nSkipped benchmarks.{module}: it requires --catalog or --listings.")
        return
    print(f"\n`python {' '.join(command)}`\n```", flush=True)
    subprocess.run([sys.executable, *command], env=env, check=True)
    print("```", flush=True)


def main() -> None:
    options = parse_arguments()
    parts, cache, sizes = options.parts or list(PARTS), options.cache.resolve(), sorted(options.sizes)
    site_cache = cache / (options.catalog.name.partition(".")[0] if options.catalog else "generated")
    site_cache.mkdir(parents=True, exist_ok=True)
    base_env = build_environment(cache / "scratch")
    os.environ.clear()
    os.environ |= base_env
    setup_django()
    print(
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, {platform.machine()}, Python {sys.version.split()[0]}"
    )

    with ExitStack() as stack:
        databases = [
            stack.enter_context(Postgres(site_cache / "cluster")) if name == "postgres" else None
            for name in options.databases
        ]

        def build_sites(*site_sizes: int) -> list[CachedSite]:
            return [
                CachedSite(site_cache, size, postgres).ensure_built(options.catalog)
                for postgres in databases
                for size in site_sizes
            ]

        def run_on_each_database(module: str, *arguments: object) -> None:
            for postgres in databases:
                print(f"\nOn {'PostgreSQL' if postgres else 'SQLite'}:")
                run_module(
                    module, *arguments, env=base_env | ({"DATABASE_URL": postgres.get_url()} if postgres else {})
                )

        listings = ["--listings", options.listings] if options.listings else []
        if "addresses" in parts:
            routes.report_routes(build_sites(*sizes), options.only)
        if "commands" in parts:
            commands.report_commands(build_sites(*sizes))
        if "start" in parts:
            peer.report_starts(contextforge.install_peer(cache / "contextforge"))
        if "peer" in parts:
            peer.report_comparison(
                build_sites(sizes[-1]), contextforge.install_peer(cache / "contextforge"), options.listings
            )
        if "probes" in parts:
            run_module("protocol", *listings)
            run_on_each_database("sweep", *listings)
        if "areas" in parts:
            run_module("gateway", "calls")
            run_module("gateway", "start", options.listings)
            run_module("gateway", "tokens", options.listings)
            run_module("sync")
            run_module("profiles", options.catalog)
            run_module("hosts", options.catalog)
            run_module("search_cost", env=build_sites(sizes[-1])[0].env)
        if "isolation" in parts:
            run_on_each_database("isolation")
        if "worker" in parts:
            run_on_each_database("worker")


if __name__ == "__main__":
    main()
