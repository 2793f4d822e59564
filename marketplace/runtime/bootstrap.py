"""Django setup and automatic migration for operator commands and workers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import click

from marketplace.client.gc_tuning import suspend_gc


@suspend_gc()
def setup_django() -> None:
    import django
    from django.core.exceptions import ImproperlyConfigured

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "marketplace.settings")
    try:
        django.setup()
    except (ImproperlyConfigured, ValueError, OSError) as error:
        raise click.ClickException(f"Invalid setting: {error}") from error


def initialize_site() -> None:
    """Set up Django, check the settings and apply pending migrations. Call this before importing any model."""
    setup_django()
    from django.core import checks
    from django.core.management import call_command
    from django.db import DatabaseError, connection
    from django.db.migrations.executor import MigrationExecutor

    if errors := checks.run_checks(tags=["plaza"]):
        raise click.ClickException("\n".join(f"{error.msg} {error.hint}" for error in errors))
    try:
        with _acquire_migration_lock(), suspend_gc():
            executor = MigrationExecutor(connection)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                if executor.loader.applied_migrations:
                    click.echo("Migrating the database…", err=True)
                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    except DatabaseError as error:
        raise click.ClickException(f"Cannot open the database: {error}") from error


@contextmanager
def _acquire_migration_lock() -> Iterator[None]:
    """Prevent concurrent migrations by processes that start together, on one machine or several."""
    from django.conf import settings
    from django.db import connection
    from filelock import FileLock

    if connection.vendor != "postgresql":
        with FileLock(settings.PLAZA_DATA_DIR / "migrate.lock"):
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(hashtext('plaza migrate'))")
    try:
        yield
    finally:
        connection.close()  # Closing the session releases its advisory lock.
