"""Runs a seeded fuzzer under limits on CPU time and memory. Linux only.

A fuzzer is a function from a `random.Random` to a `FuzzCase`. Its module calls `run_fuzzer` for a long run, and a
test calls `check_seeds` for a short one.
"""

import argparse
import gc
import resource
import signal
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from random import Random
from typing import Any

MAX_CPU_SECONDS_PER_100_KB = 1.0
MIN_CHARGED_BYTES = 10_000  # A smaller input is charged as this size, because each call has a fixed cost.
MAX_ADDRESS_SPACE_BYTES = 2 * 2**30


@dataclass(frozen=True)
class FuzzCase:
    label: str
    size_bytes: int
    run: Callable[[], Any]  # The code under test. Only this call is timed.
    verify: Callable[[Any], None]  # Raises if the result of `run` is wrong.


CaseGenerator = Callable[[Random], FuzzCase]


def check_seeds(generate_case: CaseGenerator, seeds: Iterable[int]) -> None:
    """Run and verify the case of each seed, without limits on time or memory."""
    for seed in seeds:
        case = generate_case(Random(seed))
        try:
            case.verify(case.run())
        except Exception as error:
            error.add_note(f"seed {seed}: {case.label}")
            raise


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and of its terminated children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure_case(case: FuzzCase) -> float:
    """Run and verify `case`, and return its CPU seconds per 100 kB. Interrupt it at ten times the limit."""
    charged_units = max(case.size_bytes, MIN_CHARGED_BYTES) / 100_000
    signal.setitimer(signal.ITIMER_PROF, 10 * MAX_CPU_SECONDS_PER_100_KB * charged_units)
    try:
        started = get_cpu_seconds()
        result = case.run()
        cpu_seconds = get_cpu_seconds() - started
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    case.verify(result)
    return cpu_seconds / charged_units


def _raise_timeout(*_: object) -> None:
    raise TimeoutError("The case exceeded ten times its CPU limit.")


def run_fuzzer(generate_case: CaseGenerator, description: str | None) -> None:
    """Run consecutive seeds for `--seconds`, print a summary, and exit with status 1 if any case failed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seconds", type=float, default=600, help="wall time; 0 runs one case (default: 600)")
    parser.add_argument("--seed", type=int, default=0, help="the first seed (default: 0)")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MAX_ADDRESS_SPACE_BYTES, MAX_ADDRESS_SPACE_BYTES))
    signal.signal(signal.SIGPROF, _raise_timeout)
    gc.freeze()  # Scanning the imported modules is not a cost of any input.

    deadline = time.monotonic() + options.seconds
    case_count = failure_count = 0
    worst_rate, worst_name = 0.0, ""
    while not case_count or time.monotonic() < deadline:
        seed = options.seed + case_count
        case = generate_case(Random(seed))
        name = f"seed {seed} ({case.label}, {case.size_bytes:,} bytes)"
        case_count += 1
        try:
            rate = measure_case(case)
        except Exception:
            failure_count += 1
            print(f"FAILED {name}\n{traceback.format_exc(limit=-3)[-2000:]}", flush=True)
            continue
        worst_rate, worst_name = max((worst_rate, worst_name), (rate, name))
        if rate > MAX_CPU_SECONDS_PER_100_KB:
            failure_count += 1
            print(f"SLOW {name}: {rate:.2f} CPU s per 100 kB", flush=True)

    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{case_count:,} inputs, {failure_count:,} failures, {get_cpu_seconds():.0f} CPU s, {peak_megabytes:.0f} MB")
    print(f"Worst: {worst_rate:.2f} CPU s per 100 kB, {worst_name}")
    raise SystemExit(bool(failure_count))
