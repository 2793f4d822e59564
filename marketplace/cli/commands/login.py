import os
import sys

import click

from marketplace.cli.options import home_option, json_option
from marketplace.cli.output import print_result
from marketplace.client.api_client import is_loopback_url
from marketplace.client.credentials import get_environment_token, get_site_url, log_in
from marketplace.client.exceptions import ClientError
from marketplace.client.state_directory import StateDirectory
from marketplace.client.terminal import is_interactive, print_notice


@click.command("login")
@click.argument("url", required=False)
@click.option("--token", help="The token. Prefer the prompt or a pipe: arguments are visible in the process list.")
@json_option
@home_option
def command(url: str | None, token: str | None, as_json: bool, state_directory: StateDirectory) -> None:
    """Log in to a site with a token.

    The token is read from PLAZA_TOKEN, a prompt or standard input, and saved in the system keyring if there is one.

    \b
    Examples:
      plaza login https://plaza.example
      plaza token ada | plaza login http://127.0.0.1:8000
    """
    site_url = get_site_url(state_directory, url)
    if site_url.startswith("http:") and not is_loopback_url(site_url):
        print_notice(f"Warning: {site_url} is not encrypted, so others on the network can read your token.")
    token = token or get_environment_token(site_url, os.environ.get("PLAZA_URL"))
    if not token and is_interactive():
        print_notice(f"Create a token with the sync scope at {site_url}/account/tokens")
        token = click.prompt("Token", hide_input=True, err=True)
    token = (token or sys.stdin.buffer.readline(4096).decode("utf-8-sig", "replace")).strip()
    if not token:
        raise ClientError(f"A token is required. Create one at {site_url}/account/tokens and pipe it to this command.")
    user, location = log_in(state_directory, site_url, token)
    data = {"site": site_url, "username": user["username"], "scopes": user.get("scopes"), "kept_in": location}
    print_result(as_json, data, f"Logged in to {site_url} as {user['username']}. Saved the token in {location}.")
    if "sync" not in (user.get("scopes") or ()):
        print_notice("Warning: this token does not have the sync scope, which `plaza add` and `plaza sync` require.")
