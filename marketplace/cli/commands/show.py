import textwrap
from collections.abc import Iterator
from typing import Any

import click

from marketplace.cli.completion import complete_catalog_server
from marketplace.cli.options import add_site_options, json_option
from marketplace.cli.output import get_terminal_width, print_result
from marketplace.client.credentials import create_site_client
from marketplace.client.state_directory import StateDirectory


@click.command("show")
@click.argument("name", shell_complete=complete_catalog_server)
@json_option
@add_site_options
def command(name: str, as_json: bool, url: str | None, state_directory: StateDirectory) -> None:
    """Show a server's status, connection options, inputs and tools.

    Pass these names to `plaza add` to select a connection option, set an input or disable a tool.

    \b
    Examples:
      plaza show io.github.acme/weather
      plaza show io.github.acme/weather --json
    """
    from marketplace.client.profile_servers import require_full_name

    site = create_site_client(state_directory, url, require_token=False)
    server = site.get_server(require_full_name(site, name))
    print_result(as_json, server, *_format_server(server), f"View online: {site.url}/servers/{server.get('name')}")


def _format_server(server: dict[str, Any]) -> Iterator[str]:
    from registry.analysis.items import get_object, get_objects, get_string
    from registry.hosts.connection_options import list_connection_options

    width = max(get_terminal_width() - 1, 40)

    def format_row(label: str, text: str) -> str:
        return f"{label}  {textwrap.shorten(text, max(width - len(label) - 2, 20), placeholder='…')}".rstrip()

    yield f"{server.get('name')} {server.get('version')}"
    yield from textwrap.wrap(get_string(server, "description"), width)
    yield f"Status: {server.get('status')}. {get_string(server, 'status_reason')}".rstrip()
    for option in list_connection_options(get_object(server, "server")):
        yield f"Connection option {option.id}: {option.error_message or option.target}"
        for item in option.inputs:
            attributes = ["required" if item.required and not item.is_data_directory else "optional"]
            attributes += ["secret" if item.secret else "", "repeatable" if item.is_repeated else ""]
            attributes += [item.default and f"default {item.default}", " or ".join(item.allowed_values)]
            yield format_row(f"  {item.name} ({', '.join(filter(None, attributes))})", item.description)
    tools = get_objects(server, "tools")
    yield f"Tools ({len(tools):,}):" if tools else "No tool definitions are available."
    for tool in tools:
        yield format_row(f"  {get_string(tool, 'name')}", get_string(tool, "description"))
