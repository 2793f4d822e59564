"""Installs one package in a sandbox that can reach only the operator's package indexes."""

import json
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, Popen

from registry.protocol.messages import NO_MESSAGE, MessageCode, ProbeMessage, join_messages
from registry.sandbox import bubblewrap, index_proxy
from registry.sandbox.bubblewrap import MIB, ResourceLimits
from registry.sandbox.exceptions import SandboxError
from registry.sandbox.indexes import get_npm_indexes, get_python_indexes
from registry.sandbox.inside.supervisor import EXIT_MEMORY_LIMIT, EXIT_TIME_LIMIT
from registry.sandbox.packages import PackageCommand
from registry.sandbox.runtimes import find_node, find_npm, find_python, find_uv

INSTALL_LIMITS = ResourceLimits(
    memory_bytes=2048 * MIB, processes=512, open_files=4096, sockets=4096, disk_bytes=1024 * MIB, seconds=240
)
_LOG_TAIL_BYTES = 4000
_UV_ENV = {"UV_NO_CONFIG": "1", "UV_PYTHON_DOWNLOADS": "never", "UV_HTTP_TIMEOUT": "90", "RAYON_NUM_THREADS": "4"}
_FAILURE_PATTERNS = [
    (r"ENOSPC|EFBIG|No space left|File too large", MessageCode.PACKAGE_TOO_LARGE()),
    (r"\b(?:E?50[234]|E?40[13]) |E50[234]\b", MessageCode.INDEX_UNAVAILABLE()),
    (r"E404|ETARGET|not found in the package registry|no version of", MessageCode.PACKAGE_NOT_FOUND()),
    (r"no usable wheels|[Bb]uilding .{0,40}disabled", MessageCode.BUILD_REQUIRED()),
    (r"requires Python|Python version", MessageCode.PYTHON_MISMATCH()),
    (r"ECONNREFUSED|ENETUNREACH|EAI_AGAIN|ENOTFOUND|\bgit\b|URL dependenc", MessageCode.EXTERNAL_DEPENDENCY()),
]


@dataclass(frozen=True)
class InstalledPackage:
    directory: Path  # Untrusted files: mount them, and never read them outside a sandbox.
    version: str
    programs: dict[str, str]  # The path in the sandbox, by executable name.
    ownership_text: str  # npm's `mcpName`, or the metadata of a Python package.


def install_package(directory: Path, package: PackageCommand, limits: ResourceLimits) -> InstalledPackage:
    registry, name = package.registry, package.name
    if registry == "npm":
        runtimes, indexes, build_commands = [find_node(), find_npm()], get_npm_indexes(), _build_npm_commands
    else:
        runtimes, indexes, build_commands = [find_uv()], get_python_indexes(), _build_uv_commands
    commands = build_commands(package, index_proxy.build_installer_options(indexes))
    # The same name in another index is another package.
    site_urls = {str(index.url.copy_with(userinfo=b"")) for index in indexes}
    if package.index_url and f"{package.index_url}/" not in site_urls:
        raise SandboxError(MessageCode.OTHER_INDEX())
    config = json.dumps({"port": index_proxy.PORT, "registry": registry, "name": name, "commands": commands})
    script = bubblewrap.build_script_command("installer", config)
    output = bubblewrap.create_output_directory(directory)
    args = bubblewrap.build_bwrap_command(directory, script, limits, runtimes, _UV_ENV, output=output)

    proxy_socket, sandbox_socket = socket.socketpair()
    # The log is a file, so that the sandbox's RLIMIT_FSIZE limits it.
    with proxy_socket, sandbox_socket, (directory / "install.log").open("w+b") as log:
        with Popen(args, env={}, stdin=sandbox_socket.fileno(), stdout=PIPE, stderr=log) as process:
            sandbox_socket.close()
            with index_proxy.run_index_proxy(proxy_socket, registry, indexes):
                metadata = process.communicate()[0]
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        log_tail = log.read().decode(errors="replace")
    if process.returncode:
        detail = _classify_install_failure(process.returncode, log_tail)
        raise SandboxError(join_messages(MessageCode.INSTALL_FAILED(), detail), log_tail)
    return InstalledPackage(output / "files", **json.loads(metadata))


def _build_npm_commands(package: PackageCommand, index_options: list[str]) -> list[list[str]]:
    npm = [str(find_node().program), str(find_npm().program)]
    options = ["--prefix=/pkg", "--ignore-scripts", "--git=false", "--no-audit", "--no-fund", "--no-update-notifier"]
    options += ["--loglevel=error", "--logs-max=0", "--fetch-retries=1", "--fetch-retry-mintimeout=500"]
    return [[*npm, "install", *options, *index_options, "--", f"{package.name}@{package.version or 'latest'}"]]


def _build_uv_commands(package: PackageCommand, index_options: list[str]) -> list[list[str]]:
    uv = str(find_uv().program)
    requirement = package.name + package.extras + (f"=={package.version}" if package.version else "")
    # Without --compile-bytecode, which would start the new environment's Python and so run its .pth files.
    options = ["--quiet", "--python=/pkg/v", "--no-build", "--link-mode=copy"]
    return [
        [uv, "venv", "--quiet", f"--python={find_python().program}", "/pkg/v"],
        [uv, "pip", "install", *options, *index_options, "--", requirement],
    ]


def _classify_install_failure(exit_code: int, output: str) -> ProbeMessage:
    if exit_code == EXIT_MEMORY_LIMIT:
        return MessageCode.INSTALL_MEMORY_LIMIT()
    if exit_code == EXIT_TIME_LIMIT:
        return MessageCode.INSTALL_TIME_LIMIT()
    single_line = " ".join(output.split())
    return next((message for pattern, message in _FAILURE_PATTERNS if re.search(pattern, single_line)), NO_MESSAGE)
