"""A per-process cache of snapshots split into items, so that a request parses only the items that it shows."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import orjson

from registry.analysis.items import get_objects, get_string
from registry.catalog.models import LIST_NAMES, Snapshot
from registry.catalog.sized_cache import SizedCache

MAX_CACHED_BYTES = 64 * 2**20
OVERHEAD_BYTES = 300  # Of the Python objects, per item and per snapshot.

# A primary key and a digest. A restored database may reuse the first, and the second ignores the order of items.
SnapshotKey = tuple[int, str]


@dataclass(frozen=True, slots=True)
class CachedItem:
    name: str  # The URI, for a resource without a name.
    search_text: str  # The case-folded name, URI and description.
    content: bytes  # JSON

    def parse_content(self) -> dict[str, Any]:
        return orjson.loads(self.content)


class CachedSnapshot:
    def __init__(self, content: str) -> None:
        capabilities = orjson.loads(content)
        self.instructions = get_string(capabilities, "instructions")
        self.items = {key: [_build_item(item) for item in get_objects(capabilities, key)] for key in LIST_NAMES}
        items = (item for items in self.items.values() for item in items)
        item_sizes = (len(item.content) + len(item.search_text) + OVERHEAD_BYTES for item in items)
        self.size_bytes = len(self.instructions) + OVERHEAD_BYTES + sum(item_sizes)

    def serialize_list(self, key: str) -> orjson.Fragment:
        return orjson.Fragment(b"[%b]" % b",".join(item.content for item in self.items[key]))


def _build_item(item: dict[str, Any]) -> CachedItem:
    name, uri = get_string(item, "name"), get_string(item, "uri") or get_string(item, "uriTemplate")
    search_text = f"{name} {uri} {get_string(item, 'description')}".casefold()
    # The result of orjson.dumps() keeps its whole output buffer, so it is copied.
    return CachedItem(name or uri, search_text, bytes(memoryview(orjson.dumps(item))))


_cache: SizedCache[CachedSnapshot] = SizedCache(MAX_CACHED_BYTES)


def get_cached_snapshots(keys: Collection[SnapshotKey]) -> dict[SnapshotKey, CachedSnapshot]:
    """Return the snapshot for each of `keys` that still exists, in at most one query."""
    snapshots = {key: snapshot for key in keys if (snapshot := _cache.get_value(key))}
    if missing_ids := [key[0] for key in keys if key not in snapshots]:
        rows = Snapshot.objects.filter(pk__in=missing_ids).values_list("id", "digest", "content")
        for snapshot_id, digest, content in rows:
            snapshot = snapshots[snapshot_id, digest] = CachedSnapshot(content)
            _cache.add_value((snapshot_id, digest), snapshot, snapshot.size_bytes)
    return snapshots


def get_cached_snapshot(snapshot: Snapshot | None) -> CachedSnapshot:
    """The result is empty if `snapshot` is None or was deleted. Its `content` may be deferred."""
    snapshots = get_cached_snapshots([(snapshot.pk, snapshot.digest)] if snapshot else [])
    return next(iter(snapshots.values()), None) or CachedSnapshot("{}")
