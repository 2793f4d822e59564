"""PostgreSQL and Redis as child processes on loopback, for tests and benchmarks that stop them."""

import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.ports import allocate_port
from tests.support.waiting import wait_until

# PostgreSQL refuses to run as root. In a user namespace it has another UID and still owns the test's files.
UNPRIVILEGED_PREFIX = ("unshare", "--map-user=nobody", "--map-group=65534")


class ChildProcess:
    """A restartable subprocess. `stop()` kills its whole process group."""

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = [*map(str, command)], Path(log), options
        self.process = None

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **self.options
            )
        wait_until(self._has_started, 180)
        return self

    def _has_started(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.is_ready()

    def is_ready(self):
        return True

    def get_process_tree(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def stop(self, signal_number=signal.SIGKILL):
        """Return the exit status, or None if the process is not running."""
        if self.process is None:
            return None
        if signal_number != signal.SIGKILL:
            self.process.send_signal(signal_number)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(90)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        status, self.process = self.process.wait(), None
        return status

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *exc_info):
        self.stop()


class Postgres(ChildProcess):
    """A cluster in `directory`. `command_prefix` enters the namespaces that contain that directory."""

    def __init__(self, directory, *settings, command_prefix=()):
        directory, self.port = Path(directory), allocate_port()
        command_prefix = [*command_prefix, *(UNPRIVILEGED_PREFIX if command_prefix or os.getuid() == 0 else ())]
        if not (directory / "PG_VERSION").exists():
            options = ["--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync", "--wal-segsize=1"]
            subprocess.run([*command_prefix, "initdb", *options, directory], check=True, stdout=subprocess.DEVNULL)
        settings = (f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", *settings)
        command = [*command_prefix, "postgres", "-D", directory, *(f"--{setting}" for setting in settings)]
        super().__init__(command, directory.with_suffix(".log"))

    def get_url(self, database="postgres"):
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def execute_query(self, statement, database="postgres"):
        with psycopg.connect(self.get_url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def is_ready(self):
        with suppress(psycopg.OperationalError):
            return self.execute_query("SELECT 1")

    def stop(self, signal_number=signal.SIGINT):
        """SIGQUIT is a crash: no checkpoint, and recovery at the next start."""
        return super().stop(signal_number)


class Redis(ChildProcess):
    """Persistence is disabled, so each start is empty."""

    def __init__(self, directory, *options):
        self.port = allocate_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        command = ["redis-server", "--save", "", *options, "--bind", "127.0.0.1", "--port", self.port]
        super().__init__(command, Path(directory, "redis.log"), cwd=directory)

    def is_ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
