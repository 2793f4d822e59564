"""Installs a package and probes it without network access."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from registry.protocol.messages import NO_MESSAGE, MessageCode, ProbeMessage
from registry.protocol.result import ErrorCode, ProbeResult, Status
from registry.protocol.stdio import probe_command
from registry.sandbox import packages, runtimes
from registry.sandbox.bubblewrap import MIB, ResourceLimits, build_bwrap_command, create_workspace
from registry.sandbox.exceptions import SandboxError
from registry.sandbox.failure_classifier import classify_failure
from registry.sandbox.inside.supervisor import EXIT_MEMORY_LIMIT, EXIT_SOCKET_LIMIT, EXIT_TIME_LIMIT
from registry.sandbox.install import INSTALL_LIMITS, InstalledPackage, install_package
from registry.sandbox.selftest import run_self_test
from registry.text import replace_unprintable

RUN_LIMITS = ResourceLimits()


@dataclass(frozen=True)
class PackageProbeResult:
    starts: bool | None  # None if the probe was inconclusive.
    error_message: ProbeMessage = NO_MESSAGE
    stderr: str = ""
    probe_result: ProbeResult | None = None  # None if the server was not started.
    is_ownership_verified: bool | None = None  # None if the package was not installed.
    version: str = ""


def probe_package(
    package: dict,
    server_name: str,
    limits: ResourceLimits = RUN_LIMITS,
    install_limits: ResourceLimits = INSTALL_LIMITS,
) -> PackageProbeResult:
    """Probe `package`, an item of `packages` in server.json. Blocks for up to the sum of both time limits."""
    if message := packages.get_unsupported_message(package) or run_self_test():
        return PackageProbeResult(None, message)
    try:
        command = packages.build_package_command(package)
        with create_workspace() as directory:
            installed = install_package(directory, command, install_limits)
            result = _run_package(directory, command, installed, limits)
    except SandboxError as error:
        return PackageProbeResult(None, error.message, _strip_unprintable(error.output))
    except OSError as error:
        return PackageProbeResult(None, MessageCode.SANDBOX_FAILED(detail=error.strerror))
    is_verified = packages.has_ownership_marker(command.registry, installed.ownership_text, server_name)
    return replace(result, is_ownership_verified=is_verified, version=_strip_unprintable(installed.version[:100]))


def _run_package(
    directory: Path, command: packages.PackageCommand, installed: InstalledPackage, limits: ResourceLimits
) -> PackageProbeResult:
    if not (program := packages.find_executable(command, installed.programs)):
        message = MessageCode.NO_EXECUTABLE()
        # With --package, npx would also find a dependency's executable, which is not listed.
        return PackageProbeResult(None if command.registry == "npm" and command.executable else False, message)
    argv, required = [program, *command.arguments], [runtimes.find_node()] if command.registry == "npm" else []
    bwrap_command = build_bwrap_command(directory, argv, limits, required, command.environment, installed.directory)
    result = asyncio.run(probe_command(bwrap_command, env={}, timeout=limits.seconds))
    if result.status in (Status.UP, Status.DEGRADED):
        return PackageProbeResult(True, result.error_message, probe_result=result)
    return PackageProbeResult(*_classify_result(result, limits), result.stderr, result)


def _classify_result(result: ProbeResult, limits: ResourceLimits) -> tuple[bool | None, ProbeMessage]:
    """Return `starts` and `error_message` for a server that did not complete a probe."""
    if result.error_code == ErrorCode.INTERNAL_ERROR:
        return None, result.error_message
    if result.exit_code == EXIT_MEMORY_LIMIT:
        return False, MessageCode.MEMORY_LIMIT(limit=limits.memory_bytes // MIB)
    if result.exit_code == EXIT_SOCKET_LIMIT:
        return None, MessageCode.FILE_LIMIT()
    # The message may quote the server's JSON-RPC error. Only the server's text is searched, not our wording.
    server_text = [value for part in result.error_message.parts for value in part["params"].values()]
    if message := classify_failure("\n".join([result.stderr, *server_text])):
        return None, message
    if result.exit_code == EXIT_TIME_LIMIT or result.error_code == ErrorCode.TIMEOUT:
        return False, MessageCode.TIME_LIMIT(seconds=f"{limits.seconds:g}")
    return False if result.status == Status.DOWN else None, result.error_message


def _strip_unprintable(text: str) -> str:
    return replace_unprintable(text, allowed="\n").strip()
