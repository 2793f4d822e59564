import io
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from marketplace.cli.options import json_option
from marketplace.cli.output import print_result
from marketplace.cli.progress import RECORDS_PER_UPDATE, print_message, show_progress
from marketplace.runtime.bootstrap import initialize_site


@click.command("import")
@click.argument("source")
@json_option
def command(source: str, as_json: bool) -> None:
    """Import servers into the catalog from a file or another registry.

    The file, or standard input (-), contains one server.json, an array, a registry API page or JSON Lines, optionally
    gzipped. A registry is copied, and the site's worker then syncs it hourly.
    Repeating an import changes nothing. If any record is skipped, the others are imported and the exit status is 1.

    \b
    Examples:
      plaza import server.json
      plaza import catalog.jsonl.gz
      plaza import https://registry.modelcontextprotocol.io
    """
    is_registry = source.lower().startswith(("http://", "https://"))
    counts = _mirror_registry(source) if is_registry else _import_file(source)
    _update_index()
    print_result(as_json, counts, ", ".join(f"{count:,} {status}" for status, count in counts.items()))
    if counts["skipped"] == sum(counts.values()) and (counts["skipped"] or not is_registry):
        raise click.ClickException(f"No records were imported from {source}.")
    if counts["skipped"]:
        raise click.ClickException(f"The import is incomplete: {counts['skipped']:,} skipped. See the errors above.")


def _update_index() -> None:
    """Otherwise the first search would wait for the index."""
    from registry.search.services import update_keyword_index

    with show_progress("Indexing") as progress:
        update_keyword_index(progress.show_count)


def _mirror_registry(url: str) -> dict[str, int]:
    initialize_site()
    from registry.mirror.client import RegistryError
    from registry.mirror.services import add_mirror, sync_mirror

    try:
        with show_progress("Mirroring") as progress:
            mirror = add_mirror(url)
            counts = sync_mirror(
                mirror, on_page=lambda count: progress.show_status(f"{count:,} records"), on_message=print_message
            )
    except RegistryError as error:
        raise click.ClickException(str(error)) from error
    return asdict(counts)


def _import_file(source: str) -> dict[str, int]:
    try:
        stream = click.open_file(source, "rb")
    except OSError as error:
        raise click.ClickException(f"Cannot read {source}: {error.strerror}") from error
    initialize_site()
    from registry.catalog.json_stream import ParsedRecord, read_records
    from registry.catalog.services.importer import import_records

    name = "standard input" if source == "-" else Path(source).name
    file: io.BufferedReader = io.BufferedReader(stream)  # type: ignore[arg-type]
    with stream, show_progress(name) as progress:
        file_size = os.fstat(file.fileno()).st_size if file.seekable() else None

        def iter_records() -> Iterator[ParsedRecord]:
            for count, record in enumerate(read_records(file), 1):
                if count % RECORDS_PER_UPDATE == 0:
                    progress.show_status(f"{count:,} records", file_size and file.tell(), file_size)
                yield record

        counts = import_records(
            iter_records(),
            name,
            on_skip=lambda issue: print_message(f"Skipped {issue}"),
            on_warning=lambda issue: print_message(f"Warning, {issue}"),
        )
    return asdict(counts)
