"""The change log: an append-only list of server changes in commit order, for the monitor, search and alerts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import Max, Min
from django.utils import timezone

from registry.catalog.models import Change, ConsumerOffset
from registry.db.bulk import insert_rows

RETENTION_PERIOD = timedelta(days=7)
ADVISORY_LOCK_ID = 0x706C617A61


@contextmanager
def acquire_write_lock() -> Iterator[None]:
    """Open a transaction that may append changes. Enter it before writing or locking any `Server` row.

    PostgreSQL assigns ids out of commit order, so without the lock a consumer that reads the ids above its offset
    would miss entries. SQLite's immediate transactions are already serialized.
    """
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [ADVISORY_LOCK_ID])
        yield


def append_changes(changes: Iterable[Change]) -> None:
    """The caller must be inside `acquire_write_lock()`."""
    insert_rows(list(changes))


def get_head_offset() -> int:
    return Change.objects.aggregate(head=Max("id"))["head"] or 0


def get_changes_after(offset: int, limit: int = 1000) -> list[Change]:
    return list(Change.objects.filter(id__gt=offset).order_by("id")[:limit])


def consume_changes(name: str, handler: Callable[[list[Change]], object], limit: int = 500) -> bool:
    """Pass the next entries to `handler` exactly once: its writes commit with the offset. True if more remain."""
    consumer, _ = ConsumerOffset.objects.get_or_create(name=name)
    if consumer.offset >= get_head_offset():
        return False
    with acquire_write_lock():
        consumer.refresh_from_db()
        changes = get_changes_after(consumer.offset, limit)
        if changes:
            handler(changes)
            ConsumerOffset.objects.filter(name=name).update(offset=changes[-1].id)
    return len(changes) == limit


def prune_changes(limit: int = 10_000) -> bool:
    """Delete expired entries that every consumer has read. The newest entry is kept, because its id is the head."""
    min_offset, head_offset = ConsumerOffset.objects.aggregate(offset=Min("offset"))["offset"], get_head_offset()
    consumed = Change.objects.filter(id__lt=head_offset if min_offset is None else min(min_offset, head_offset))
    cutoff = timezone.now() - RETENTION_PERIOD
    rows = consumed.order_by("id").values_list("id", "created_at")[:limit]
    expired_ids = [change_id for change_id, created_at in rows if created_at < cutoff]
    if expired_ids:
        Change.objects.filter(id__lte=expired_ids[-1]).delete()
    return len(expired_ids) == limit
