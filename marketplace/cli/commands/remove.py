import click

from marketplace.cli.completion import complete_profile_server
from marketplace.cli.options import add_site_options, json_option, profile_option
from marketplace.cli.output import print_result
from marketplace.client.credentials import create_site_client
from marketplace.client.secret_store import SecretStore
from marketplace.client.state_directory import StateDirectory
from marketplace.client.suggestions import CommandFormatter


@click.command("remove")
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=complete_profile_server)
@profile_option
@json_option
@add_site_options
def command(
    names: tuple[str, ...], profile: str, as_json: bool, url: str | None, state_directory: StateDirectory
) -> None:
    """Remove servers from a profile.

    NAME is a server's full name, or its entry name in a host's config file. `plaza sync` removes it from your hosts.

    \b
    Examples:
      plaza remove io.github.acme/weather
      plaza remove weather files --profile research
    """
    from marketplace.client.profile_servers import remove_server

    site = create_site_client(state_directory, url)
    for name in names:
        removed_name, had_values = remove_server(site, SecretStore(state_directory, site.url), profile, name.strip())
        message = f"Removed {removed_name} from" if removed_name else f"{name} was not in"
        note = "  Deleted its locally stored values." if had_values else ""
        print_result(as_json, {"profile": profile, "removed": removed_name}, f"{message} the profile {profile}.", note)
    if not as_json:
        click.echo(CommandFormatter(state_directory, site.url, profile).format_sync_hint())
