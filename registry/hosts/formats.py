"""Renders config files. Every string is double-quoted with JSON escapes, which are also valid in TOML and YAML.

The install panel relies on this to insert a typed value into a snippet in the browser.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from registry.protocol.json_types import Json

_BARE_KEY = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z_][\w-]*", re.ASCII | re.IGNORECASE)
_ESCAPED_CHARACTERS = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def to_compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def format_inline_value(value: Any) -> str:
    return _ESCAPED_CHARACTERS.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def _format_key(name: str) -> str:
    return name if _BARE_KEY.fullmatch(name) else format_inline_value(name)


def format_toml_pair(name: str, value: Any) -> str:
    if value and isinstance(value, dict):
        return f"{_format_key(name)} = {{ {', '.join(format_toml_pair(*pair) for pair in value.items())} }}"
    return f"{_format_key(name)} = {format_inline_value(value)}"


def _render_toml(document: Json) -> str:
    tables = [
        f"[{_format_key(section)}.{_format_key(name)}]\n"
        + "".join(f"{format_toml_pair(*pair)}\n" for pair in entry.items())
        for section, entries in document.items()
        for name, entry in entries.items()
    ]
    return "\n".join(tables) or "".join(f"[{_format_key(section)}]\n" for section in document)


def iter_yaml_lines(mapping: Json) -> Iterator[str]:
    for name, value in mapping.items():
        if value and isinstance(value, dict):
            yield f"{_format_key(name)}:"
            yield from (f"  {line}" for line in iter_yaml_lines(value))
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            yield f"{_format_key(name)}:"
            for item in value:
                yield from (f"{'    ' if index else '  - '}{line}" for index, line in enumerate(iter_yaml_lines(item)))
        else:
            yield f"{_format_key(name)}: {format_inline_value(value)}"


def render_document(document: Json, file_format: str) -> str:
    if file_format == "toml":
        return _render_toml(document)
    if file_format == "yaml":
        return "".join(f"{line}\n" for line in iter_yaml_lines(document))
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
