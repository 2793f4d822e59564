"""Content-addressed storage of capabilities."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import orjson

from registry.analysis.items import encode_canonical_json
from registry.analysis.token_count import estimate_token_cost
from registry.catalog.models import LIST_NAMES, Server, Snapshot

Capabilities = Mapping[str, Any]

COUNT_FIELDS = ("tool_count", "prompt_count", "resource_count", "token_cost")
SNAPSHOT_FIELDS = ("snapshot", "snapshot_source", "observed_at", *COUNT_FIELDS)


def compute_digest(capabilities: Capabilities) -> str:
    """The digest does not depend on the order of items or keys."""
    digest = hashlib.sha256(orjson.dumps(capabilities.get("instructions") or ""))
    for key in LIST_NAMES:
        items = sorted(map(encode_canonical_json, capabilities.get(key) or ()))
        digest.update(b"[%b]" % b",".join(items))
    return digest.hexdigest()


def store_snapshot(capabilities: Capabilities) -> Snapshot:
    return store_snapshots([capabilities])[0]


def store_snapshots(contents: Sequence[Capabilities]) -> list[Snapshot]:
    """Get or create the snapshot for each of `contents`. Return them in order, with `content` deferred."""
    digests = list(map(compute_digest, contents))
    queryset = Snapshot.objects.defer("content")
    snapshots = queryset.in_bulk(set(digests), field_name="digest")
    missing = {digest: content for digest, content in zip(digests, contents, strict=True) if digest not in snapshots}
    if missing:
        Snapshot.objects.bulk_create((_build_snapshot(*item) for item in missing.items()), ignore_conflicts=True)
        snapshots |= queryset.in_bulk(missing, field_name="digest")
    return [snapshots[digest] for digest in digests]


def assign_snapshot(server: Server, snapshot: Snapshot | None, observed_at: datetime | None, source: str = "") -> None:
    """Set `SNAPSHOT_FIELDS` on `server`. The caller saves them and appends to the change log."""
    server.snapshot, server.observed_at, server.snapshot_source = snapshot, observed_at, source
    for field in COUNT_FIELDS:
        setattr(server, field, getattr(snapshot, field, None))


def _build_snapshot(digest: str, capabilities: Capabilities) -> Snapshot:
    content: dict[str, Any] = {key: capabilities.get(key) or [] for key in LIST_NAMES}
    content["instructions"] = capabilities.get("instructions") or ""
    return Snapshot(
        digest=digest,
        content=orjson.dumps(content).decode(),
        tool_count=len(content["tools"]),
        prompt_count=len(content["prompts"]),
        resource_count=len(content["resources"]) + len(content["resourceTemplates"]),
        token_cost=estimate_token_cost(content),
    )
