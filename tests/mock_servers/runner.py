"""Runs the mock servers for a test or a benchmark."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.mock_servers.server import Json

ROOT = Path(__file__).parents[2]
# Loading certificates would cost more than the request.
REQUEST_OPTIONS: Json = {"trust_env": False, "timeout": 60, "verify": False}


@dataclass
class MockServers:
    url: str
    directory: Path
    expected: list[Json]  # For each server: name, kind, url, status (acceptable values), tools (count or None).

    @property
    def catalog_path(self) -> Path:
        return self.directory / "catalog.jsonl"

    def get_server(self, kind: str) -> Json:
        return next(row for row in self.expected if row["kind"] == kind)

    def get_stats(self) -> Json:
        return httpx.get(f"{self.url}/_stats", **REQUEST_OPTIONS).json()

    def update_server(self, server: int, **change: object) -> None:
        """Change the `kind` or `tools` of the server at index `server` of `expected`."""
        httpx.post(f"{self.url}/_set", json={"server": server, **change}, **REQUEST_OPTIONS).raise_for_status()


@contextmanager
def run_mock_servers(mix: str = "all", **options: object) -> Iterator[MockServers]:
    """Run `python -m tests.mock_servers` in a subprocess, with `options` as its flags."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    with tempfile.TemporaryDirectory() as name:
        command = [sys.executable, "-m", "tests.mock_servers", f"--out={name}", f"--mix={mix}", *flags]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout
                ready = process.stdout.readline()
                assert ready.startswith("ready "), f"The mock servers did not start: stdout was {ready!r}"
                rows = Path(name, "expected.jsonl").read_text().splitlines()
                yield MockServers(ready.split()[1], Path(name), [json.loads(row) for row in rows])
            finally:
                process.kill()
