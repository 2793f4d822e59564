"""The released commit, installed from git history with its own pinned dependencies."""

import os
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tests.support.needs import ROOT, require_programs, skip_or_fail

RELEASE_COMMIT = "491348b"


def install_release():
    """Return the release's virtual environment. It is built once, and cached beside the CI tools."""
    require_programs("git", "make", "tar")
    tools_directory = Path(os.environ.get("PLAZA_CI_TOOLS") or Path.home() / ".cache/plaza-ci")
    source_directory = tools_directory / f"release-{RELEASE_COMMIT}"
    source_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(source_directory.with_suffix(".lock")):
        if not (source_directory / ".venv/installed").exists():
            archive = subprocess.run(["git", "archive", RELEASE_COMMIT], cwd=ROOT, capture_output=True)
            if archive.returncode:
                skip_or_fail(f"needs commit {RELEASE_COMMIT} in the git history")
            subprocess.run(["tar", "-x"], input=archive.stdout, cwd=source_directory, check=True)
            subprocess.run(["make", "install", f"PYTHON={sys.executable}"], cwd=source_directory, check=True)
    return source_directory / ".venv"
