"""Benchmark sites of a given size, built once and cached. A PostgreSQL site is restored from the SQLite one."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from dataclasses import astuple
from functools import cached_property
from itertools import islice
from pathlib import Path

import httpx
import psutil

from benchmarks import resource_usage
from benchmarks.records import iter_scaled_catalog
from tests.support.ports import allocate_port
from tests.support.services import ChildProcess, Postgres
from tests.support.site import PLAZA


class CachedSite:
    def __init__(self, cache: Path, size: int, postgres: Postgres | None = None) -> None:
        self.size, self.postgres = size, postgres
        self.label = f"{'PostgreSQL' if postgres else 'SQLite'} {size:,}"
        self.directory = cache / f"{'postgres' if postgres else 'sqlite'}-{size}"
        self.env = build_environment(self.directory) | (
            {"DATABASE_URL": postgres.get_url(f"plaza_{size}")} if postgres else {}
        )
        self._build_report_file = self.directory / "built.json"

    @property
    def user(self) -> dict[str, str]:
        """A staff user's token and session, and the names of the servers with the median and the most tools."""
        return json.loads((self.directory / "user.json").read_text())

    @property
    def build_costs(self) -> dict[str, resource_usage.ResourceUsage]:
        return {
            step: resource_usage.ResourceUsage(*cost)
            for step, cost in json.loads(self._build_report_file.read_text()).items()
        }

    def measure_command(self, *arguments: object, **env: str) -> resource_usage.ResourceUsage:
        return resource_usage.measure_command([PLAZA, *arguments], self.env | env)

    def execute_query(self, statement: str) -> list[tuple]:
        if self.postgres:
            return self.postgres.execute_query(statement, f"plaza_{self.size}")
        with closing(sqlite3.connect(self.directory / "plaza.sqlite3")) as database:
            return database.execute(statement).fetchall()

    def create_web_server(self) -> "WebServer":
        return WebServer(self.env, "--no-worker", postgres=self.postgres)

    def ensure_built(self, catalog: Path | None) -> "CachedSite":
        if not self._build_report_file.exists():
            print(f"Building {self.label} in {self.directory}", file=sys.stderr)
            shutil.rmtree(self.directory, ignore_errors=True)
            self.directory.mkdir(mode=0o700, parents=True)
            costs = self._restore_from_sqlite(catalog) if self.postgres else self._import_catalog(catalog)
            self._build_report_file.write_text(json.dumps({step: astuple(cost) for step, cost in costs.items()}))
        return self

    def _import_catalog(self, catalog: Path | None) -> dict[str, resource_usage.ResourceUsage]:
        records = self.directory / "catalog.jsonl"
        with records.open("w") as lines:
            lines.writelines(
                json.dumps(record) + "\n" for record in islice(iter_scaled_catalog(catalog, self.size), self.size)
            )
        costs = {"import": self.measure_command("import", records)}
        resource_usage.measure_command([sys.executable, "-m", "benchmarks.seed_site"], self.env)
        self.measure_command("index")
        return costs

    def _restore_from_sqlite(self, catalog: Path | None) -> dict[str, resource_usage.ResourceUsage]:
        source, backup = (
            CachedSite(self.directory.parent, self.size).ensure_built(catalog),
            self.directory / "backup.gz",
        )
        source.measure_command("backup", backup)
        self.postgres.execute_query(f"DROP DATABASE IF EXISTS plaza_{self.size}")
        self.postgres.execute_query(f"CREATE DATABASE plaza_{self.size}")
        costs = {"restore": self.measure_command("restore", backup)}
        backup.unlink()
        self.postgres.execute_query("VACUUM ANALYZE", f"plaza_{self.size}")
        shutil.copytree(source.directory / "search", self.directory / "search")
        shutil.copy(source.directory / "user.json", self.directory)
        return costs


class WebServer(ChildProcess):
    """`plaza serve`, and an HTTP client that accepts gzip as a browser does."""

    def __init__(self, env: dict[str, str], *options: str, postgres: Postgres | None = None) -> None:
        port, self.postgres = allocate_port(), postgres
        self.url = f"http://127.0.0.1:{port}"
        self.client = httpx.Client(base_url=self.url, timeout=600, trust_env=False, verify=False)
        super().__init__([PLAZA, "serve", "--port", port, *options], Path(env["PLAZA_DATA_DIR"], "serve.log"), env=env)

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return self.client.get("/").is_success
        return False

    @cached_property
    def _web_processes(self) -> list[psutil.Process]:
        return [process for process in self.get_process_tree() if "--watch" not in process.cmdline()]

    def get_request_processes(self) -> list[psutil.Process]:
        """The processes that handle a request: PostgreSQL's backends are included, and the index updater is not."""
        if not self.postgres:
            return self._web_processes
        pid, backends = self.postgres.process.pid, []
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            with suppress(psutil.NoSuchProcess):
                backends.append(psutil.Process(int(child)))
        return self._web_processes + backends


def build_environment(directory: Path) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "REDIS_URL")}
    overrides = {"PLAZA_ALLOWED_NETWORKS": "127.0.0.0/8", "PLAZA_RATE_LIMITS": "off", "PLAZA_SANDBOX": "off"}
    return inherited | overrides | {"PLAZA_DATA_DIR": str(directory)}
