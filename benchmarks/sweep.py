"""Compares the CPU time per probe of `plaza sweep`, including start-up and writes, with the official Python SDK's.

python -m benchmarks.sweep [--servers 5000] [--listings FILE.jsonl.gz]    (DATABASE_URL chooses PostgreSQL)
"""

import argparse
import json
import resource
import tempfile

from benchmarks.resource_usage import measure_sdk_probe_ms
from tests.mock_servers.runner import run_mock_servers
from tests.support.site import Site

MAKE_ALL_DUE = (
    "from django.utils import timezone; from registry.monitor.models import Endpoint;"
    "Endpoint.objects.update(due_at=timezone.now())"
)


def get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_ms_per_probe(site: Site, server_count: int, *options: str) -> float:
    before = get_children_cpu_seconds()
    summary = json.loads(site.run("sweep", "--json", *options).stdout)
    cpu_seconds = get_children_cpu_seconds() - before
    if summary["remotes"] != server_count or summary["statuses"] != {"up": server_count}:
        raise SystemExit(f"not every server was probed and found up: {summary}")
    return 1000 * cpu_seconds / server_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", type=int, default=5000)
    parser.add_argument("--listings", help="tool lists for the mock servers (default: generated)")
    args = parser.parse_args()
    options = {"servers": args.servers, "hosts": 250} | ({"listings": args.listings} if args.listings else {})
    with (
        run_mock_servers("modern,legacy-json,legacy-stream", **options) as mock_servers,
        tempfile.TemporaryDirectory() as directory,
        Site(directory, PLAZA_CHECK_INTERVAL="3600") as site,
    ):
        site.run("import", mock_servers.catalog_path)
        costs = {"First full sweep": measure_ms_per_probe(site, args.servers, "--all")}
        costs["Later full sweep"] = measure_ms_per_probe(site, args.servers, "--all")
        site.run("manage", "shell", "-c", MAKE_ALL_DUE)
        list_call_count = mock_servers.get_stats()["calls"]["tools/list"]
        costs["Routine checks"] = measure_ms_per_probe(site, args.servers)
        if mock_servers.get_stats()["calls"]["tools/list"] != list_call_count:
            raise SystemExit("some routine checks were full probes")
        sdk_ms = measure_sdk_probe_ms(mock_servers)

    print(f"{args.servers:,} servers{'CPU ms each':>24}{'Times the SDK':>16}")
    for name, cost in {"Official SDK, full probe": sdk_ms, **costs}.items():
        print(f"{name:<26}{cost:>11.2f}{sdk_ms / cost:>16.1f}")


if __name__ == "__main__":
    main()
