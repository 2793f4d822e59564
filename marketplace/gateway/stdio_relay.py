"""Relays lines between the host and a package through a `RunFilter`. It does not load the SDK, so it starts quickly."""

import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import IO

from marketplace.client.exceptions import ClientError
from marketplace.gateway.process_group import create_process_group
from marketplace.gateway.run_filter import RunFilter

# After the package exits, a process that it started may keep its output open.
DRAIN_TIMEOUT_SECONDS = 5


def relay_package(arguments: list[str], environment: Mapping[str, str], run_filter: RunFilter) -> int:
    """Run the package until it exits, and return its exit status."""
    # The threads open their own file objects, because Python cannot exit while a thread blocks on sys.stdin.
    host_output = open(sys.stdout.fileno(), "wb", closefd=False)  # noqa: SIM115
    output_lock = threading.Lock()

    def write_to_host(line: bytes) -> None:
        with output_lock:
            host_output.write(line)
            host_output.flush()

    def copy_requests(package_input: IO[bytes]) -> None:
        with suppress(OSError), package_input, open(sys.stdin.fileno(), "rb", closefd=False) as host_input:
            for line in filter(bytes.strip, host_input):
                package_input.write(run_filter.filter_host_line(line, write_to_host))
                package_input.flush()

    def copy_responses(package_output: IO[bytes]) -> None:
        with suppress(OSError), package_output:
            for line in package_output:
                write_to_host(run_filter.filter_server_line(line))

    with nullcontext() if sys.platform == "win32" else create_process_group() as group:
        try:
            process = subprocess.Popen(
                arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, process_group=group
            )
        except OSError as error:
            raise ClientError(f"Cannot start {arguments[0]}: {error.strerror}.") from None
        if sys.platform != "win32":
            for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(signal_number, lambda received, _: process.send_signal(received))
        threading.Thread(target=copy_requests, args=[process.stdin], daemon=True).start()
        response_thread = threading.Thread(target=copy_responses, args=[process.stdout], daemon=True)
        response_thread.start()
        exit_status = process.wait()
    response_thread.join(DRAIN_TIMEOUT_SECONDS)
    return exit_status if exit_status >= 0 else 128 - exit_status
