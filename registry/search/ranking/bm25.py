"""Scores servers by the keywords of a query."""

import math

import numpy as np
from django.db.models import Q
from numpy.typing import NDArray
from tantivy import Occur, Query

from registry.catalog.selectors import get_visible_servers
from registry.search import names, tool_ranking
from registry.search.attribute_cache import Ids, Mask
from registry.search.keywords.index import KeywordIndex, Scores, build_term_query
from registry.search.keywords.reader import IndexView
from registry.search.ranking.query_parser import MAX_KEYWORDS, ParsedQuery, QueryWord
from registry.search.tokenizer import CJK_RUN, get_simplified_variants, remove_stop_words, split_bigrams, split_words

SERVER_FIELDS = {"name": 1.0, "description": 0.9, "tool_names": 0.5, "tools": 0.4}
TOOL_FIELDS = {"name": 0.3, "description": 0.2, "tool_names": 1.0, "tools": 0.7}
TASK_FIELDS = {"name": 0.6, "description": 0.7, "tools": 1.0}

MIN_SCORED_MATCHES = 1000  # At least this many full matches get a score. The others are ordered by quality score.
CANDIDATE_COUNT = 400  # The limit for partial matches, and separately for the nearest embeddings.
MIN_FULL_MATCHES = 10  # With fewer full matches, partial matches are included.


def score_servers(parsed: ParsedQuery, size: int, index: KeywordIndex, for_tools: bool) -> tuple[Scores, Mask]:
    """Return the BM25 scores of the top servers and the mask of full matches, as arrays of `size` indexed by id."""

    def compute_packed_scores() -> tuple[Ids, Scores, NDArray[np.uint8]]:
        scores, full_matches = _compute_scores(parsed, size, index, for_tools)
        ids = np.flatnonzero(scores > 0)
        return ids, scores[ids], np.packbits(full_matches)

    ids, top_scores, full_matches = index.get_or_compute((parsed, size, for_tools), compute_packed_scores)
    scores = np.zeros(size, np.float32)
    scores[ids] = top_scores
    return scores, np.unpackbits(full_matches, count=size).view(np.bool_)


def _compute_scores(parsed: ParsedQuery, size: int, index: KeywordIndex, for_tools: bool) -> tuple[Scores, Mask]:
    scores, full_matches = np.zeros(size, np.float32), np.zeros(size, np.bool_)
    if not parsed.words:
        return scores, full_matches
    fields = TOOL_FIELDS if for_tools else TASK_FIELDS if parsed.is_task else SERVER_FIELDS
    exact_boost = fields.get("tool_names", 1) * (parsed.word_count > 1)
    exact_tool = build_term_query("tool_names", tool_ranking.get_exact_name_term(parsed.text), exact_boost)
    if not parsed.is_task and len(parsed.words) == parsed.word_count and not parsed.is_translated:
        clauses = [(Occur.Must, _build_word_query(word.terms, fields)) for word in parsed.words]
        # Scoring every match in one pass is faster than two passes, up to a few thousand matches.
        estimated_count = index.size * math.exp(-max(word.idf for word in parsed.words))
        limit = MIN_SCORED_MATCHES * (4 if estimated_count < 3 * MIN_SCORED_MATCHES or len(clauses) > 1 else 1)
        ids, top_scores = index.search_top(Query.boolean_query([*clauses, (Occur.Should, exact_tool)]), limit)
        all_ids = index.search_all(Query.boolean_query(clauses)) if len(ids) == limit else ids
        # Another process may have indexed servers that this process has not loaded yet.
        scores[ids[ids < size]] = top_scores[ids < size]
        full_matches[all_ids[all_ids < size]] = True
        if parsed.word_count == 1 or len(ids) >= MIN_FULL_MATCHES:
            return scores, full_matches
    ids, top_scores = index.search_top(build_union_query(parsed.words, fields, exact_tool), CANDIDATE_COUNT)
    ids, top_scores = ids[ids < size], top_scores[ids < size]
    if full_matches.any() and len(ids):
        top_scores *= 0.7 * scores.max() / top_scores.max()
    scores[ids] = np.maximum(scores[ids], top_scores)
    return scores, full_matches


def build_union_query(words: list[QueryWord], fields: dict[str, float], *extra_queries: Query) -> Query:
    """A flat union of terms lets tantivy skip the documents that cannot reach the top results."""
    term_queries = [
        build_term_query(field, term, weight * boost)
        for word in words
        for term, weight in word.terms.items()
        for field, boost in fields.items()
    ]
    return Query.boolean_query([(Occur.Should, query) for query in (*term_queries, *extra_queries)])


def _build_word_query(terms: dict[str, float], fields: dict[str, float]) -> Query:
    queries = ([build_term_query(name, term, terms[term] * boost) for name, boost in fields.items()] for term in terms)
    return Query.disjunction_max_query([Query.disjunction_max_query(field_queries, 0.4) for field_queries in queries])


def find_full_matches(index: KeywordIndex, queries: list[Query], size: int) -> list[int]:
    """Return the ids below `size` of the top servers that match all `queries`."""
    ids, _ = index.search_top(Query.boolean_query([(Occur.Must, query) for query in queries]), MIN_SCORED_MATCHES)
    return ids[ids < size].tolist()


def find_cjk_matches(parsed: ParsedQuery, index: KeywordIndex, size: int) -> list[int]:
    """Return the servers that contain the query's Chinese text, which its English translation only approximates."""

    def build_variant_query(variant: str) -> Query:
        queries = (_build_word_query({bigram: 1.0}, TASK_FIELDS) for bigram in split_bigrams(variant))
        return Query.boolean_query([(Occur.Must, query) for query in queries])

    runs = [] if parsed.is_task else CJK_RUN.findall(parsed.text)
    queries = [Query.disjunction_max_query([*map(build_variant_query, get_simplified_variants(run))]) for run in runs]
    return find_full_matches(index, queries, size) if queries else []


def score_unindexed_servers(parsed: ParsedQuery, view: IndexView) -> dict[int, float]:
    """Match `view.pending_ids` in the database, by substrings of the name, title and description."""
    words = list(dict.fromkeys(remove_stop_words(split_words(parsed.text))))[:MAX_KEYWORDS]
    servers = get_visible_servers()
    for word in words:
        in_name = Q(name__icontains=f"/{word}") | Q(name__icontains=f".{word}/")
        servers = servers.filter(in_name | Q(title__icontains=word) | Q(description__icontains=word))
    pending_ids, scores = set(view.pending_ids), {}
    for server_id, name in servers.values_list("id", "name")[: 5 * MIN_SCORED_MATCHES] if words else ():
        if server_id in pending_ids and server_id < len(view.attributes):
            is_in_name = words[0] in names.get_searchable_name(name).lower()
            scores[server_id] = 0.4 + 0.3 * is_in_name + (words[0] == names.get_publisher(name))
    return scores
