"""Measures the CPU time of config exports: `python -m benchmarks.hosts RECORDS.jsonl.gz`."""

import sys
import time

from benchmarks import records
from registry.hosts.exports import ServerSelection, export_servers
from registry.hosts.loader import load_hosts


def main(path: str) -> None:
    selections = [ServerSelection(record["server"]) for record in records.read_records(path)]
    print(f"{'host':16}{'exported':>9}{'refused':>9}{'ms for 200':>12}{'ms for all':>12}")
    for host in load_hosts().values():
        cpu_times_ms = []
        for profile in (selections[:: len(selections) // 200 or 1][:200], selections):
            started = time.process_time()
            result = export_servers(host, profile)
            assert result.text
            cpu_times_ms.append((time.process_time() - started) * 1000)
        print(
            f"{host.id:16}{len(result.entries):9}{len(result.skipped):9}{cpu_times_ms[0]:12.1f}{cpu_times_ms[1]:12.1f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
