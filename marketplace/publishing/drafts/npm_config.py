"""Reads npm's registry settings on a machine without Node.js, where `npm config` cannot."""

import os
import re
from pathlib import Path

import httpx

from registry.sandbox.indexes import PackageIndex

VARIABLE_PREFIX = "npm_config_"
SETTING_LINE = re.compile(r"""^[ \t]*([^\s=;#]+)[ \t]*=[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^;#\n]*))""", re.MULTILINE)
VARIABLE_REFERENCE = re.compile(r"\$\{(\w+)\??\}")


def read_npm_indexes() -> list[PackageIndex]:
    """Return the default and scoped registries. Environment variables override the user's `.npmrc`."""
    variables = {
        name.lower().removeprefix(VARIABLE_PREFIX): value
        for name, value in os.environ.items()
        if name.lower().startswith(VARIABLE_PREFIX) and value
    }
    npm_settings = _read_npmrc(Path(variables.get("userconfig", "~/.npmrc")).expanduser()) | variables
    return [
        PackageIndex(f"--{key}", httpx.URL(value.strip().rstrip("/") + "/"), npm_settings.get("cafile"))
        for key, value in npm_settings.items()
        if re.fullmatch(r"(@[^:]+:)?registry", key) and value
    ]


def _read_npmrc(path: Path) -> dict[str, str]:
    text = path.read_text("utf-8-sig") if path.is_file() else ""
    return {
        key: VARIABLE_REFERENCE.sub(lambda match: os.environ.get(match[1], ""), "".join(values).strip())
        for key, *values in SETTING_LINE.findall(text)
    }
