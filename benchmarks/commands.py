"""Measures each command as a whole process, on each site. Long-running commands have their own benchmarks."""

import json
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import resource_usage
from benchmarks.resource_usage import ResourceUsage, print_table
from benchmarks.routes import build_release
from benchmarks.sites import CachedSite
from tests.mock_servers.runner import run_mock_servers
from tests.support.site import PLAZA


def measure_commands(site: CachedSite, probe_url: str) -> Iterator[tuple[str, ResourceUsage]]:
    yield from ((f"{step}, when the site was built", cost) for step, cost in site.build_costs.items())
    yield "index, nothing to do", site.measure_command("index")
    yield "token", site.measure_command("token", "ada")
    with tempfile.TemporaryDirectory() as home:
        yield "export", site.measure_command("export", Path(home, "catalog.jsonl"))
        yield "backup", site.measure_command("backup", Path(home, "backup.gz"))
        started = time.monotonic()
        with site.create_web_server() as web_server:
            elapsed_seconds, processes = time.monotonic() - started, web_server.get_process_tree()
            memory = sum(process.memory_info().rss for process in processes) / 1e6
            yield (
                "serve, to the first page",
                ResourceUsage(elapsed_seconds, resource_usage.get_cpu_seconds(processes), memory),
            )

            env = {"PATH": os.environ["PATH"], "HOME": home, "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}
            Path(home, "server.json").write_text(json.dumps(build_release("old", time.time_ns() // 1000)))
            entry = (site.user["largest"], "--profile", "timing")
            for label, *arguments in (
                ("login", web_server.url, "--token", site.user["token"]),
                ("search", "weather"),
                ("add", *entry),
                ("sync", "--host", "cursor", "--yes", "--profile", "timing"),
                ("remove", *entry),
                ("publish", Path(home, "server.json")),
                ("probe", probe_url),
                ("logout",),
            ):
                yield label, resource_usage.measure_command([PLAZA, label, *arguments], env)


def report_commands(sites: Sequence[CachedSite]) -> None:
    with run_mock_servers("modern") as fleet:
        costs_by_site = [dict(measure_commands(site, fleet.expected[0]["url"])) for site in sites]
    rows = (
        [f"plaza {label}", *(_format_cost(site_costs.get(label)) for site_costs in costs_by_site)]
        for label in dict.fromkeys(label for site_costs in costs_by_site for label in site_costs)
    )
    print_table("CPU seconds of the command itself (MB)", [site.label for site in sites], rows)


def _format_cost(cost: ResourceUsage | None) -> str:
    return f"{cost.cpu_seconds:.2f} ({cost.megabytes:.0f})" if cost else ""
