from dataclasses import asdict

import click

from marketplace.cli.options import json_option
from marketplace.cli.output import print_result
from marketplace.cli.progress import ProgressTask, create_display
from marketplace.client.terminal import format_count
from marketplace.runtime.bootstrap import initialize_site


@click.command("index")
@click.option("--watch", is_flag=True, help="Keep the index up to date until stopped, as `plaza serve` does.")
@json_option
def command(watch: bool, as_json: bool) -> None:
    """Update this machine's keyword index, vector index and categories.

    It is safe to interrupt, and to run while the site runs. Without the embedding model, search uses keywords only.

    \b
    Examples:
      plaza index
      PLAZA_EMBEDDING_MODEL= plaza index
    """
    initialize_site()
    from marketplace.runtime.index_watcher import watch_index
    from registry.search.services import update_index
    from registry.search.status import get_index_status

    try:
        if watch:
            watch_index()
        else:
            with create_display() as display:
                update_index(lambda label: ProgressTask(display, label).show_count)
    except OSError as error:
        raise click.ClickException(f"Cannot write the index: {error}") from error
    status = get_index_status()
    message = f"{format_count(status.servers, 'server')} indexed, {status.servers_embedded:,} with vectors."
    warning = f"Search uses keywords only. {status.vectors_off}" if status.servers and status.vectors_off else ""
    print_result(as_json, asdict(status), message, warning)
