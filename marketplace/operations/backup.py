"""Backups: gzipped JSON Lines with a header, then each table's name, columns and rows. Both databases can read them."""

import base64
import gzip
import json
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from django.apps.registry import Apps
from django.conf import settings
from django.db import connection, models
from django.db.migrations.loader import MigrationLoader

from registry.files import open_atomically
from registry.protocol.messages import ProbeMessage

FORMAT_HEADER = {"plaza_backup": 1}

ModelsByTable = dict[str, type[models.Model]]


class BackupError(Exception):
    """A backup or restore was aborted before it changed anything."""


def write_backup(file: Path, on_table: Callable[[str], object]) -> int:
    """Write a consistent snapshot without blocking or migrating the site. Return the row count."""
    if file.exists() and not _can_overwrite(file):
        raise BackupError(f"{file} exists and is not a Plaza backup. Choose another file name.")
    with (
        open_atomically(file, is_only_writer=True) as raw,
        gzip.open(raw, "wt", 3, encoding="ascii") as output,
        _open_snapshot_transaction(),
    ):
        return _write_tables(output, on_table)


def _can_overwrite(file: Path) -> bool:
    with suppress(BackupError):
        return file.is_file() and (not file.stat().st_size or bool(next(read_backup(file))))
    return False


def _write_tables(output: TextIO, on_table: Callable[[str], object]) -> int:
    loader, row_count = MigrationLoader(connection), 0
    migrations = sorted(loader.applied_migrations)
    # A cron job that lacks the site's environment would otherwise replace a valid backup with an empty one.
    if not migrations:
        name = connection.settings_dict["NAME"]
        raise BackupError(f"No site found in {name}. Set PLAZA_DATA_DIR and DATABASE_URL to the site's values.")
    models_by_table = get_models_at(loader, migrations, "The database")
    print(json.dumps(FORMAT_HEADER | {"migrations": migrations, "secret_key": settings.SECRET_KEY}), file=output)
    for table, model in models_by_table.items():
        on_table(table)
        columns = [field.attname for field in model._meta.concrete_fields]
        print(json.dumps({"table": table, "columns": columns}), file=output)
        for row in model._base_manager.order_by("pk").values_list(*columns).iterator(200):
            values = [json.dumps(value.parts) if value and isinstance(value, ProbeMessage) else value for value in row]
            print(json.dumps(values, default=_serialize_value), file=output)
            row_count += 1
    print(json.dumps({"rows": row_count}), file=output)
    return row_count


def read_backup(file: Path) -> Iterator[Any]:
    """Yield the header, then each line. Corruption may be detected only after the last line."""
    try:
        with gzip.open(file, "rb") as lines:
            line_value = json.loads(lines.readline(2**20))
            if not isinstance(line_value, dict) or not FORMAT_HEADER.items() <= line_value.items():
                raise BackupError(
                    f"{file} is not a backup that this release can read. For an export, use `plaza import`."
                )
            yield line_value
            for line in lines:
                yield (line_value := json.loads(line))
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise BackupError(f"{file} is not a complete Plaza backup: {error}") from error
    if "rows" not in line_value:
        raise BackupError(f"{file} is truncated.")


def get_models_at(loader: MigrationLoader, migrations: Collection[tuple[str, str]], subject: str) -> ModelsByTable:
    """Return the historical models after `migrations`. `subject` names their source in the error message."""
    if unknown_migrations := set(migrations) - set(loader.graph.nodes):
        raise BackupError(
            f"{subject} is from a later release of Plaza: it has the migration {'.'.join(min(unknown_migrations))}."
        )
    return get_models_by_table(loader.project_state(list(migrations)).apps)


def get_models_by_table(registry: Apps) -> ModelsByTable:
    concrete_models = (model for model in registry.get_models(include_auto_created=True) if not model._meta.proxy)
    return {model._meta.db_table: model for model in sorted(concrete_models, key=lambda model: model._meta.db_table)}


def _serialize_value(value: Any) -> str:
    """Return the text that the field's `to_python` parses."""
    return base64.b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)


@contextmanager
def _open_snapshot_transaction() -> Iterator[None]:
    """`atomic()` would take the write lock on SQLite."""
    is_postgres = connection.vendor == "postgresql"
    with connection.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if is_postgres else "BEGIN DEFERRED")
        try:
            if is_postgres:
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")  # The output disk may be slow.
            yield
        finally:
            cursor.execute("ROLLBACK")
