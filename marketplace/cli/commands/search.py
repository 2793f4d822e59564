import json
import textwrap
from typing import Any

import click

from marketplace.cli.options import add_site_options, json_option
from marketplace.cli.output import get_terminal_width
from marketplace.client.credentials import create_site_client
from marketplace.client.state_directory import StateDirectory
from marketplace.client.suggestions import CommandFormatter
from marketplace.client.terminal import format_count, print_notice
from registry.text import escape_for_terminal

_STATUS_COLORS = {"up": "green", "down": "red", "degraded": "yellow", "auth_required": "cyan"}


@click.command("search")
@click.argument("query", nargs=-1)
@click.option("--category", help="Filter by category, such as databases.")
@click.option("--status", help="Filter by status, such as up.")
@click.option("--limit", type=click.IntRange(1, 100), default=10, show_default=True, help="Maximum number of results.")
@json_option
@add_site_options
def command(
    query: tuple[str, ...], as_json: bool, url: str | None, state_directory: StateDirectory, **filters: Any
) -> None:
    """Search the site's servers and their tools.

    \b
    Examples:
      plaza search weather forecast
      plaza search postgres --status up --json
    """
    site = create_site_client(state_directory, url, require_token=False)
    page = site.search_servers(q=" ".join(query), **filters)
    if as_json:
        click.echo(json.dumps(page))
        return
    for server in page["results"]:
        _print_server(server)
    commands = CommandFormatter(state_directory, site.url)
    show, add = (commands.format_command(name, operand="NAME") for name in ("show", "add"))
    summary = f"Showing {len(page['results'])} of {page.get('count')}. Run {show} for details, or {add} to add one."
    print_notice(summary if page["results"] else "No matching servers were found.")


def _print_server(server: dict[str, Any]) -> None:
    name, status = escape_for_terminal(server.get("name")), escape_for_terminal(server.get("status"))
    columns = [click.style(name, bold=True), click.style(status, fg=_STATUS_COLORS.get(status))]
    if (tool_count := server.get("tool_count")) and isinstance(tool_count, int):
        columns.append(format_count(tool_count, "tool"))
    description = escape_for_terminal(server.get("description") or "")
    lines = textwrap.wrap(description, max(get_terminal_width() - 3, 20), max_lines=2, placeholder="…")
    click.echo("\n  ".join(["  ".join(columns), *lines]))
