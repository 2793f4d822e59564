"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path

import click

from marketplace.cli.completion import complete_host_id, complete_profile_name
from marketplace.client.profile import DEFAULT_PROFILE
from marketplace.client.state_directory import StateDirectory

SECONDS = click.FloatRange(0.1, 86400)
SECONDS.name = "seconds"

profile_option = click.option(
    "--profile",
    "-p",
    metavar="NAME",
    default=DEFAULT_PROFILE,
    show_default=True,
    callback=lambda context, option, name: "-".join(name.lower().split()) or DEFAULT_PROFILE,
    shell_complete=complete_profile_name,
    help="The profile to use.",
)
hosts_option = click.option(
    "--host",
    "host_ids",
    metavar="ID",
    multiple=True,
    shell_complete=complete_host_id,
    help="Use only this host. Repeatable.",
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the changes as a diff without writing them.")
json_option = click.option("--json", "as_json", is_flag=True, help="Output JSON.")
home_option = click.option(
    "--home",
    "state_directory",
    type=click.Path(file_okay=False, path_type=Path),
    callback=lambda context, option, path: StateDirectory.from_option(path),
    help="The CLI's state directory. Overrides PLAZA_CLIENT_DIR.",
)


def add_site_options(command: Callable) -> Callable:
    """Add --site and --home. A host may start a command with an empty environment, so its entry passes both."""
    site_option = click.option("--site", "url", metavar="URL", help="The site. Overrides PLAZA_URL and the last login.")
    return site_option(home_option(command))
