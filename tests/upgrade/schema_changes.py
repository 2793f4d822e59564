"""What migrations since the release move or recompute, by its released name. Every other stored value must stay equal.

Each entry needs an assertion in `test_site.py` that the data still has its effect.
"""

from contextlib import suppress

from django.core.exceptions import FieldDoesNotExist
from django.db.migrations import RenameField, RenameModel
from django.db.migrations.loader import MigrationLoader

from marketplace.operations.backup import read_backup

# Columns with probe messages, which are now stored as codes and parameters.
MESSAGE_COLUMNS = (
    *("catalog_server.status_reason", "catalog_change.detail", "monitor_endpoint.reason", "monitor_flip.reason"),
    *("monitor_report.content", "alerts_alert.details", "alerts_delivery.error"),
)
# Tables, as "table", and columns, as "table.column".
MIGRATED = {
    # Null for a snapshot whose tools are known by name only.
    "catalog_server.token_cost",
    "catalog_snapshot.token_cost",
    # "token" where the record declares a required secret.
    "catalog_server.auth",
    # Now stored for each endpoint and user.
    "alerts_outage",
    # Now read from each endpoint.
    "catalog_server.status_apart",
    *MESSAGE_COLUMNS,
    # Changed for renamed models.
    *("django_content_type.model", "auth_permission.codename"),
}


def get_current_names(released_backup):
    """Map each released "table" and "table.column" to its name after later RenameModel and RenameField operations."""
    released_migrations = {tuple(key) for key in next(read_backup(released_backup))["migrations"]}
    loader = MigrationLoader(None)
    plan = dict.fromkeys(key for leaf in loader.graph.leaf_nodes() for key in loader.graph.forwards_plan(leaf))
    operations = [
        (key[0], operation)
        for key in plan
        if key not in released_migrations
        for operation in loader.graph.nodes[key].operations
    ]
    current_apps, names = loader.project_state().apps, {}
    for model in loader.project_state(list(released_migrations)).apps.get_models():
        for field in model._meta.concrete_fields:
            model_name, field_name = _apply_renames(operations, model._meta, field.name)
            with suppress(LookupError, FieldDoesNotExist):
                options = current_apps.get_model(model._meta.app_label, model_name)._meta
                names[model._meta.db_table] = options.db_table
                names[f"{model._meta.db_table}.{field.attname}"] = options.get_field(field_name).attname
    return names


def _apply_renames(operations, options, field_name):
    model_name = options.model_name
    for operation in (operation for app_label, operation in operations if app_label == options.app_label):
        if isinstance(operation, RenameModel) and operation.old_name_lower == model_name:
            model_name = operation.new_name_lower
        elif isinstance(operation, RenameField) and operation.model_name_lower == model_name:
            field_name = operation.new_name if operation.old_name == field_name else field_name
    return model_name, field_name
