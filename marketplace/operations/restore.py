"""Restores a backup of this or an earlier release into either database."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DatabaseError, connection, models
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from marketplace.accounts.models import User
from marketplace.moderation.models import AuditEntry
from marketplace.operations.backup import (
    BackupError,
    ModelsByTable,
    get_models_at,
    read_backup,
    write_backup,
)
from marketplace.settings.data_directory import store_secret_key
from registry.catalog import change_log
from registry.catalog.models import Origin, Server
from registry.db.bulk import insert_rows
from registry.mirror.models import Mirror

BATCH_SIZE = 200


def restore_backup(
    file: Path, replace: bool, on_table: Callable[[str], object], on_saved: Callable[[Path], object]
) -> int:
    """Return the row count. Before any change, the whole `file` is validated and existing data is backed up."""
    lines = read_backup(file)
    header = next(lines)
    row_count = sum(isinstance(line, list) for line in lines)
    migrations = {(app, name) for app, name in header["migrations"]}
    models_by_table = get_models_at(MigrationLoader(connection), migrations, "The backup")
    if settings.IS_SECRET_KEY_SET and header["secret_key"] != settings.SECRET_KEY:
        raise BackupError(
            "PLAZA_SECRET_KEY differs from the key that encrypts the backup's credentials. Unset it or use that key."
        )
    if _has_user_data():
        if not replace:
            raise BackupError("This site already contains data. Pass --replace to back it up and replace it.")
        on_saved(_save_current_site())

    _migrate_schema_to(migrations)
    with change_log.acquire_write_lock():
        # DELETE, unlike TRUNCATE, lets a running site read until this commits. Its writes wait.
        quoted_tables = [connection.ops.quote_name(table) for table in models_by_table]
        if connection.vendor == "postgresql":
            _execute_statements([f"LOCK TABLE {', '.join(quoted_tables)} IN EXCLUSIVE MODE"])
        _execute_statements([f"DELETE FROM {name}" for name in quoted_tables])
        _insert_backup_rows(read_backup(file), models_by_table, on_table)
        _execute_statements(connection.ops.sequence_reset_sql(no_style(), list(models_by_table.values())))
    store_secret_key(settings.PLAZA_DATA_DIR, header["secret_key"])
    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    return row_count


def _save_current_site() -> Path:
    """Protects against restoring the wrong file, and against a failure after the tables were dropped."""
    file = settings.PLAZA_DATA_DIR / f"replaced-{timezone.now():%Y%m%d-%H%M%S}.backup.gz"
    try:
        write_backup(file, lambda table: None)
    except (OSError, DatabaseError, BackupError) as error:
        raise BackupError(f"Cannot back up this site first; restore into an empty database instead: {error}") from error
    return file


def _has_user_data() -> bool:
    """Return True if the site has anything that a first `plaza serve` would not create again."""
    if Server._meta.db_table not in connection.introspection.table_names():
        return False
    added_servers = Server.objects.exclude(origin__in=(Origin.SEED, Origin.BUILTIN))
    with suppress(DatabaseError):
        return any(rows.exists() for rows in (User.objects, added_servers, Mirror.objects, AuditEntry.objects))
    return True


def _migrate_schema_to(migrations: set[tuple[str, str]]) -> None:
    """Rows of an earlier release are inserted into that release's schema, and migrated afterwards."""
    loader = MigrationLoader(connection)
    if not set(loader.applied_migrations) <= migrations:
        # Tables are renamed between releases, so their names come from the applied migrations.
        _drop_tables(get_models_at(loader, loader.applied_migrations, "The database"))
    executor = MigrationExecutor(connection)
    if pending := sorted(migrations - set(executor.loader.applied_migrations)):
        executor.migrate(list({app: (app, name) for app, name in pending}.values()))  # The latest of each app.


def _drop_tables(models_by_table: ModelsByTable) -> None:
    site_tables = {*models_by_table, "django_migrations", str(settings.CACHES["default"]["LOCATION"])}
    with connection.schema_editor() as editor:
        for table in site_tables & set(connection.introspection.table_names()):
            editor.execute(editor.sql_delete_table % {"table": editor.quote_name(table)})


def _insert_backup_rows(
    lines: Iterator[Any], models_by_table: ModelsByTable, on_table: Callable[[str], object]
) -> None:
    rows: list[models.Model] = []
    for line in lines:
        if isinstance(line, dict) or len(rows) >= BATCH_SIZE:
            insert_rows(rows, with_ids=True)
            rows = []
        if isinstance(line, dict) and "table" in line:
            on_table(line["table"])
            model = models_by_table[line["table"]]
            fields: list[Any] = [model._meta.get_field(column) for column in line["columns"]]
        elif isinstance(line, list):
            values = zip(fields, line, strict=True)
            rows.append(model(**{field.attname: field.to_python(value) for field, value in values}))


def _execute_statements(statements: list[str]) -> None:
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
