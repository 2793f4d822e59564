"""Measures one worker on many mock servers, some failing: probe intervals, memory, and the effect on page latency.

python -m benchmarks.worker [--servers 50000] [--interval 300] [--rounds 1] [--listings FILE.jsonl.gz]

DATABASE_URL selects PostgreSQL. A shorter interval scales each host's rate limit accordingly,
so `--servers 10000 --interval 60` is the same load.
"""

import argparse
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from statistics import quantiles

import httpx
import psutil
import psycopg

from tests.mock_servers.runner import run_mock_servers
from tests.support.site import PLAZA, Site

LAST_CHECKS_SQL = "SELECT name, {} FROM catalog_server WHERE checked_at IS NOT NULL"
STATUSES_SQL = "SELECT name, status FROM catalog_server"
IDLE_SECONDS = 20


def execute_query(site: Site, statement: str) -> dict:
    connect = psycopg.connect if site.postgres_url else sqlite3.connect
    with closing(connect(site.env.get("DATABASE_URL") or site.directory / "data" / "plaza.sqlite3")) as connection:
        return dict(connection.execute(statement).fetchall())


def get_last_check_times(site: Site) -> dict[str, float]:
    seconds = (
        "extract(epoch FROM checked_at)::float" if site.postgres_url else "(julianday(checked_at) - 2440587.5) * 86400"
    )
    return execute_query(site, LAST_CHECKS_SQL.format(seconds))


def measure_page_times(site: Site, names: list[str], seconds: float) -> list[float]:
    """Request about ten pages per second for `seconds`, and return each one's duration in ms."""
    times, deadline = [], time.monotonic() + seconds
    with httpx.Client(base_url=site.url, trust_env=False, verify=False, timeout=90) as client:
        while time.monotonic() < deadline:
            name = random.choice(names)
            for path in ("/", f"/servers/{name}", "/api/v1/servers", f"/api/v1/servers/{name}"):
                times.append(client.get(path).raise_for_status().elapsed.total_seconds() * 1000)
                time.sleep(0.1)
    return times


def compute_p95(values: list[float]) -> float:
    return quantiles(values, n=20)[-1]


def monitor_worker(site: Site, worker: psutil.Process, kinds: dict[str, str], interval: float, rounds: float) -> dict:
    """Print the worker's figures for the first pass and `rounds` more, and return the page times of each stage."""
    started, first_pass_ended_at, checked_at, max_gaps = time.time(), None, {}, dict.fromkeys(kinds, 0.0)
    page_times, memory, total_memory = {"first pass": [], "afterwards": []}, 0, 0
    while first_pass_ended_at is None or time.time() < first_pass_ended_at + rounds * interval:
        for _ in range(5):
            page_times["afterwards" if first_pass_ended_at else "first pass"] += measure_page_times(
                site, list(kinds), interval / 100
            )
            memory = max(memory, worker.memory_info().rss)
            total_memory = max(total_memory, sum(process.memory_info().rss for process in (worker, *worker.children())))
        now, previously_checked_at, checked_at = time.time(), checked_at, get_last_check_times(site)
        for name in previously_checked_at.keys() & kinds.keys():
            max_gaps[name] = max(max_gaps[name], checked_at[name] - previously_checked_at[name])
        if not first_pass_ended_at and kinds.keys() <= checked_at.keys():
            first_pass_ended_at, cpu = time.time(), sum(worker.cpu_times()[:2])
            print(
                f"First pass, with full probes: {first_pass_ended_at - started:.0f} s, {cpu:.0f} s of CPU", flush=True
            )
        print(
            f"{time.time() - started:.0f} s: {len(checked_at):,} reached, load {os.getloadavg()[0]:.1f}",
            file=sys.stderr,
        )
    for label, is_hanging in (("answer", False), ("hang", True)):
        gaps = [
            max(max_gaps[name], now - checked_at[name])
            for name, kind in kinds.items()
            if (kind == "hang") == is_hanging
        ]
        late_count = sum(gap > interval for gap in gaps)
        print(f"{len(gaps):,} servers that {label}: longest gap {max(gaps):.0f} s, {late_count:,} over {interval:g} s")
    print(f"CPU afterwards: {100 * (sum(worker.cpu_times()[:2]) - cpu) / (now - first_pass_ended_at):.0f}% of a core")
    print(f"Memory: {memory / 1e6:.0f} MB; with the process for other jobs, {total_memory / 1e6:.0f} MB")
    return page_times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", type=int, default=50_000)
    parser.add_argument("--interval", type=float, default=300)
    parser.add_argument("--rounds", type=float, default=1, help="intervals to watch after the first pass")
    parser.add_argument("--listings", help="tool lists for the mock servers (default: generated)")
    args = parser.parse_args()
    listings = {"listings": args.listings} if args.listings else {}
    time_scale = args.interval / 300
    settings = {
        "PLAZA_CHECK_INTERVAL": args.interval,
        "PLAZA_HOST_RATE": 2 / time_scale,
        "PLAZA_PROBE_TIMEOUT": 30 * time_scale,
    }
    settings |= {"PLAZA_RATE_LIMITS": "off", "PLAZA_EMBEDDING_MODEL": ""}
    with (
        run_mock_servers(
            "wild", servers=args.servers, hosts=250, latency_ms=80, seconds=86_400, **listings
        ) as mock_servers,
        tempfile.TemporaryDirectory() as directory,
        Site(directory, **{name: str(value) for name, value in settings.items()}) as site,
    ):
        kinds = {row["name"]: row["kind"] for row in mock_servers.expected}
        site.run("import", mock_servers.catalog_path)
        site.start("--no-worker")
        with site.log.open("a") as log, subprocess.Popen([PLAZA, "worker"], env=site.env, stderr=log) as worker:
            try:
                loaded_times = monitor_worker(site, psutil.Process(worker.pid), kinds, args.interval, args.rounds)
            finally:
                worker.terminate()
        idle_times = measure_page_times(site, list(kinds), IDLE_SECONDS)
        statuses, stats = execute_query(site, STATUSES_SQL), mock_servers.get_stats()
        for stage, times in loaded_times.items():
            p95, idle_p95 = compute_p95(times), compute_p95(idle_times)
            print(f"Pages, p95, {stage}: {p95:.1f} ms; idle {idle_p95:.1f} ms ({p95 / idle_p95:.1f} times)")
        wrong_statuses = Counter(
            statuses[row["name"]] for row in mock_servers.expected if statuses[row["name"]] not in row["status"]
        )
        print(f"Wrong statuses: {dict(wrong_statuses) or 0}")
        print(f"Sessions left open: {stats['sessions_left_open']}")
        print(f"'database is locked' in the logs: {site.log.read_text().count('database is locked')}")


if __name__ == "__main__":
    main()
