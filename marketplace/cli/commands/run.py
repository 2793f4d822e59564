import click

from marketplace.cli.completion import complete_profile_server
from marketplace.cli.options import add_site_options, profile_option
from marketplace.client.state_directory import StateDirectory


@click.command("run")
@click.argument("name", shell_complete=complete_profile_server)
@profile_option
@add_site_options
def command(name: str, profile: str, url: str | None, state_directory: StateDirectory) -> None:
    """Run one server of a profile over stdio, with its stored secrets.

    `plaza sync` writes this command for a server that has a secret or disabled tools. It hides and blocks those tools,
    and blocks calls once the site rejects the token. Without the site or a token, it uses the cached profile.

    \b
    Examples:
      plaza run io.github.acme/weather
      plaza run weather --profile research
    """
    from marketplace.gateway.run_command import serve_server

    serve_server(state_directory, url, profile, name)
