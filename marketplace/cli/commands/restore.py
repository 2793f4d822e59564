from pathlib import Path

import click

from marketplace.cli.options import json_option
from marketplace.cli.output import print_result
from marketplace.cli.progress import print_message, show_progress
from marketplace.runtime.bootstrap import setup_django


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Replace existing data, after backing it up in the data directory.")
@json_option
def command(file: Path, replace: bool, as_json: bool) -> None:
    """Restore a backup from either SQLite or PostgreSQL into this site.

    \b
    Examples:
      plaza restore plaza.backup.gz
      DATABASE_URL=postgres://plaza@localhost/plaza plaza restore plaza.backup.gz
    """
    setup_django()
    from django.db import DatabaseError

    from marketplace.operations.backup import BackupError
    from marketplace.operations.restore import restore_backup

    try:
        with show_progress("Restoring") as progress:
            progress.show_status("checking the backup")
            row_count = restore_backup(
                file, replace, progress.show_status, lambda path: print_message(f"Saved the existing data to {path}")
            )
    except (BackupError, DatabaseError) as error:
        raise click.ClickException(str(error)) from error
    message = f"Restored {row_count:,} rows. If the site is running, restart it to load the backup's secret key."
    print_result(as_json, {"rows": row_count}, message)
