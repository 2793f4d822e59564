"""Test prerequisites other than Python packages. A missing one skips the test locally and fails it in CI."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED_DIRECTORY = ROOT.parent / "shared"


def skip_or_fail(reason):
    if os.environ.get("PLAZA_TESTS_NEVER_SKIP"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_programs(*names):
    for name in names:
        if name == "shared":
            if not SHARED_DIRECTORY.is_dir():  # No installer can supply it.
                pytest.skip("needs the real data sets, in ../shared")
        elif not shutil.which(name):
            skip_or_fail(f"needs {name}")
