"""Runs a `plaza` subcommand as a child process and restarts it. CPU-bound work needs a process because of the GIL."""

import logging
import os
import subprocess
import sys
import threading

logger = logging.getLogger(__name__)

PARENT_PID_VARIABLE = "PLAZA_WORKER_PARENT"
RESTART_DELAY_SECONDS = 5
STOP_TIMEOUT_SECONDS = 15


def is_orphan() -> bool:
    """Return True if this is a supervised process whose parent has exited."""
    return os.environ.get(PARENT_PID_VARIABLE) not in (None, str(os.getppid()))


class SupervisedProcess:
    def __init__(self, *arguments: str, delay_seconds: float = 0) -> None:
        self.arguments = arguments
        self.stop_event = threading.Event()
        self.process: subprocess.Popen[bytes] | None = None
        self.watchdog = threading.Thread(target=self._run_watchdog, args=[delay_seconds], daemon=True)
        self.watchdog.start()

    def _run_watchdog(self, delay_seconds: float) -> None:
        command = [sys.executable, "-P", "-m", "marketplace.cli", *self.arguments]
        while not self.stop_event.wait(delay_seconds):
            if self.process:
                if (status := self.process.poll()) is None:
                    continue
                logger.error("`plaza %s` exited with status %s; restarting it", " ".join(self.arguments), status)
            env = os.environ | {PARENT_PID_VARIABLE: str(os.getpid())}
            self.process, delay_seconds = (
                subprocess.Popen(command, stdin=subprocess.DEVNULL, env=env),
                RESTART_DELAY_SECONDS,
            )

    def request_stop(self) -> None:
        self.stop_event.set()
        self.watchdog.join()
        if self.process:
            self.process.terminate()

    def wait_for_exit(self) -> None:
        if self.process:
            try:
                self.process.wait(STOP_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                self.process.kill()
