"""A process group that is terminated when this process exits, even on SIGKILL."""

import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Leads the group, and kills it when its standard input closes.
_WATCHDOG_SCRIPT = "trap '' TERM HUP INT; read line; kill -TERM 0; sleep 1; kill -KILL 0"


@contextmanager
def create_process_group() -> Iterator[int]:
    """Yield the ID of the group, for child processes to join."""
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG_SCRIPT],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        process_group=0,
    )
    try:
        yield watchdog.pid
    finally:
        assert watchdog.stdin
        watchdog.stdin.close()
        threading.Thread(target=watchdog.wait, daemon=True).start()
