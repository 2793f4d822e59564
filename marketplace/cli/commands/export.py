import gzip
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

import click

from marketplace.cli.options import json_option
from marketplace.cli.output import print_result
from marketplace.cli.progress import RECORDS_PER_UPDATE, print_message, show_progress
from marketplace.client.terminal import format_count
from marketplace.runtime.bootstrap import initialize_site
from registry.files import open_atomically


@click.command("export")
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@json_option
def command(file: Path | None, as_json: bool) -> None:
    """Export the catalog as JSON Lines that `plaza import` can read.

    \b
    Examples:
      plaza export > catalog.jsonl
      plaza export catalog.jsonl.gz
    """
    if as_json and file in (None, Path("-")):
        raise click.UsageError("--json requires a FILE, because the catalog is otherwise written to standard output.")
    initialize_site()
    if file is None or file == Path("-"):
        _write_catalog(click.open_file("-", "wb"))
        return
    try:
        with _open_output(file) as output:
            release_count = _write_catalog(output)
    except OSError as error:
        raise click.ClickException(f"Cannot write {file}: {error.strerror}") from error
    message = f"Wrote {format_count(release_count, 'release')} to {file}."
    print_result(as_json, {"file": str(file), "releases": release_count}, message)


def _write_catalog(output: IO[bytes] | gzip.GzipFile) -> int:
    from registry.catalog.services.exporter import export_lines

    count, warning = 0, "Warning: the tools of {} exceed the record limit and were omitted."
    with show_progress("Exporting") as progress:
        for count, line in enumerate(export_lines(lambda server: print_message(warning.format(server.name))), 1):
            output.write(line)
            if count % RECORDS_PER_UPDATE == 0 and not output.isatty():
                progress.show_status(f"{count:,} releases")
    return count


@contextmanager
def _open_output(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """A failed export leaves an existing file intact. Symlinks are followed; pipes and devices are not replaced."""
    is_special_file = path.exists() and not path.is_file()
    with (
        path.open("wb") if is_special_file else open_atomically(path.resolve(), 0o666, is_only_writer=True) as file,
        gzip.open(file, "wb", 6) if path.suffix == ".gz" else nullcontext(file) as output,
    ):
        yield output
