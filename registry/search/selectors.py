"""The search functions that the site, the APIs and the CLI call."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from registry.catalog.models import Server
from registry.catalog.selectors import get_visible_servers
from registry.catalog.snapshot_cache import CachedItem, get_cached_snapshots
from registry.search.attribute_cache import FILTER_BITS, Ids, get_attributes
from registry.search.documents import MAX_TOOLS, Tool
from registry.search.keywords import reader
from registry.search.query import Hit, Query, Results, ToolHit, ToolResults
from registry.search.ranking import ordering, relevance
from registry.search.ranking.filters import FilterSet
from registry.search.ranking.query_parser import convert_url_to_name, parse_query
from registry.search.ranking.relevance import MatchedTool, rank_tools
from registry.search.ranking.similarity import score_similar_servers
from registry.search.vectors.reader import get_vector_index

MAX_MATCHED_TOOLS = 5
MAX_CACHED_ORDERINGS = 8
TOOL_SEARCH_BATCH_SIZE = 20  # A tool search reads the top servers in batches, until the page is full.
MAX_TOOL_SEARCH_SERVERS = 1000
MAX_DIVERSIFIED_RESULTS = 3000  # Publisher diversity applies only to the first 100 pages.

AnyHit = TypeVar("AnyHit", Hit, ToolHit)


def search_servers(query: Query, with_facet_counts: bool = True) -> Results:
    if not query.text.strip():
        return _list_servers(query, with_facet_counts)
    ranking, page = _Ranking(query), slice(query.start_offset, query.start_offset + query.limit)
    rows = zip(ranking.ids[page].tolist(), ranking.duplicate_counts[page].tolist(), strict=True)
    return Results(
        hits=[
            Hit(server_id, tuple(tool.name for tool in ranking.match_tools(server_id, MAX_MATCHED_TOOLS)), duplicates)
            for server_id, duplicates in rows
        ],
        count=len(ranking.ids),
        next_cursor=query.get_next_cursor(len(ranking.ids)),
        facet_counts=ranking.filter_set.count_facets(ranking.groups) if with_facet_counts else {},
        unavailable_count=ranking.filter_set.count_unavailable(ranking.groups),
        corrected_query=ranking.parsed.corrected_text,
        unindexed_count=len(ranking.view.pending_ids),
    )


def _list_servers(query: Query, with_facet_counts: bool) -> Results:
    """For a query without text. With keyset pagination, all pages cost the same and changes shift no result."""
    keys, facet_counts, unavailable_count = _get_ordering(query)
    start = int(np.searchsorted(keys, query.start_offset, "right")) if query.cursor else query.offset
    page = keys[start : start + query.limit].tolist()
    return Results(
        hits=[Hit(key & ordering.INDEX_MASK) for key in page],
        count=len(keys),
        next_cursor=str(page[-1]) if page and start + query.limit < len(keys) else "",
        facet_counts={name: dict(counts) for name, counts in facet_counts.items()} if with_facet_counts else {},
        unavailable_count=unavailable_count,
    )


def _get_ordering(query: Query) -> tuple[Ids, dict[str, dict[str, int]], int]:
    """Cached until the catalog changes, but for at most a minute, because `available_until` depends on the time."""
    attributes = get_attributes()
    cache = attributes.cached_orderings
    cache_key = repr(replace(query, cursor="", offset=0, limit=1)), time.time() // 60
    if not (cached := cache.get(cache_key)):
        filter_set = FilterSet(query, attributes, slice(None))
        ids = np.flatnonzero(filter_set.included)
        keys = ordering.sort_packed_keys(ordering.get_sort_values(query.sort, attributes, ids), ids)
        if len(cache) >= MAX_CACHED_ORDERINGS:
            cache.clear()
        cached = cache[cache_key] = keys, filter_set.count_facets(), filter_set.count_unavailable(None)
    return cached


def search_tools(query: Query) -> ToolResults:
    if not query.text.strip():
        return ToolResults([], 0)
    ranking = _Ranking(query, for_tools=True)
    has_tools = ranking.view.attributes.match_filter("has", "tools", ranking.ids)
    server_ids = ranking.ids[has_tools][:MAX_TOOL_SEARCH_SERVERS].tolist()
    start, searched_count = query.start_offset, 0
    ranked: list[tuple[float, int, int, str]] = []
    # Each batch is sorted separately, so that a later page never changes an earlier one.
    while searched_count < len(server_ids) and len(ranked) <= start + query.limit:
        ranked += sorted(
            (-score * (1 - 0.1 * rank / TOOL_SEARCH_BATCH_SIZE) * 0.95**tool_rank, server_id, index, name)
            for rank, server_id in enumerate(server_ids[searched_count : searched_count + TOOL_SEARCH_BATCH_SIZE])
            for tool_rank, (name, index, score) in enumerate(ranking.match_tools(server_id))
        )
        searched_count += TOOL_SEARCH_BATCH_SIZE
    page = ranked[start:][: query.limit]
    tools = _get_cached_tools({row[1] for row in page})
    hits = [
        ToolHit(server_id, name, tool.description)
        for _score, server_id, index, name in page
        for item in tools.get(server_id, [])[index : index + 1]
        if (tool := Tool.from_definition(item.parse_content())).name
        == name  # The snapshot may be newer than the index.
    ]
    count, is_count_exact = len(ranked), searched_count >= len(server_ids)
    return ToolResults(hits, count, query.get_next_cursor(count), is_count_exact, len(ranking.view.pending_ids))


def _get_cached_tools(server_ids: set[int]) -> dict[int, list[CachedItem]]:
    rows = Server.objects.filter(id__in=server_ids, snapshot__isnull=False)
    keys = {row[0]: row[1:] for row in rows.values_list("id", "snapshot__id", "snapshot__digest")}
    snapshots = get_cached_snapshots(keys.values())
    return {server_id: snapshots[key].items["tools"] for server_id, key in keys.items() if key in snapshots}


def find_similar_servers(server: Server, limit: int = 6) -> list[Server]:
    """Return similar servers that are not down, from a variety of publishers."""
    view = reader.get_view_for_server(server.pk)
    attributes = view.attributes
    ids, scores = score_similar_servers(server, attributes, view.keyword_index)
    is_eligible = FilterSet(Query(), attributes, ids).included & (ids != server.pk)
    is_eligible &= ~attributes.match_filter("status", "down", ids)
    ids = ids[is_eligible][ordering.sort_by_score(scores[is_eligible])]
    ids = ids[ordering.find_first_indexes(ordering.group_duplicates(attributes, ids))]
    ids = ids[ordering.limit_publisher_runs(attributes["account"][ids], np.zeros(len(ids), np.bool_))]
    return [similar for _hit, similar in attach_servers(list(map(Hit, ids[:limit].tolist())))]


def attach_servers(hits: Sequence[AnyHit]) -> list[tuple[AnyHit, Server]]:
    """Pair each hit with its server, in order. Hits whose server is no longer visible are dropped."""
    servers = get_visible_servers().defer("readme", "readme_html").in_bulk({hit.id for hit in hits})
    return [(hit, servers[hit.id]) for hit in hits if hit.id in servers]


class _Ranking:
    """All results of a text query, in order."""

    def __init__(self, query: Query, for_tools: bool = False) -> None:
        self.view = reader.get_search_view()
        attributes, index, vectors = self.view.attributes, self.view.keyword_index, get_vector_index()
        text = convert_url_to_name(query.text.strip().encode(errors="replace").decode())
        is_known_word = vectors.is_known_word if vectors else None
        self.parsed = index.get_or_compute((text, vectors is None), lambda: parse_query(text, index, is_known_word))
        self.matches = matches = relevance.match_servers(self.parsed, self.view, vectors, for_tools)
        self.filter_set = FilterSet(query, attributes, matches.ids)
        order = np.flatnonzero(self.filter_set.included)
        order = order[ordering.sort_by_score(matches.scores[order])]
        if query.sort != "relevance":
            order = order[ordering.sort_ascending(ordering.get_sort_values(query.sort, attributes, matches.ids[order]))]
        self.groups = groups = ordering.group_duplicates(attributes, matches.ids) if query.collapse_duplicates else None
        duplicate_counts = np.zeros(len(matches.ids), np.int64)
        if groups is not None:
            duplicate_counts = np.bincount(groups[order], minlength=len(groups))[groups] - 1
            order = order[ordering.find_first_indexes(groups[order])]
        if query.sort == "relevance":
            top = order[:MAX_DIVERSIFIED_RESULTS]
            is_exempt = np.isin(matches.ids[top], matches.publisher_ids)
            order[: len(top)] = top[ordering.limit_publisher_runs(attributes["account"][matches.ids[top]], is_exempt)]
        self.ids, self.duplicate_counts = matches.ids[order], duplicate_counts[order]

    def match_tools(self, server_id: int, limit: int = MAX_TOOLS) -> list[MatchedTool]:
        """Return the matching tools of a server, best first."""
        attributes, index = self.view.attributes, self.view.keyword_index
        if not attributes["filter_mask"][server_id] & FILTER_BITS["has"]["tools"]:
            return []
        cosines = self.matches.tool_cosines.get(int(attributes["tools_key"][server_id]))
        key = (self.parsed, server_id, limit, cosines is None)
        return index.get_or_compute(key, lambda: rank_tools(self.parsed, index.get_tools(server_id), cosines, limit))
