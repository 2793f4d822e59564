"""Per-process cache of the server attributes that filters and ranking use: one array per attribute, indexed by id.

Each process reads the change log itself, so a status change updates a few array elements and writes no file.
"""

import hashlib
import math
import string
import threading
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from itertools import count, islice
from typing import Any

import numpy as np
import orjson
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from numpy.typing import NDArray

from registry.catalog.models import Change, Lifecycle, Server
from registry.search import names
from registry.search.query import FILTERS

Ids = NDArray[np.int64]
Mask = NDArray[np.bool_]
Selection = Ids | slice

DOWN_GRACE_SECONDS = 24 * 3600
BATCH_SIZE = 2000
_bits = count()
# One bit for each value of each filter. A `filter_mask` of 0 means that the server is not visible.
FILTER_BITS = {name: {value: 1 << next(_bits) for value in values} for name, values in FILTERS.items()}

_REMOTE_TYPES = {"streamable-http", "sse"}
_STATUS_SCORES = {"up": 0.4, "auth_required": 0.35, "degraded": 0.15, "down": -0.3}
_NON_WORD_CHARACTERS = str.maketrans("", "", string.punctuation + string.whitespace)
_COLUMNS: dict[str, Any] = {
    "filter_mask": np.int64,
    "available_until": np.float64,
    "quality_score": np.float32,
    "popularity": np.int32,
    "uptime": np.float32,
    "created_at": np.int64,
    "token_cost": np.int32,
    "namespace": np.int64,
    "publisher": "S24",
    "account": np.int64,
    "text_hash": np.int64,
    "tools_hash": np.int64,
    "is_category_manual": np.bool_,
    "metadata_key": np.int64,
    "tools_key": np.int64,
}
_SERVER_FIELDS = (
    "id name title description is_visible lifecycle category status status_since uptime auth popularity created_at "
    "is_category_manual tool_count prompt_count resource_count token_cost snapshot__digest types_json tags_json"
)


@dataclass
class ServerAttributes:
    columns: dict[str, NDArray[Any]] = field(default_factory=lambda: {n: np.zeros(0, t) for n, t in _COLUMNS.items()})
    changed_ids: set[int] | None = None  # Text changed since the last comparison with the keyword index. None: all.
    # Replaced on each update, so take a reference to it before reading `columns`.
    cached_orderings: dict[Any, Any] = field(default_factory=dict)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column]

    def __len__(self) -> int:
        return len(self["filter_mask"])

    @property
    def is_visible(self) -> Mask:
        return self["filter_mask"] != 0

    def match_filter(self, name: str, value: str, selection: Selection = slice(None)) -> Mask:
        return (self["filter_mask"][selection] & FILTER_BITS[name][value]) != 0

    def get_content_keys(self, ids: Ids) -> Ids:
        return self["metadata_key"][ids] ^ self["tools_key"][ids]


def compute_metadata_key(name: str, title: str, description: str, tags: list[str]) -> int:
    """Unlike `hash()`, the result is the same in every process. It is never 0."""
    return compute_text_digest("\n".join([name, title, description, *tags]))


def compute_tools_key(snapshot_digest: str | None) -> int:
    return int(snapshot_digest[:15], 16) if snapshot_digest else 0


def compute_text_digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=7).digest()) + 1


lock = threading.RLock()
_attributes = ServerAttributes()
_last_change: tuple[int, int, datetime] | None = None


def get_attributes() -> ServerAttributes:
    """Return the attributes as of the newest change-log entry."""
    global _attributes, _last_change
    entries = Change.objects.values_list("id", "server_id", "created_at")
    if entries.last() == _last_change:
        return _attributes
    with lock:
        newest_change = entries.last()
        if newest_change == _last_change:
            return _attributes
        # `_last_change` is missing or different if the change log was pruned, or the database restored or replaced.
        if _last_change and entries.filter(id=_last_change[0]).first() == _last_change:
            changed_ids = Change.objects.filter(id__gt=_last_change[0]).values("server_id")
            _attributes = _update_attributes(_attributes, Server.objects.filter(id__in=changed_ids))
        else:
            _attributes = _update_attributes(ServerAttributes(), Server.objects.all())
        _last_change = newest_change
        return _attributes


def get_change_offset() -> int:
    return _last_change[0] if _last_change else 0


def _update_attributes(attributes: ServerAttributes, servers: QuerySet[Server]) -> ServerAttributes:
    """Update the rows of `servers` in place. Resizing creates a new object, so that a reader sees equal lengths."""
    servers = servers.annotate(types_json=Cast("connection_types", TextField()), tags_json=Cast("tags", TextField()))
    iterator: Any = servers.values_list(*_SERVER_FIELDS.split(), named=True).iterator(BATCH_SIZE)
    while rows := list(islice(iterator, BATCH_SIZE)):
        ids = np.array([row.id for row in rows])
        if ids.max() >= len(attributes):
            padding = int(ids.max()) + 1 + len(attributes) // 16 - len(attributes)
            columns = {name: np.pad(column, (0, padding)) for name, column in attributes.columns.items()}
            attributes = ServerAttributes(columns, attributes.changed_ids)
        previous_keys = attributes.get_content_keys(ids)
        for name, values in zip(_COLUMNS, zip(*map(_compute_column_values, rows), strict=True), strict=True):
            attributes[name][ids] = values
        if attributes.changed_ids is not None:
            attributes.changed_ids.update(ids[attributes.get_content_keys(ids) != previous_keys].tolist())
    attributes.cached_orderings = {}
    return attributes


def _compute_column_values(row: Any) -> tuple[float | bytes, ...]:
    has_lists = (bool(row.tool_count), bool(row.resource_count), bool(row.prompt_count))
    filter_mask = _compute_filter_mask(row.category, row.status, row.auth, row.types_json, has_lists)
    if filter_mask & FILTER_BITS["where"]["none"]:
        available_until = 0.0
    elif row.status == "down" and row.status_since:
        available_until = row.status_since.timestamp() + DOWN_GRACE_SECONDS
    else:
        available_until = math.inf
    account = names.get_account(row.name)
    description = row.description.lower().translate(_NON_WORD_CHARACTERS)
    tools_key = compute_tools_key(row.snapshot__digest)
    return (
        filter_mask if row.is_visible else 0,
        available_until,
        _compute_quality_score(row),
        row.popularity,
        -1 if row.uptime is None else row.uptime,
        int(row.created_at.timestamp()),
        -1 if row.token_cost is None else row.token_cost,
        hash(row.name.partition("/")[0].lower()),
        account.rpartition(".")[2].encode(),
        hash(account),
        # A very short description or tool list does not identify duplicates.
        hash((description, tools_key)) if len(description) >= 20 else row.id,
        hash((row.name.partition("/")[2].lower(), tools_key)) if (row.tool_count or 0) >= 3 else row.id,
        row.is_category_manual,
        compute_metadata_key(row.name, row.title, row.description, orjson.loads(row.tags_json)),
        tools_key,
    )


@lru_cache(maxsize=4096)
def _compute_filter_mask(category: str, status: str, auth: str, types_json: str, has_lists: tuple[bool, ...]) -> int:
    connection_types = set(orjson.loads(types_json))
    package_types = connection_types - _REMOTE_TYPES
    requires_auth = status == "auth_required" or auth not in ("", "none")
    filter_values = {
        "category": [category if category in FILTER_BITS["category"] else "other"],
        "status": [status if status in FILTER_BITS["status"] else "unknown"],
        "where": ["remote"] * bool(connection_types & _REMOTE_TYPES) + ["local"] * bool(package_types) or ["none"],
        "auth": ["required" if requires_auth else auth or "unknown"],
        "package": {name if name in FILTER_BITS["package"] else "other" for name in package_types},
        "has": [name for name, has_list in zip(FILTERS["has"], has_lists, strict=True) if has_list],
    }
    return sum(FILTER_BITS[name][value] for name, values in filter_values.items() for value in values)


def _compute_quality_score(row: Any) -> float:
    """Return a query-independent score from -1 to 1."""
    return (
        _STATUS_SCORES.get(row.status, 0.1)
        + 0.45 * min(1.0, math.log1p(row.popularity) / math.log(200))
        + 0.1 * bool(row.tool_count)
        + 0.05 * (not row.name.startswith(("io.github.", "user.")))
        - 0.6 * (row.lifecycle == Lifecycle.DEPRECATED)
    )
