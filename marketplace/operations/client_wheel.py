"""Builds a wheel with only the client-side commands, from the source code that this site runs."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.metadata import requires, version
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipInfo

from marketplace.client.command_names import CLIENT_COMMANDS

SOURCE_ROOT = Path(__file__).parents[2]
VERSION = version("mcp-plaza")
WHEEL_FILE_NAME = f"mcp_plaza_cli-{VERSION}-py3-none-any.whl"

SOURCE_PATTERNS = (
    *("marketplace/__init__.py", "marketplace/client/**/*.py", "marketplace/gateway/**/*.py"),
    *(f"marketplace/cli/{name}.py" for name in ("__init__", "__main__", "completion", "main", "options", "output")),
    *(f"marketplace/cli/commands/{name}.py" for name in ("__init__", *CLIENT_COMMANDS)),
    *("registry/*.py", "registry/hosts/**/*.py", "registry/analysis/**/*.py", "registry/protocol/**/*.py"),
    *(f"registry/search/{name}.py" for name in ("__init__", "zh_en_dictionary", "tool_ranking", "tokenizer")),
)
CLIENT_DEPENDENCIES = {
    *("aiohttp", "anyio", "certifi", "click", "filelock", "httpx", "httpx2", "keyring", "mcp", "opencc", "orjson"),
    *("platformdirs", "pyyaml", "ruamel-yaml", "tantivy", "yarl"),
}


@cache
def build_client_wheel() -> bytes:
    from wheel.wheelfile import WheelFile

    with TemporaryDirectory() as directory:
        path = Path(directory, WHEEL_FILE_NAME)
        with WheelFile(path, "w") as archive:
            for name, content in _iter_wheel_files(archive.dist_info_path):
                entry = ZipInfo(name)  # No timestamp, so that the build is reproducible.
                entry.external_attr, entry.compress_type = 0o644 << 16, archive.compression
                archive.writestr(entry, content)
        return path.read_bytes()


def _iter_wheel_files(dist_info_path: str) -> Iterator[tuple[str, bytes | str]]:
    for path in sorted({path for pattern in SOURCE_PATTERNS for path in SOURCE_ROOT.glob(pattern)}):
        yield path.relative_to(SOURCE_ROOT).as_posix(), path.read_bytes()
    metadata = ["Metadata-Version: 2.4", "Name: mcp-plaza-cli", f"Version: {VERSION}", "License-Expression: MIT"]
    metadata += ["Summary: The Plaza CLI, without the operator commands.", "Requires-Python: >=3.11"]
    metadata += [
        f"Requires-Dist: {line}"
        for line in requires("mcp-plaza") or ()
        if _parse_distribution_name(line) in CLIENT_DEPENDENCIES
    ]
    yield f"{dist_info_path}/METADATA", "\n".join(metadata) + "\n"
    yield f"{dist_info_path}/WHEEL", "Wheel-Version: 1.0\nGenerator: plaza\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    yield f"{dist_info_path}/entry_points.txt", "[console_scripts]\nplaza = marketplace.cli.main:main\n"


def _parse_distribution_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].replace(".", "-").lower()
