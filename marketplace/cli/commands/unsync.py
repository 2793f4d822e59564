import json
from dataclasses import asdict

import click

from marketplace.cli.options import dry_run_option, home_option, hosts_option, json_option
from marketplace.client.state_directory import StateDirectory
from marketplace.client.terminal import is_interactive


@click.command("unsync")
@hosts_option
@dry_run_option
@click.option("--yes", "-y", is_flag=True, help="Write without prompting.")
@json_option
@home_option
def command(
    host_ids: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool, state_directory: StateDirectory
) -> None:
    """Remove every entry that `plaza sync` wrote from your hosts.

    It does not contact the site. Your profiles, your secrets and your own entries are kept.

    \b
    Examples:
      plaza unsync
      plaza unsync --host cursor --dry-run
    """
    from marketplace.client.sync.report import raise_host_errors
    from marketplace.client.sync.unsync import unsync_hosts

    reports = unsync_hosts(state_directory, host_ids, dry_run, confirm=is_interactive() and not (yes or as_json))
    text = "\n".join(line for report in reports for line in report.format_lines(is_applied=not dry_run))
    data = {"dry_run": dry_run, "hosts": list(map(asdict, reports))}
    click.echo(json.dumps(data) if as_json else text or "No host has an entry that sync wrote.")
    raise_host_errors(reports)
