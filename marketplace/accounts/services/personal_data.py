"""Export and deletion of all data about one user."""

from collections.abc import Iterable
from typing import Any

from django.db import models, transaction
from django.utils.translation import gettext_lazy as _

from marketplace.accounts.models import User

LAST_ADMIN_MESSAGE = _("You are the only admin. Make another user an admin first.")
# Exported beside a foreign key to the catalog, since its id has no meaning outside this site.
_NATURAL_KEY_FIELDS = {"catalog.server": "name", "catalog.release": "version", "catalog.snapshot": "digest"}
# Plaza's models declare these in `secret_fields`.
_LIBRARY_SECRET_FIELDS = {
    "account.emailconfirmation": ("key",),
    "mfa.authenticator": ("data",),
    "socialaccount.socialtoken": ("token", "token_secret"),
}


class LastAdminError(Exception):
    pass


def export_user_data(user: User) -> dict[str, list[dict[str, Any]]]:
    """Return, by model label, the row of `user`, the rows that reference it, and the rows that cascade from it."""
    tables: dict[str, dict[Any, dict[str, Any]]] = {}
    _collect_rows(User.objects.filter(pk=user.pk), tables, is_owned=True)
    return {label: list(rows.values()) for label, rows in tables.items()}


def _collect_rows(rows: models.QuerySet[Any], tables: dict[str, dict[Any, dict[str, Any]]], is_owned: bool) -> None:
    model = rows.model
    label = model._meta.label_lower
    rows_by_pk = {row.pop("pk"): row for row in rows.order_by("pk").values("pk", *_get_exported_columns(model))}
    if rows_by_pk.keys() <= tables.get(label, {}).keys():
        return
    tables.setdefault(label, {}).update(rows_by_pk)
    if not is_owned:
        return
    for relation in model._meta.get_fields(include_hidden=True):
        if not isinstance(relation, models.ManyToOneRel):
            continue
        cascades = relation.on_delete is models.CASCADE
        if cascades or model is User:
            related = relation.related_model._base_manager.filter(**{f"{relation.field.name}__in": rows})
            _collect_rows(related, tables, is_owned=cascades)


def _get_exported_columns(model: type[models.Model]) -> list[str]:
    secret_fields = getattr(model, "secret_fields", None) or _LIBRARY_SECRET_FIELDS.get(model._meta.label_lower, ())
    columns = []
    for field in model._meta.concrete_fields:
        if field.name in secret_fields or isinstance(field, models.BinaryField):
            continue
        columns.append(field.attname)
        if field.related_model and (natural_key := _NATURAL_KEY_FIELDS.get(field.related_model._meta.label_lower)):
            columns.append(f"{field.name}__{natural_key}")
    return columns


def contains_all_admins(users: Iterable[User]) -> bool:
    """Return True if `users` includes every active admin. Call it in a transaction: it locks the admins' rows."""
    admins = set(User.objects.select_for_update().filter(is_superuser=True, is_active=True))
    return bool(admins) and admins <= set(users)


@transaction.atomic
def delete_user(user: User) -> None:
    if contains_all_admins([user]):
        raise LastAdminError(LAST_ADMIN_MESSAGE)
    user.delete()
