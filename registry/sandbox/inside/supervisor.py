"""PID 1 of a sandbox: runs one command and enforces its limits. When it exits, the kernel kills all other processes.

It uses only the standard library. No other process in its namespace can kill or stop PID 1.
"""

import ctypes
import errno
import json
import os
import resource
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

EXIT_MEMORY_LIMIT, EXIT_TIME_LIMIT, EXIT_CANNOT_START, EXIT_SOCKET_LIMIT = 201, 202, 203, 204
INODE_BYTES = 1024

# System calls that allocate memory charged to no process, can starve the supervisor, or add kernel attack surface.
# The values are their numbers on each of ARCHITECTURES.
DENIED_SYSCALLS = {
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "setpriority": (141, 140),
    "sched_setscheduler": (144, 119),
    "sched_setattr": (314, 274),
    "ptrace": (101, 117),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "perf_event_open": (298, 241),
    "bpf": (321, 280),
    "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425),
}
MMAP, SOCKET, AUDIT_ARCH = (9, 222), (41, 198), (0xC000003E, 0xC00000B7)
ARCHITECTURES = ("x86_64", "aarch64")
SHARED_ANONYMOUS, AF_VSOCK, X32_SYSCALL_BIT = 0x21, 40, 0x40000000
PR_SET_DUMPABLE, PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 4, 22, 2


def build_seccomp_filter() -> bytes:
    """Return a BPF program. An instruction is (operation, skip if true, skip if false, operand)."""
    column = ARCHITECTURES.index(os.uname().machine)
    load, mask, equals, at_least = 0x20, 0x54, 0x15, 0x35
    allow, deny = (0x06, 0, 0, 0x7FFF0000), (0x06, 0, 0, 0x50000 | errno.ENOSYS)
    number, architecture, first_argument, fourth_argument = 0, 4, 16, 40
    program = [(load, 0, 0, architecture), (equals, 1, 0, AUDIT_ARCH[column]), deny]
    program += [(load, 0, 0, number), (at_least, 0, 1, X32_SYSCALL_BIT), deny]
    for numbers in DENIED_SYSCALLS.values():
        program += [(equals, 0, 1, numbers[column]), deny]
    # AF_VSOCK sockets reach a virtual machine's host regardless of the network namespace.
    program += [(equals, 0, 4, SOCKET[column]), (load, 0, 0, first_argument), (equals, 0, 1, AF_VSOCK), deny, allow]
    program += [(equals, 0, 4, MMAP[column]), (load, 0, 0, fourth_argument), (mask, 0, 0, SHARED_ANONYMOUS)]
    program += [(equals, 0, 1, SHARED_ANONYMOUS), deny, allow]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def call_prctl(option: int, *arguments: object) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, *arguments):
        raise OSError(ctypes.get_errno(), f"prctl {option} failed")


def apply_limits(limits: dict) -> None:
    for resource_id, limit in [
        (resource.RLIMIT_DATA, limits["memory_bytes"]),
        (resource.RLIMIT_NPROC, limits["processes"]),
        (resource.RLIMIT_NOFILE, limits["open_files"]),
        (resource.RLIMIT_FSIZE, limits["disk_bytes"]),
        (resource.RLIMIT_CORE, 0),
    ]:
        hard_limit = resource.getrlimit(resource_id)[1]
        limit = limit if hard_limit == resource.RLIM_INFINITY else min(limit, hard_limit)
        resource.setrlimit(resource_id, (limit, limit))
    seccomp_filter = build_seccomp_filter()
    buffer = ctypes.create_string_buffer(seccomp_filter)
    program = struct.pack("HP", len(seccomp_filter) // 8, ctypes.addressof(buffer))
    call_prctl(PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), program)


def measure_process_memory() -> int:
    """RLIMIT_DATA is per process, so sum them. If a main thread has exited, another thread reports the sizes."""
    total = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(FileNotFoundError, ProcessLookupError):
            for thread in Path("/proc", pid, "task").iterdir():
                lines = (thread / "status").read_bytes().split(b"\n")
                if sizes := [line for line in lines if line.startswith((b"RssAnon:", b"VmSwap:", b"VmPTE:"))]:
                    total += sum(int(line.split()[1]) for line in sizes) * 1024
                    break
    return total


def measure_inode_memory(directories: list[str]) -> int:
    """An empty file uses kernel memory, but does not count toward the size limit of its tmpfs."""
    return sum(stats.f_files - stats.f_ffree for stats in map(os.statvfs, directories)) * INODE_BYTES


def count_sockets() -> int:
    """Count the sockets of this network namespace, including closed ones that still buffer data."""
    return int(Path("/proc/net/sockstat").read_text().split()[2])


def monitor_limits(child_pid: int, limits: dict) -> int:
    deadline = time.monotonic() + limits["seconds"]
    while time.monotonic() < deadline:
        while (wait_result := os.waitpid(-1, os.WNOHANG))[0]:
            if wait_result[0] == child_pid:
                exit_code = os.waitstatus_to_exitcode(wait_result[1])
                return exit_code if exit_code >= 0 else 128 - exit_code
        if measure_process_memory() + measure_inode_memory(["/tmp", "/dev/shm"]) > limits["memory_bytes"]:
            return EXIT_MEMORY_LIMIT
        if count_sockets() > limits["sockets"]:
            return EXIT_SOCKET_LIMIT
        time.sleep(0.05)
    return EXIT_TIME_LIMIT


def main(config_path: str) -> int:
    config = json.loads(Path(config_path).read_text())
    call_prctl(PR_SET_DUMPABLE, ctypes.c_ulong(0))  # Denies the command access to this process's memory.
    for directory in ("/tmp/home", "/tmp/work"):
        Path(directory).mkdir()
    os.chdir("/tmp/work")
    if child_pid := os.fork():
        return monitor_limits(child_pid, config["limits"])
    try:
        apply_limits(config["limits"])
        os.execve(config["command"][0], config["command"], config["environment"])
    except (OSError, ValueError) as error:
        print(f"{config['command'][0]}: {error}", file=sys.stderr)
    return EXIT_CANNOT_START


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
