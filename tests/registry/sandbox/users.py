"""Probes packages in a subprocess, as the current user or, for root, also as an unprivileged one."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from registry.sandbox import runtimes
from registry.sandbox.probe import INSTALL_LIMITS, RUN_LIMITS, probe_package

ROOT = Path(__file__).parents[3]
USERS = ["root", "ordinary"] if os.geteuid() == 0 else ["ordinary"]


def is_private(directory):
    return directory.stat().st_mode & 0o005 != 0o005


def get_readable_path(directory, temp_directory):
    if not is_private(directory):
        return directory
    copy = temp_directory / f"copy-of-{directory.name}"
    subprocess.run(["cp", "-a", directory, copy], check=True)
    subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
    return copy


def build_unprivileged_prefix(temp_directory):
    """The code, Python and Node may be readable only by root, so they are bind-mounted for the other user."""
    temp_directory.chmod(0o777)
    programs = [Path(sys.prefix), Path(sys.base_prefix), runtimes.find_node().program.parents[1]]
    required_paths = {ROOT / "registry", ROOT / "tests", *programs, temp_directory}
    args = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/"]
    private_directories = {parent for path in required_paths for parent in path.parents if is_private(parent)}
    args += [arg for directory in sorted(private_directories) for arg in ("--tmpfs", directory)]
    for path in sorted(required_paths):
        args += [arg for parent in reversed(path.parents) for arg in ("--dir", parent)]
        args += ["--bind", get_readable_path(path, temp_directory), path]
    args += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--setenv", "HOME", temp_directory]
    return [*args, "setpriv", "--reuid=54321", "--regid=54321", "--clear-groups", "--inh-caps=-all"]


@contextmanager
def run_prober_as(user, temp_directory, environment):
    """Yield a function that probes one package. All calls share a process, so the self-test runs once."""
    prefix = build_unprivileged_prefix(temp_directory) if user == "ordinary" and os.geteuid() == 0 else []
    inherited = {name: value for name, value in os.environ.items() if name.lower() not in environment}
    with subprocess.Popen(
        [*prefix, sys.executable, "-m", __name__],
        cwd=ROOT,
        env=inherited | environment | {"TMPDIR": str(temp_directory)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def send_probe_request(package, run=None, install=None):
            print(json.dumps([package, run or {}, install or {}]), file=process.stdin, flush=True)
            outcome = json.loads(process.stdout.readline())
            assert (outcome["uid"] == 0) == (user == "root")
            assert not list(temp_directory.glob("plaza-sandbox-*"))
            return outcome

        yield send_probe_request


def serve_probes():
    for package, run, install in map(json.loads, sys.stdin):
        result = probe_package(package, "io.example/a", replace(RUN_LIMITS, **run), replace(INSTALL_LIMITS, **install))
        observed = json.loads(result.probe_result.capabilities["tools"][0]["description"]) if result.starts else None
        print(json.dumps(vars(result) | {"probe_result": None, "observed": observed, "uid": os.geteuid()}), flush=True)


if __name__ == "__main__":
    serve_probes()
