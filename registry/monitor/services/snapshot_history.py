"""Bounds each server's snapshot history, however often its capabilities change."""

from collections import Counter
from collections.abc import Collection

from django.db.models import Exists, ForeignObjectRel, OuterRef
from django.db.models.functions import Length

from registry.catalog.models import Snapshot
from registry.monitor.models import Revision

MAX_REVISIONS = 30
MIN_REVISIONS = 2  # Enough to show the last diff.
MAX_TOTAL_CHARACTERS = 5_000_000


def trim_revisions(server_ids: Collection[int]) -> None:
    """Delete the oldest revisions that exceed the limits. Call it under the write lock."""
    if not server_ids:
        return
    history = Revision.objects.filter(server_id__in=server_ids).annotate(size=Length("snapshot__content"))
    counts, sizes = Counter[int](), Counter[int]()
    snapshot_ids = {}  # By the id of the revision to delete.
    for row in history.order_by("-id").values_list("id", "server", "snapshot", "size", named=True):
        counts[row.server] += 1
        sizes[row.server] += row.size
        if counts[row.server] > (MIN_REVISIONS if sizes[row.server] > MAX_TOTAL_CHARACTERS else MAX_REVISIONS):
            snapshot_ids[row.id] = row.snapshot
    Revision.objects.filter(pk__in=snapshot_ids).delete()
    delete_unreferenced_snapshots(snapshot_ids.values())


def delete_unreferenced_snapshots(snapshot_ids: Collection[int]) -> None:
    """Delete those of `snapshot_ids` that no row of any app refers to. Call it under the write lock."""
    if not snapshot_ids:
        return
    unused = Snapshot.objects.filter(pk__in=snapshot_ids)
    for relation in Snapshot._meta.get_fields(include_hidden=True):
        if isinstance(relation, ForeignObjectRel):
            references = relation.field.model._base_manager.filter(**{relation.field.name: OuterRef("pk")})
            unused = unused.filter(~Exists(references))
    unused.only("id").delete()
