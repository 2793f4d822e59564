import json
import shutil
from typing import Any

import click

from registry.text import escape_for_terminal


def print_result(as_json: bool, data: Any, *lines: str) -> None:
    """Print `data` as one line of JSON if `as_json`, and otherwise the non-empty `lines`."""
    click.echo(json.dumps(data) if as_json else "\n".join(map(escape_for_terminal, filter(None, lines))))


def get_terminal_width() -> int:
    return shutil.get_terminal_size((120, 24)).columns
