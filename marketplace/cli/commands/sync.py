import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import click
from click.core import ParameterSource

from marketplace.cli.completion import complete_profile_server
from marketplace.cli.options import SECONDS, add_site_options, dry_run_option, hosts_option, json_option, profile_option
from marketplace.client.credentials import create_site_client
from marketplace.client.state_directory import StateDirectory
from marketplace.client.terminal import is_interactive

_SERVER_OPTION: dict[str, Any] = {"metavar": "NAME", "multiple": True, "shell_complete": complete_profile_server}


@click.command("sync")
@hosts_option
@profile_option
@dry_run_option
@click.option("--yes", "-y", is_flag=True, help="Write without prompting. Pending changes are not approved.")
@click.option("--watch", is_flag=True, help="Sync repeatedly until stopped. Pending changes are not approved.")
@click.option("--interval", type=SECONDS, default=10, show_default=True, help="How often --watch polls the site.")
@click.option(
    "--gateway/--no-gateway",
    default=None,
    help="Write one `plaza connect` entry instead of one entry per server. The setting is saved for each host.",
)
@click.option("--lazy", is_flag=True, help="Like --gateway, but expose only three tools that find and call the others.")
@click.option("--keep", "keep_other_profiles", is_flag=True, help="Keep the entries of your other profiles.")
@click.option("--only", "remove_other_sites", is_flag=True, help="Also remove the entries synced from other sites.")
@click.option("--adopt", "adopt_identical", is_flag=True, help="Manage existing entries that match the profile.")
@click.option("--ask", "reprompt_servers", help="Prompt again for this server's secrets.", **_SERVER_OPTION)
@click.option("--reuse-secrets", help="Send this server's secrets to its new origin or package.", **_SERVER_OPTION)
@json_option
@add_site_options
def command(
    yes: bool,
    watch: bool,
    interval: float,
    gateway: bool | None,
    lazy: bool,
    as_json: bool,
    url: str | None,
    state_directory: StateDirectory,
    **fields: Any,
) -> None:
    """Write a profile to the config files of your hosts.

    It backs up each file and changes only the entries that it wrote. The profile replaces the previously synced one.
    The exit status is 1 if the site is unavailable or a file cannot be updated.

    \b
    Examples:
      plaza sync
      plaza sync --host cursor --host codex --dry-run
      plaza sync --profile research
      plaza sync --gateway
    """
    from marketplace.client.host_settings import SyncMode
    from marketplace.client.sync.report import SyncReport, raise_host_errors
    from marketplace.client.sync.runner import SyncOptions, SyncRunner, watch_profile

    def print_report(report: SyncReport) -> None:
        click.echo(json.dumps(asdict(report)) if as_json else "\n".join(report.format_lines()))

    is_explicit = click.get_current_context().get_parameter_source("profile") != ParameterSource.DEFAULT
    mode = SyncMode.LAZY if lazy else {None: None, True: SyncMode.GATEWAY, False: SyncMode.DIRECT}[gateway]
    options = SyncOptions(is_profile_explicit=is_explicit, mode=mode, can_prompt=is_interactive(), **fields)
    if (options.keep_other_profiles and options.remove_other_sites) or (lazy and gateway is False):
        raise click.UsageError("--keep cannot be combined with --only, nor --lazy with --no-gateway.")
    site = create_site_client(state_directory, url)
    if watch:
        with suppress(KeyboardInterrupt):
            for report in watch_profile(state_directory, site, options, interval):
                print_report(report)
    else:
        options = replace(options, confirm=options.can_prompt and not (yes or options.dry_run or as_json))
        print_report(report := SyncRunner(state_directory, site, options).run())
        raise_host_errors(report.hosts)
