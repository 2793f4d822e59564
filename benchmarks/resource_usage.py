"""CPU time and memory of other processes, on Linux."""

import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.mock_servers.runner import ROOT, MockServers


@dataclass(frozen=True)
class ResourceUsage:
    seconds: float
    cpu_seconds: float
    megabytes: float


def get_cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """Sum each process's CPU clock, over all its threads. psutil has a resolution of only 10 ms."""
    total = 0.0
    for process in processes:
        with suppress(OSError):
            total += time.clock_gettime(~process.pid << 3 | 2)  # The ID that clock_getcpuclockid returns.
    return total


def measure_cpu_ms(processes: Sequence[psutil.Process], operation: Callable[[], object]) -> float:
    before = get_cpu_seconds(processes)
    operation()
    time.sleep(0.001)  # A server still uses CPU briefly after sending its last byte.
    return (get_cpu_seconds(processes) - before) * 1000


def measure_command(command: Sequence[object], env: dict[str, str]) -> ResourceUsage:
    started = time.monotonic()
    with tempfile.TemporaryFile("w+") as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": errors}
        process = subprocess.Popen([*map(str, command)], env=env, **streams)
        pid_descriptor, process_info, peak_bytes = os.pidfd_open(process.pid), psutil.Process(process.pid), 0
        while not select.select([pid_descriptor], [], [], 0.02)[0]:  # `ru_maxrss` would include this process's peak.
            peak_bytes = max(peak_bytes, process_info.memory_info().rss)
        os.close(pid_descriptor)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            raise SystemExit(f"{command} failed: {errors.read()[-2000:]}")
    return ResourceUsage(time.monotonic() - started, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, flushing after each row."""
    print(f"\n| {' | '.join([title, *columns])} |\n|---|{'--:|' * len(columns)}")
    for row in rows:
        cells = (f"{cell:,.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def measure_sdk_probe_ms(mock_servers: MockServers) -> float:
    """Return the official Python SDK's mean CPU time for a full probe of a mock server. It stores nothing."""
    baseline = [sys.executable, "-m", "tests.mock_servers.sdk_baseline", mock_servers.directory / "expected.jsonl"]
    return float(subprocess.check_output(baseline, cwd=ROOT))
