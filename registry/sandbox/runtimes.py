"""Finds Python, Node and their installers, and the host files that each requires.

They may be in a home directory (pyenv, nvm, conda), so a sandbox mounts only those files and never their prefix.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from registry.protocol.messages import MessageCode
from registry.sandbox.exceptions import SandboxError


@dataclass(frozen=True)
class Runtime:
    program: Path
    files: tuple[Path, ...]


def require_program(name: str, package: str = "") -> Path:
    if path := shutil.which(name):
        return Path(path)
    raise SandboxError(MessageCode.PROGRAM_MISSING(program=package or name))


def get_command_output(*command: str | Path, env: dict[str, str] | None = None) -> str:
    """Run an operator's program in /, so that it reads no project's configuration, and return its stdout."""
    try:
        completed = subprocess.run(
            command, input="", capture_output=True, text=True, cwd="/", env=env, timeout=60, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise SandboxError(MessageCode.PROGRAM_FAILED(program=Path(command[0]).name)) from error
    return completed.stdout


def _build_runtime(program: Path, *directories: Path, modules: tuple[Path, ...] = ()) -> Runtime:
    # ldd fails on a static executable, which needs no library.
    ldd_output = subprocess.run([require_program("ldd"), program, *modules], capture_output=True, text=True).stdout
    libraries = {Path(path).parent.resolve() / Path(path).name for path in re.findall(r"=> (/.*) \(0x", ldd_output)}
    return Runtime(program, (program, *directories, *sorted(libraries)))


@cache
def find_python() -> Runtime:
    """Return the interpreter that Plaza runs on, without Plaza's virtual environment."""
    program = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    stdlib_directory = Path(sysconfig.get_path("stdlib")).resolve()
    return _build_runtime(program, stdlib_directory, modules=tuple(stdlib_directory.glob("lib-dynload/*.so")))


@cache
def find_node() -> Runtime:
    # The executable on PATH may be a version manager's shim.
    executable = get_command_output(require_program("node", "Node.js"), "-p", "process.execPath").strip()
    return _build_runtime(Path(executable))


@cache
def find_npm() -> Runtime:
    script = require_program("npm").resolve()
    if script.name != "npm-cli.js":
        script = find_node().program.parents[1] / "lib/node_modules/npm/bin/npm-cli.js"
    return Runtime(script, (script.parents[1],))


@cache
def find_uv() -> Runtime:
    from uv import find_uv_bin

    return _build_runtime(Path(find_uv_bin()).resolve())
