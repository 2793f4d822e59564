import os

import click

from marketplace.cli.options import home_option, json_option
from marketplace.cli.output import print_result
from marketplace.client.credentials import log_out
from marketplace.client.default_site import find_site_url
from marketplace.client.state_directory import StateDirectory


@click.command("logout")
@click.argument("url", required=False)
@click.option("--secrets", "delete_secrets", is_flag=True, help="Also delete the stored secrets of the site's servers.")
@json_option
@home_option
def command(url: str | None, delete_secrets: bool, as_json: bool, state_directory: StateDirectory) -> None:
    """Log out of a site by deleting its stored token.

    Hosts keep their entries. Run `plaza unsync` to remove them.

    \b
    Examples:
      plaza logout
      plaza logout https://plaza.example --secrets
    """
    site_url = find_site_url(state_directory, url)
    had_token = bool(site_url and log_out(state_directory, site_url, delete_secrets))
    print_result(
        as_json,
        {"site": site_url, "was_logged_in": had_token, "secrets_forgotten": bool(site_url and delete_secrets)},
        f"Logged out of {site_url}. Revoke the token at {site_url}/account/tokens" if had_token else "Not logged in.",
        "Deleted the stored secrets of the site's servers." if site_url and delete_secrets else "",
    )
    if os.environ.get("PLAZA_TOKEN"):
        click.echo("PLAZA_TOKEN is still set, and commands will use it.", err=True)
