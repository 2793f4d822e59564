from datetime import timedelta
from typing import TypeVar

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from registry.scheduler.models import Leased

Row = TypeVar("Row", bound=Leased)


def claim_due_rows(rows: QuerySet[Row], limit: int, lease: timedelta) -> list[Row]:
    """Lease up to `limit` due rows, the most overdue first.

    Each is returned with `due_at` at the end of the lease. That value is the lease token: a write that
    filters on it has no effect once another worker has claimed the row.
    """
    now = timezone.now()
    due = rows.filter(due_at__lte=now).order_by("due_at")
    if not due.exists():  # Avoids SQLite's write lock while idle.
        return []
    with transaction.atomic():
        claimed = list(due.select_for_update(skip_locked=True, of=("self",))[:limit])
        rows.model._base_manager.filter(pk__in=[row.pk for row in claimed]).update(due_at=now + lease)
    for row in claimed:
        row.due_at = now + lease
    return claimed
