"""A complete Plaza site in subprocesses, controlled through the `plaza` command."""

import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psycopg

from tests.support.ports import allocate_port
from tests.support.waiting import wait_until

PLAZA = str(Path(sys.executable).with_name("plaza"))


class Site:
    """Stores its data in `directory`, and in a new database if DATABASE_URL is a PostgreSQL URL."""

    def __init__(self, directory, **env):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.log = self.directory / "serve.log"
        self.port = allocate_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        self.program = PLAZA
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("DJANGO_")}
        self.env |= {"PLAZA_DATA_DIR": str(self.directory / "data"), "PLAZA_ALLOWED_NETWORKS": "127.0.0.0/8", **env}
        self.postgres_url = self.env.get("DATABASE_URL")
        if self.postgres_url:
            self.database = f"plaza_{uuid.uuid4().hex}"
            self._execute_admin_statement(f"CREATE DATABASE {self.database}")
            self.env["DATABASE_URL"] = urlsplit(self.postgres_url)._replace(path=f"/{self.database}").geturl()

    def _execute_admin_statement(self, statement):
        with psycopg.connect(self.postgres_url, dbname="postgres", autocommit=True) as connection:
            connection.execute(statement)

    def run(self, *arguments, check=True, input=None, **env):
        command = [self.program, *map(str, arguments)]
        result = subprocess.run(
            command, env=self.env | env, input=input, capture_output=True, text=True, cwd=self.directory
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def import_records(self, *records):
        return self.run("import", "-", input="".join(json.dumps(record) + "\n" for record in records))

    def create_token(self, username):
        return self.run("token", username).stdout.strip()

    def start(self, *options, **env):
        with self.log.open("a") as log:
            command = [self.program, "serve", "--port", str(self.port), *options]
            self.process = subprocess.Popen(
                command, env=self.env | env, stdout=log, stderr=log, cwd=self.directory, start_new_session=True
            )
        wait_until(self._is_healthy, 180)
        return self

    def _is_healthy(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.get("/healthz").is_success

    def send_request(self, method, path, token=None, headers=None, **options):
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        return httpx.request(
            method, self.url + path, headers=headers, timeout=90, trust_env=False, verify=False, **options
        )

    def get(self, path, **options):
        return self.send_request("GET", path, **options)

    def stop(self, signal_number=signal.SIGTERM):
        if self.process:
            self.process.send_signal(signal_number)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(40)
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stop()
        if self.postgres_url:
            self._execute_admin_statement(f"DROP DATABASE {self.database} WITH (FORCE)")
