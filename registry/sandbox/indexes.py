"""Reads the package indexes from the operator's npm and uv configuration."""

import json
import re
from dataclasses import dataclass
from functools import cache

import httpx

from registry.protocol.messages import MessageCode
from registry.sandbox.exceptions import SandboxError
from registry.sandbox.runtimes import find_node, find_npm, find_python, find_uv, get_command_output


@dataclass(frozen=True)
class PackageIndex:
    option: str  # The installer's command-line option for this index.
    url: httpx.URL  # Ends with a slash.
    cafile: str | None = None


def get_npm_indexes() -> list[PackageIndex]:
    settings = json.loads(get_command_output(find_node().program, find_npm().program, "config", "list", "--json"))
    registry_keys = [key for key in settings if re.fullmatch(r"(?:@[^:]+:)?registry", key)]
    return [_build_index(f"--{key}", settings[key], settings.get("cafile")) for key in registry_keys]


@cache
def get_public_index_url(registry: str) -> httpx.URL:
    """Return the index that npm ("npm") or uv ("pypi") uses without configuration."""
    if registry != "npm":
        return get_python_indexes("--no-config", env={})[0].url
    # npm rejects the same file for both options, and treats a nonexistent path as an empty file.
    arguments = ["config", "get", "registry", "--userconfig=/dev/null/a", "--globalconfig=/dev/null/b"]
    url = get_command_output(find_node().program, find_npm().program, *arguments, env={})
    return _build_index("--registry", url.strip()).url


def get_python_indexes(*extra_options: str, env: dict[str, str] | None = None) -> list[PackageIndex]:
    # With empty input, uv prints its indexes without contacting them.
    options = ["--emit-index-url", "--no-header", "--offline", "--no-cache", f"--python={find_python().program}"]
    output = get_command_output(find_uv().program, "pip", "compile", *options, *extra_options, "-", env=env)
    return [_build_index(*match) for match in re.findall(r"^(--(?:extra-)?index-url) (\S+)", output, re.MULTILINE)]


def _build_index(option: str, url: str, cafile: str | None = None) -> PackageIndex:
    if not url.startswith(("http://", "https://")):
        raise SandboxError(MessageCode.INVALID_INDEX_URL())
    return PackageIndex(option, httpx.URL(url.rstrip("/") + "/"), cafile)
