from typing import Any

import click

from marketplace.cli.completion import complete_catalog_server
from marketplace.cli.options import add_site_options, json_option, profile_option
from marketplace.cli.output import print_result
from marketplace.client.credentials import create_site_client
from marketplace.client.secret_store import SecretStore
from marketplace.client.state_directory import StateDirectory
from marketplace.client.suggestions import CommandFormatter
from marketplace.client.terminal import is_interactive
from registry.text import escape_for_terminal


def parse_values(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, separator, value in (pair.partition("=") for pair in pairs):
        if not separator:
            raise click.BadParameter("expected INPUT=VALUE.")
        values.setdefault(name, []).append(value)
    return values


@click.command("add")
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=complete_catalog_server)
@profile_option
@click.option("--create", is_flag=True, help="Create the profile if it does not exist.")
@click.option("--way", "connection_id", metavar="ID", help="The connection option, such as npm or streamable-http.")
@click.option(
    "--set",
    "values",
    metavar="INPUT=VALUE",
    multiple=True,
    callback=parse_values,
    help="Set an input. Repeatable. A value that may be a secret is stored only on this computer.",
)
@click.option("--disable-tool", "disabled_tools", metavar="TOOL", multiple=True, help="Disable a tool.")
@click.option("--enable-tool", "enabled_tools", metavar="TOOL", multiple=True, help="Enable a disabled tool.")
@json_option
@add_site_options
def command(
    names: tuple[str, ...],
    profile: str,
    create: bool,
    as_json: bool,
    url: str | None,
    state_directory: StateDirectory,
    **fields: Any,
) -> None:
    """Add servers to a profile, or change a server's settings.

    `plaza show` lists a server's connection options, inputs and tools. `plaza sync` writes the profile to your hosts.

    \b
    Examples:
      plaza add io.github.acme/weather io.github.acme/maps
      plaza add io.github.acme/files --set root=/srv --disable-tool delete_file
      plaza add io.github.acme/papers --profile research --create
    """
    from marketplace.client.profile_servers import ServerSettings, add_server, resolve_profile_name
    from marketplace.client.secret_upgrade import bind_released_secrets

    settings, can_prompt = ServerSettings(**fields), is_interactive() and not as_json
    if len(names) > 1 and any(settings):
        raise click.UsageError("--way, --set, --disable-tool and --enable-tool apply to one server at a time.")
    if conflicts := ", ".join(sorted(set(settings.disabled_tools) & set(settings.enabled_tools))):
        raise click.UsageError(f"--disable-tool and --enable-tool both name {escape_for_terminal(conflicts)}.")
    site = create_site_client(state_directory, url)
    bind_released_secrets(state_directory)
    profile = resolve_profile_name(site, profile, create, can_prompt)
    for name in names:
        is_new, record = add_server(site, SecretStore(state_directory, site.url), profile, name, settings, can_prompt)
        message = f"Added {name} to the profile {profile}." if is_new else f"{name} is in the profile {profile}."
        print_result(as_json, record, message, *(f"  {note}" for note in record["notes"]))
    if not as_json:
        click.echo(CommandFormatter(state_directory, site.url, profile).format_sync_hint())
