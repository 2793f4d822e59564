"""Allocates ports for subprocesses that bind them later, without racing other sockets or other test processes."""

import fcntl
import socket
import tempfile
from contextlib import suppress
from functools import cache
from itertools import cycle
from pathlib import Path

# Below the ephemeral range (32768 and up on Linux), so that the kernel assigns none of them to another socket.
PORT_RANGE = range(20_000, 32_000)
BLOCK_SIZE = 250


@cache
def _reserve_port_block():
    """Return the open lock file, which reserves the block until this process exits, and the block's ports."""
    for first_port in PORT_RANGE[::BLOCK_SIZE]:
        lock_file = Path(tempfile.gettempdir(), f"plaza-test-ports-{first_port}.lock").open("a")  # noqa: SIM115
        with suppress(BlockingIOError):
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock_file, cycle(range(first_port, first_port + BLOCK_SIZE))
        lock_file.close()
    raise RuntimeError(f"Every block of {BLOCK_SIZE} ports in {PORT_RANGE} is reserved by another test process.")


def allocate_port():
    _, ports = _reserve_port_block()
    for _ in range(BLOCK_SIZE):
        port = next(ports)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError(f"All {BLOCK_SIZE} ports of this process are in use.")
