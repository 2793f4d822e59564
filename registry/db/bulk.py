"""Bulk writes in one parameterized statement. Both skip `pre_save`, so `auto_now` fields keep their values.

CPU time for 250 `Endpoint` rows on SQLite (PostgreSQL): `update_rows` takes 4 (4) ms for 4 fields and 9 (10) ms for 23,
where `bulk_update` takes 177 (161) and 1,079 (1,102) ms. `insert_rows` takes 7 (13) ms, and `bulk_create` 32 (27) ms.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from django.db import connections, models

NATIVE_TYPES = {str, int, float, bool, type(None)}


def insert_rows(rows: Sequence[models.Model], with_ids: bool = False) -> None:
    """For imports and restores; use `bulk_create` elsewhere. It does not set the primary keys of `rows`."""
    if rows:
        columns = [field for field in rows[0]._meta.concrete_fields if with_ids or not field.primary_key]
        names = ", ".join(_quote_name(column.column) for column in columns)
        table = _quote_name(rows[0]._meta.db_table)
        _execute_for_rows(f"INSERT INTO {table} ({names}) {_build_values_sql(columns)}", rows, columns)


def update_rows(rows: Sequence[models.Model], fields: Sequence[str]) -> None:
    if not rows:
        return
    meta = rows[0]._meta
    columns: list[Any] = [*(meta.get_field(name) for name in fields), meta.pk]
    table, (*names, key) = _quote_name(meta.db_table), (_quote_name(column.column) for column in columns)
    if _uses_arrays():
        assignments = ", ".join(f"{name} = source.{name}" for name in names)
        source = f"({_build_values_sql(columns)}) AS source ({', '.join(names)}, {key})"
        statement = f"UPDATE {table} SET {assignments} FROM {source} WHERE {table}.{key} = source.{key}"
    else:
        statement = f"UPDATE {table} SET {', '.join(f'{name} = %s' for name in names)} WHERE {key} = %s"
    _execute_for_rows(statement, rows, columns)


def _uses_arrays() -> bool:
    """PostgreSQL would parse and plan a statement for each row, so it gets each column as one array."""
    return connections["default"].vendor == "postgresql"


def _build_values_sql(columns: Sequence[Any]) -> str:
    if not _uses_arrays():
        return f"VALUES ({', '.join(['%s'] * len(columns))})"
    # Without the length: a cast to varchar(n) would truncate text that the column rejects.
    types = (column.db_type(connections["default"]).partition("(")[0] for column in columns)
    return f"SELECT * FROM unnest({', '.join(f'%s::{name}[]' for name in types)})"


def _quote_name(name: Any) -> str:
    return connections["default"].ops.quote_name(name)


def _execute_for_rows(statement: str, rows: Sequence[models.Model], columns: Sequence[Any]) -> None:
    connection, as_arrays = connections["default"], _uses_arrays()

    def convert_value(column: Any, value: Any) -> Any:
        if type(value) is datetime and value.tzinfo is UTC:  # The same value as Django's, in a tenth of the time.
            return value if as_arrays else str(value).removesuffix("+00:00")
        return column.get_db_prep_save(value, connection)

    def prepare_column(column: Any) -> list[Any]:
        native_types = () if isinstance(column, models.JSONField) else NATIVE_TYPES
        values = (getattr(row, column.attname) for row in rows)
        return [value if type(value) in native_types else convert_value(column, value) for value in values]

    with connection.cursor() as cursor:
        if as_arrays:
            cursor.execute(statement, [prepare_column(column) for column in columns])
        else:
            cursor.executemany(statement, list(zip(*map(prepare_column, columns), strict=True)))
