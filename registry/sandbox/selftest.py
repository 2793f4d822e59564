"""Verifies the sandbox's isolation on this machine before any package runs."""

import os
import socket
import subprocess
import sys
from functools import cache

from registry.protocol.messages import NO_MESSAGE, MessageCode, ProbeMessage
from registry.sandbox.bubblewrap import MIB, ResourceLimits, build_bwrap_command, build_script_command, create_workspace
from registry.sandbox.exceptions import SandboxError
from registry.sandbox.inside.supervisor import ARCHITECTURES

_TEST_LIMITS = ResourceLimits(memory_bytes=192 * MIB, processes=8, disk_bytes=MIB)


def run_self_test() -> ProbeMessage:
    """Return why packages cannot run here, or an empty message. A failure is not cached, since it may be fixed."""
    if message := check_isolation():
        check_isolation.cache_clear()
    return message


@cache
def check_isolation() -> ProbeMessage:
    if sys.platform != "linux" or os.uname().machine not in ARCHITECTURES:
        return MessageCode.UNSUPPORTED_PLATFORM()
    try:
        with create_workspace() as directory, socket.create_server(("127.0.0.1", 0)) as listener:
            host_file = directory / "host-file"
            host_file.touch()
            command = build_script_command("checks", str(host_file), str(listener.getsockname()[1]))
            args = build_bwrap_command(directory, command, _TEST_LIMITS)
            completed = subprocess.run(args, env={}, input="", capture_output=True, text=True)
    except SandboxError as error:
        return error.message
    except OSError as error:
        return MessageCode.SANDBOX_NOT_STARTED(detail=error)
    if completed.returncode:
        last_line = completed.stderr.strip().rpartition("\n")[2] or f"exit status {completed.returncode}"
        return MessageCode.SANDBOX_NOT_STARTED(detail=last_line.rstrip("."))
    if completed.stdout:
        return MessageCode.SELF_TEST_FAILED(detail="; ".join(completed.stdout.splitlines()))
    return NO_MESSAGE
