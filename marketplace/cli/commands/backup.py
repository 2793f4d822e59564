from datetime import UTC, datetime
from pathlib import Path

import click

from marketplace.cli.options import json_option
from marketplace.cli.output import print_result
from marketplace.cli.progress import show_progress
from marketplace.runtime.bootstrap import setup_django


@click.command("backup")
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@json_option
def command(file: Path | None, as_json: bool) -> None:
    """Back up the site, including accounts and the secret key, while it runs.

    \b
    Examples:
      plaza backup
      plaza backup /backups/plaza.gz
    """
    setup_django()  # Without migrating, so that a backup before an upgrade has the old schema.
    from django.db import DatabaseError

    from marketplace.operations.backup import BackupError, write_backup

    file = file or Path(f"plaza-{datetime.now(UTC):%Y%m%d-%H%M%S}.backup.gz")
    try:
        with show_progress("Saving") as progress:
            row_count = write_backup(file, progress.show_status)
    except OSError as error:
        raise click.ClickException(f"Cannot write {file}: {error.strerror}") from error
    except (BackupError, DatabaseError) as error:
        raise click.ClickException(str(error)) from error
    message = f"Saved {row_count:,} rows to {file}. Keep it private: it contains password hashes and the secret key."
    print_result(as_json, {"file": str(file), "rows": row_count}, message)
