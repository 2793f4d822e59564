"""Deletes old history, so that storage is bounded."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Count, QuerySet
from django.utils import timezone

from registry.catalog import change_log
from registry.catalog.models import Server, Snapshot
from registry.monitor import rollups
from registry.monitor.models import ProbeError, RemoteHost, StatusChange
from registry.monitor.services import snapshot_history

BATCH_SIZE = 200
RETENTION_DAYS = 90  # Of status changes, probe errors and daily rollups.
MAX_HISTORY_ROWS = 200  # Of status changes, and of probe errors, for each server.


def prune_history() -> None:
    """Uses many short transactions, so that no other write waits long."""
    now = timezone.now()
    for server_ids in _iter_id_batches(Server.objects.all()):
        with change_log.acquire_write_lock():
            rollups.prune_rollups(server_ids, now, RETENTION_DAYS)
            _trim_history(StatusChange.objects.all(), server_ids, now)
            _trim_history(ProbeError.objects.all(), server_ids, now)
    # A new snapshot is referenced well within an hour of its creation.
    for snapshot_ids in _iter_id_batches(Snapshot.objects.all()):
        with change_log.acquire_write_lock():
            old = Snapshot.objects.filter(pk__in=snapshot_ids, created_at__lt=now - timedelta(hours=1))
            snapshot_history.delete_unreferenced_snapshots(list(old.values_list("id", flat=True)))
    with change_log.acquire_write_lock():
        RemoteHost.objects.filter(endpoint_count=0, due_at__lt=now).delete()


def _trim_history(history: QuerySet[StatusChange] | QuerySet[ProbeError], server_ids: list[int], now: datetime) -> None:
    rows = history.filter(server_id__in=server_ids)
    rows.filter(occurred_at__lt=now - timedelta(days=RETENTION_DAYS)).delete()
    for server_id, _ in rows.values_list("server_id").annotate(count=Count("id")).filter(count__gt=MAX_HISTORY_ROWS):
        server_rows = history.filter(server_id=server_id)
        server_rows.filter(id__lte=server_rows.order_by("-id").values_list("id", flat=True)[MAX_HISTORY_ROWS]).delete()


def _iter_id_batches(rows: QuerySet[Server] | QuerySet[Snapshot]) -> Iterator[list[int]]:
    ids = [0]
    while ids := list(rows.filter(pk__gt=ids[-1]).order_by("pk").values_list("pk", flat=True)[:BATCH_SIZE]):
        yield ids
