"""Builds the bubblewrap command that isolates a program: no network, host files or privileges; limited resources."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from registry.sandbox import runtimes
from registry.sandbox.runtimes import Runtime

MIB = 1 << 20
NOBODY_ID = 65534


@dataclass(frozen=True)
class ResourceLimits:
    memory_bytes: int = 1024 * MIB
    processes: int = 128  # Includes threads.
    open_files: int = 1024
    sockets: int = 128  # Each can buffer megabytes that are charged to no process.
    disk_bytes: int = 64 * MIB  # For each writable directory.
    seconds: float = 60


# Programs and libraries. The rest of /usr may hold an application with its secrets (/usr/src, /usr/local/etc).
_SYSTEM_PATHS = [Path("/usr", name) for name in ("bin", "lib", "lib64", "libexec", "share")]
_SYSTEM_PATHS += map(Path, ("/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"))
_BASE_ENVIRONMENT = {"HOME": "/tmp/home", "USER": "nobody", "LANG": "C.UTF-8", "OMP_NUM_THREADS": "1"}
_ETC_FILES = {
    "passwd": f"nobody:x:{NOBODY_ID}:{NOBODY_ID}::/tmp/home:/bin/sh\n",
    "group": f"nobody:x:{NOBODY_ID}:\n",
    "hosts": "127.0.0.1 localhost\n::1 localhost\n",
}
_ISOLATION_ARGS = [
    *("--unshare-all", "--unshare-user", "--disable-userns", "--uid", str(NOBODY_ID), "--gid", str(NOBODY_ID)),
    *("--cap-drop", "ALL", "--die-with-parent", "--new-session", "--as-pid-1", "--clearenv", "--hostname", "sandbox"),
    *("--proc", "/proc"),
    # No /dev/zero: a shared mapping of it is memory that no limit counts.
    *(arg for name in ("null", "random", "urandom") for arg in ("--dev-bind", f"/dev/{name}", f"/dev/{name}")),
    *("--symlink", "/proc/self/fd", "/dev/fd"),
    *(arg for fd, name in enumerate(("in", "out", "err")) for arg in ("--symlink", f"fd/{fd}", f"/dev/std{name}")),
]
_WORKSPACE_PREFIX = "plaza-sandbox-"
_STALE_WORKSPACE_SECONDS = 3600


@contextmanager
def create_workspace() -> Iterator[Path]:
    """Yield a private temporary directory for one probe, after removing those that a killed worker left."""
    for path in Path(tempfile.gettempdir()).glob(f"{_WORKSPACE_PREFIX}*"):
        with suppress(OSError):
            if (stat := path.lstat()).st_uid == os.geteuid() and stat.st_mtime < time.time() - _STALE_WORKSPACE_SECONDS:
                _remove_directory(path)
    directory = Path(tempfile.mkdtemp(prefix=_WORKSPACE_PREFIX))
    try:
        yield directory
    finally:
        _remove_directory(directory)


def _remove_directory(directory: Path) -> None:
    # A package can nest directories deeper than shutil.rmtree can recurse.
    subprocess.run(["/bin/rm", "-rf", "--", directory], stderr=subprocess.DEVNULL)


def create_output_directory(parent: Path) -> Path:
    directory = parent / "out"
    directory.mkdir()
    if os.geteuid() == 0:
        os.chown(directory, NOBODY_ID, NOBODY_ID)
    return directory


def build_script_command(name: str, *arguments: str) -> list[str]:
    """Return the command that runs `inside/<name>.py` in a sandbox."""
    return [str(runtimes.find_python().program), "-I", "-S", f"/plaza/{name}.py", *arguments]


def build_bwrap_command(
    directory: Path,
    command: Sequence[str],
    limits: ResourceLimits,
    required_runtimes: Sequence[Runtime] = (),
    environment: dict[str, str] | None = None,
    package: Path | None = None,
    output: Path | None = None,
) -> list[str]:
    """Return the arguments that run `command` in a sandbox, with `package` read-only at /pkg or `output` at /out.

    `command` and `environment` are passed in a file, so that bubblewrap and the loader read no publisher's input.
    """
    required_runtimes = [*required_runtimes, runtimes.find_python()]
    # During installation, a package's executables must not shadow `cp` or `git`.
    path = ["/pkg/v/bin", "/pkg/node_modules/.bin"] if package else []
    path += [*(str(runtime.program.parent) for runtime in required_runtimes), "/usr/bin", "/bin"]
    environment = (environment or {}) | _BASE_ENVIRONMENT | {"PATH": ":".join(path)}
    config = {"command": command, "environment": environment, "limits": asdict(limits)}
    support_directory = _write_support_files(directory, config)

    bwrap = runtimes.require_program("bwrap", "bubblewrap").resolve()
    host_paths = _get_host_paths([*required_runtimes, Runtime(bwrap, (bwrap,))])
    mounts = [("--ro-bind", support_directory, "/plaza")]
    mounts += [("--ro-bind", support_directory / name, f"/etc/{name}") for name in _ETC_FILES]
    mounts += [("--ro-bind", host_path, str(host_path)) for host_path in host_paths]
    mounts += [("--ro-bind", package, "/pkg")] if package else []
    mounts += [("--bind", output, "/out")] if output else []
    symlinks = filter(Path.is_symlink, _SYSTEM_PATHS)
    symlink_args = [arg for link in symlinks for arg in ("--symlink", str(link.readlink()), str(link))]

    args = [str(bwrap), *_ISOLATION_ARGS, *symlink_args]
    for writable_path in ["/tmp", "/dev/shm", *(["/pkg"] if output else [])]:
        args += ["--size", str(limits.disk_bytes), "--tmpfs", writable_path]
    is_root = os.geteuid() == 0
    args += [arg for option, source, target in mounts for arg in (option, target if is_root else str(source), target)]
    args += ["--remount-ro", "/", "--", *build_script_command("supervisor", "/plaza/config.json")]
    return [*_build_setpriv_command(bwrap, symlink_args, mounts), *args] if is_root else args


def _write_support_files(directory: Path, sandbox_config: dict) -> Path:
    support_directory = Path(tempfile.mkdtemp(dir=directory))
    support_directory.chmod(0o755)
    scripts = {script.name: script.read_text() for script in Path(__file__).with_name("inside").glob("*.py")}
    for name, text in (scripts | _ETC_FILES | {"config.json": json.dumps(sandbox_config)}).items():
        (support_directory / name).write_text(text)
        (support_directory / name).chmod(0o644)
    return support_directory


def _get_host_paths(required_runtimes: Sequence[Runtime]) -> list[Path]:
    system_paths = [path for path in _SYSTEM_PATHS if path.exists() and not path.is_symlink()]
    paths = {*system_paths, *(file for runtime in required_runtimes for file in runtime.files)}
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


def _build_setpriv_command(bwrap: Path, symlink_args: list[str], mounts: list[tuple[str, Path, str]]) -> list[str]:
    """RLIMIT_NPROC does not apply to root, so root switches to the user `nobody` before it creates the sandbox.

    That user may lack access to the mounts (a Python under /root), so root first binds them in an outer namespace.
    """
    args = [str(bwrap), "--die-with-parent", "--clearenv", "--bind", "/proc", "/proc", "--dev", "/dev", *symlink_args]
    parents = {parent for _, _, target in mounts for parent in Path(target).parents} | {Path("/tmp")}
    args += [arg for parent in sorted(parents) for arg in ("--dir", str(parent))]
    args += [arg for option, source, target in mounts for arg in (option, str(source), target)]
    args += ["--ro-bind", str(runtimes.require_program("setpriv", "util-linux")), "/setpriv"]
    args += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--chdir", "/", "--", "/setpriv"]
    return [*args, f"--reuid={NOBODY_ID}", f"--regid={NOBODY_ID}", "--clear-groups", "--inh-caps=-all", "--"]
