"""Runs in the sandbox and prints each isolation check that fails. Arguments: a host file and a host port."""

import os
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path


def fork_processes() -> None:
    for _ in range(16):
        if os.fork() == 0:
            time.sleep(5)
            os._exit(0)


def main(host_file: str, port: str) -> None:
    attempts: dict[str, Callable[[], object]] = {
        "a file of the host could be read": Path(host_file).read_bytes,
        "a port of the host could be reached": lambda: socket.create_connection(("127.0.0.1", int(port)), 2),
        "the root directory could be written": Path("/written").touch,
        "memory was not limited": lambda: bytearray(256 << 20),
        "disk was not limited": lambda: [Path(f"/tmp/{index}").write_bytes(bytes(1 << 19)) for index in range(8)],
        "system calls were not filtered": lambda: os.memfd_create("check"),
        "processes were not limited": fork_processes,
    }
    for violation, attempt in attempts.items():
        try:
            attempt()
        except (OSError, MemoryError):
            continue
        print(violation, flush=True)
    if os.getuid() == 0:
        print("the process ran as root")


if __name__ == "__main__":
    main(*sys.argv[1:])
