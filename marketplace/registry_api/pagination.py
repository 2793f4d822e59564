from dataclasses import replace
from typing import Any

from django.db.models import QuerySet
from rest_framework.pagination import BasePagination
from rest_framework.response import Response

from marketplace.registry_api.selectors import is_name_fragment
from marketplace.registry_api.serializers import ServerQuery
from registry.catalog.models import Release
from registry.search.query import Query
from registry.search.selectors import search_servers


class ServerPagination(BasePagination):
    """Keyset pagination by search rank or by name, then by version. The view provides `query` and `page_size`."""

    next_query: ServerQuery | None = None

    def paginate_queryset(self, queryset: Any, request: Any, view: Any = None) -> list[Any]:
        query, size = view.query, view.page_size
        rows = _list_by_rank(queryset, query, size + 1) if not view.scope.profile and _is_ranked(query) else None
        if rows is None:
            # The lower bound also makes the database scan the index on `name`.
            releases = queryset.filter(server__name__gte=query.after_name).order_by("server__name", "version")
            releases = releases.exclude(server__name=query.after_name, version__lte=query.after_version)
            rows = [(-1, release) for release in view.filter_by_name(releases)[: size + 1]]
        if len(rows) > size:
            rank, last = rows[size - 1]
            self.next_query = replace(query, after_rank=rank, after_name=last.server.name, after_version=last.version)
        return [release for _rank, release in rows[:size]]

    def get_paginated_response(self, data: Any) -> Response:
        cursor = {"nextCursor": self.next_query.encode_cursor()} if self.next_query else {}
        return Response({"servers": data, "metadata": {"count": len(data), **cursor}})


def _is_ranked(query: ServerQuery) -> bool:
    """Words use the site's search. A name fragment is matched as a substring, as in the official registry."""
    is_unfiltered = query.version in ("", "latest") and not query.include_deleted
    is_paged_by_name = query.after_name and query.after_rank < 0
    return bool(query.search and is_unfiltered and not is_paged_by_name and not is_name_fragment(query.search))


def _list_by_rank(releases: QuerySet[Release], query: ServerQuery, limit: int) -> list[tuple[int, Release]] | None:
    """Return `(rank, release)` pairs, or None if the search has no results at all."""
    offset = max(query.after_rank, 0)
    search = Query(query.search, include_unavailable=True, collapse_duplicates=False, offset=offset, limit=limit + 1)
    ranks = {hit.id: rank for rank, hit in enumerate(search_servers(search, with_facet_counts=False).hits, offset)}
    if not ranks and not query.after_name:
        return None
    rows = releases.filter(server__in=ranks).values_list("server_id", "version", "id")
    keys = sorted((ranks[server_id], version, release_id) for server_id, version, release_id in rows)
    keys = [key for key in keys if key[:2] > (query.after_rank, query.after_version)][:limit]
    releases_by_id = releases.in_bulk([key[2] for key in keys])
    return [(rank, releases_by_id[release_id]) for rank, _version, release_id in keys if release_id in releases_by_id]
