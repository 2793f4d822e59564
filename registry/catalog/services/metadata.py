"""Server metadata that is not part of a release: category, tags, README, `hidden` and popularity."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson
from django.db.models import QuerySet
from django.utils import timezone

from registry.catalog import change_log
from registry.catalog.models import Change, Lifecycle, Release, Server
from registry.catalog.readmes import RenderedReadme, render_readme
from registry.catalog.serializers import normalize_tags, serialize_metadata
from registry.db.bulk import update_rows

METADATA_FIELDS = ("category", "is_category_manual", "tags", "readme", "readme_html", "hidden", "is_visible")
IMPORTED_FIELDS = ("imported_metadata", "default_title", "default_description")


def update_metadata(
    server: Server,
    *,
    category: str | None = None,
    tags: Iterable[str] | None = None,
    readme: str | RenderedReadme | None = None,
    hidden: bool | None = None,
) -> None:
    """Save an edit by an owner or moderator. An empty `category` lets the classifier choose.

    A caller that holds the write lock must pass `readme` already rendered.
    """
    readme = render_readme(readme) if isinstance(readme, str) else readme
    with change_log.acquire_write_lock():
        server.refresh_from_db()
        previous_metadata = serialize_metadata(server)
        if hidden is not None and hidden != server.hidden:  # Mirrors receive this as a status change.
            server.releases.update(updated_at=timezone.now())
        assign_metadata(server, category=category, tags=tags, readme=readme, hidden=hidden)
        if serialize_metadata(server) != previous_metadata:
            mark_changed_for_mirrors([server])
        server.save(update_fields=METADATA_FIELDS)
        change_log.append_changes([Change(server=server, kind=Change.Kind.METADATA)])


def mark_changed_for_mirrors(servers: Sequence[Server]) -> None:
    """Mark all releases, because the metadata is sent with the one that is the latest when a mirror syncs."""
    Release.objects.filter(server__in=servers).update(stored_at=timezone.now())


def merge_imported_metadata(
    server: Server, imported: Mapping[str, Any], readme: RenderedReadme | None, source: str, is_mirror: bool
) -> None:
    """Set the fields of `imported` that were not edited on this site, without saving them.

    A file only fills empty fields. A mirror also replaces imported values, and clears those that it set itself.
    """
    accepted: dict[str, Any] = {}
    for field, local_value in serialize_metadata(server).items():
        if field not in imported:
            continue
        value = imported[field]
        previous_source, previous_digest = server.imported_metadata.get(field, ("", ""))
        is_edited = _compute_digest(local_value) != previous_digest
        may_replace = is_mirror and (value or previous_source == source)
        if value == local_value:
            is_accepted = is_mirror and (value or previous_digest)
        else:
            is_accepted = not is_edited and (may_replace or not local_value)
        if is_accepted:
            accepted[field] = readme if field == "readme" else value
            server.imported_metadata = server.imported_metadata | {field: [source, _compute_digest(value)]}
    assign_metadata(server, **accepted)


def _compute_digest(value: Any) -> str:
    return hashlib.sha256(orjson.dumps(value)).hexdigest()[:16] if value else ""


def assign_metadata(
    server: Server,
    *,
    category: str | None = None,
    tags: Iterable[str] | None = None,
    readme: RenderedReadme | None = None,
    hidden: bool | None = None,
) -> None:
    """Set `METADATA_FIELDS` without saving them."""
    if category is not None:
        server.category, server.is_category_manual = category or server.category, bool(category)
    if tags is not None:
        server.tags = normalize_tags(tags)
    if readme is not None:
        server.readme, server.readme_html = readme.source, readme.html
    if hidden is not None:
        server.hidden = hidden
        server.is_visible = not hidden and server.lifecycle != Lifecycle.DELETED


def set_popularity(counts: Mapping[int, int]) -> None:
    """`counts` maps a server id to the number of users who added that server to a profile."""
    _update_metric(Server.objects.all(), "popularity", counts)


def set_predicted_categories(categories: Mapping[int, str]) -> None:
    """`categories` maps a server id to a category. A manual category is never replaced."""
    _update_metric(Server.objects.filter(is_category_manual=False), "category", categories)


def _update_metric(servers: QuerySet[Server], field: str, values: Mapping[int, Any]) -> None:
    with change_log.acquire_write_lock():
        servers = servers.filter(pk__in=values).only(field)
        changed = [server for server in servers if getattr(server, field) != values[server.pk]]
        for server in changed:
            setattr(server, field, values[server.pk])
        update_rows(changed, [field])
        change_log.append_changes(Change(server=server, kind=Change.Kind.METRICS) for server in changed)
