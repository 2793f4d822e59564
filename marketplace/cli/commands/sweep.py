import time

import click

from marketplace.cli.options import json_option
from marketplace.cli.output import print_result
from marketplace.cli.progress import show_progress
from marketplace.client.terminal import format_count
from marketplace.runtime.bootstrap import initialize_site


@click.command("sweep")
@click.option("--all", "probe_all", is_flag=True, help="Run a full probe of every endpoint, even if it is not due.")
@json_option
def command(probe_all: bool, as_json: bool) -> None:
    """Probe every due endpoint once and exit.

    It is safe to run while the site runs. Probes are limited to about two per second for each hostname.

    \b
    Examples:
      plaza sweep
      plaza sweep --all
    """
    initialize_site()
    from django.db import DatabaseError

    from registry.monitor.run_once import probe_due_endpoints

    started_at = time.monotonic()
    try:
        with show_progress("Probing") as progress:
            summary = probe_due_endpoints(probe_all, progress.show_count)
    except DatabaseError as error:
        raise click.ClickException(f"The database failed. Results recorded so far are kept: {error}") from error
    totals = f"{format_count(summary.remote_count, 'remote')} and {format_count(summary.package_count, 'package')}"
    lines, statuses = [f"Probed {totals} in {time.monotonic() - started_at:.1f} s."], summary.server_count_by_status
    for status, server_count in statuses.items():
        lines.append(f"{server_count:>9,}  {status}")
        if status == "unknown":
            lines += [f"{count:>18,}  {message}" for message, count in summary.unknown_error_counts[:5]]
    data = {"remotes": summary.remote_count, "packages": summary.package_count, "statuses": statuses}
    hint = "" if statuses else "The catalog is empty. Run `plaza import` to add servers."
    print_result(as_json, data | {"unknown_reasons": summary.unknown_error_counts}, *lines, hint)
