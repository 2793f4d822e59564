"""Combines keyword scores, name boosts and embedding similarity into relevance scores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from registry.search import tool_ranking
from registry.search.attribute_cache import Ids, ServerAttributes
from registry.search.keywords.index import IndexedTools, Scores
from registry.search.keywords.reader import IndexView
from registry.search.ranking import bm25, name_boosts
from registry.search.ranking.query_parser import ParsedQuery
from registry.search.vectors.model import Vector
from registry.search.vectors.reader import VectorIndex

MAX_TOOL_COMPARISONS = 50  # The number of candidates whose individual tools are compared with the query.
MANY_MATCHES = 30  # From this many full matches, embeddings only reorder them, and tools are not compared.
MIN_SEMANTIC_COSINE = 0.5  # From this cosine, a server matches a keyword query without containing its words.
MIN_RELATED_COSINE = 0.3  # From this cosine, a tool is relevant to a task.
BASELINE_COSINE = 0.05  # The cosine of unrelated texts.
CATEGORY_BOOST = 0.3  # Lower than a keyword match, because most categories are predicted.


@dataclass
class Matches:
    ids: Ids
    scores: Scores
    tool_cosines: dict[int, Vector]  # By `tools_key`, for the tool lists that were compared with the query.
    publisher_ids: Ids  # Servers whose publisher the query names.


class MatchedTool(NamedTuple):
    name: str
    list_index: int  # In the snapshot's `tools`.
    score: float


def match_servers(parsed: ParsedQuery, view: IndexView, vectors: VectorIndex | None, for_tools: bool) -> Matches:
    attributes, index, is_visible = view.attributes, view.keyword_index, view.attributes.is_visible
    keyword_scores, full_matches = bm25.score_servers(parsed, len(attributes), index, for_tools)
    boosts, publisher_ids = ({}, []) if parsed.is_task else name_boosts.compute_name_boosts(parsed, attributes, index)
    for server_id in bm25.find_cjk_matches(parsed, index, len(attributes)):
        boosts[server_id] = boosts.get(server_id, 0) + 0.4
    if view.pending_ids and not parsed.is_task:
        boosts = bm25.score_unindexed_servers(parsed, view) | boosts
    keyword_scores *= is_visible
    full_matches &= is_visible
    keyword_scores /= keyword_scores.max(initial=1e-9)
    scores, is_match = keyword_scores, full_matches
    if np.count_nonzero(full_matches) < bm25.MIN_FULL_MATCHES:
        is_match = full_matches | (keyword_scores >= (0.2 if parsed.is_task else 0.4))
    tool_cosines: dict[int, Vector] = {}

    has_many_matches = np.count_nonzero(full_matches) >= MANY_MATCHES
    # With many matches for one or two words, the field weights rank as well as embeddings do.
    skip_vectors = has_many_matches and (parsed.word_count <= 2 or for_tools)
    query_vectors = None
    if vectors and not skip_vectors:
        query_vectors = vectors.embed_query(parsed.embedding_text, parsed.word_count, bool(keyword_scores.any()))
    if vectors and query_vectors is not None and (is_embedded := vectors.get_embedded_mask(attributes)).any():
        # The weight of the embeddings: low for a name, and high for a task.
        weight = 0.7 if parsed.is_task else 0.2 + 0.1 * max(parsed.word_count, 1)
        is_candidate = (keyword_scores > 0) & is_embedded
        if not has_many_matches:
            limit = 2 * bm25.CANDIDATE_COUNT // (len(query_vectors) + 1)
            # A server that is near the whole query is also near one of its parts.
            for vector in query_vectors[1:] if len(query_vectors) > 1 else query_vectors:
                is_candidate[vectors.embeddings.find_nearest(vector, is_embedded, limit)] = True
        ids = np.flatnonzero(is_candidate)
        cosines = vectors.embeddings.compute_cosines(ids, query_vectors)
        if not has_many_matches:
            estimates = weight * 2 * cosines + (1 - weight) * keyword_scores[ids]
            best_cosines, tool_cosines = _compare_tools(vectors, query_vectors, attributes["tools_key"][ids], estimates)
            cosines = np.maximum(cosines, 0.4 * cosines + 0.6 * best_cosines)
        similarity = np.maximum(cosines - BASELINE_COSINE, 0) / max(cosines.max(initial=0) - BASELINE_COSINE, 0.2)
        # For a server that has no embedding yet, the keyword score approximates the similarity.
        scores = keyword_scores * np.float32(1 - weight * 0.3)
        scores[ids] = (1 - weight) * keyword_scores[ids] + weight * similarity
        min_cosine = min(MIN_SEMANTIC_COSINE, 1 if full_matches.any() else max(0.25, 0.7 * cosines.max(initial=0)))
        is_match[ids[(scores[ids] >= 0.2) if parsed.is_task else (cosines >= min_cosine)]] = True

    for server_id, boost in boosts.items():
        scores[server_id] += boost * (0.2 if for_tools else 1)
        is_match[server_id] = True
    if not for_tools and (in_category := name_boosts.match_category(parsed, attributes)) is not None:
        scores[in_category] += CATEGORY_BOOST
        is_match |= in_category
    ids = np.flatnonzero(is_match & is_visible)
    # The constant lets the quality score order the matches that have no score.
    scores = apply_quality_score(scores[ids] + 0.01, attributes, ids)
    return Matches(ids, scores, tool_cosines, np.array(publisher_ids, np.int64))


def rank_tools(parsed: ParsedQuery, tools: IndexedTools, cosines: Scores | None, limit: int) -> list[MatchedTool]:
    scores = tool_ranking.score_tools(tools.lines, parsed.tool_term_weights)
    if cosines is not None:
        min_cosine = MIN_RELATED_COSINE if parsed.word_count > 2 else MIN_SEMANTIC_COSINE
        for index, cosine in enumerate(cosines[: len(tools.names)].tolist()):
            if cosine >= (MIN_RELATED_COSINE if index in scores else min_cosine):
                scores[index] = scores.get(index, 0) + cosine
    indexes = sorted(scores, key=scores.__getitem__, reverse=True)[:limit]
    min_score = max(0.15, 0.35 * max(scores.values(), default=0))
    return [MatchedTool(tools.names[index], index, scores[index]) for index in indexes if scores[index] >= min_score]


def apply_quality_score(scores: Scores, attributes: ServerAttributes, ids: Ids) -> Scores:
    """Change each score by at most 20%, which reorders only servers of similar relevance."""
    return scores * (1 + 0.2 * attributes["quality_score"][ids])


def _compare_tools(
    vectors: VectorIndex, query_vectors: Vector, tools_keys: Ids, estimates: Scores
) -> tuple[Vector, dict[int, Vector]]:
    """Compare the tools of the candidates with the top `estimates`. Return each one's best cosine, and all cosines."""
    keys = tools_keys[np.argsort(-estimates, kind="stable")]
    top_keys = list(dict.fromkeys(keys[keys != 0].tolist()))[:MAX_TOOL_COMPARISONS]
    tool_cosines = vectors.compute_block_cosines(top_keys, query_vectors)
    best_cosines = np.zeros(len(tools_keys), np.float32)
    for key, cosines in tool_cosines.items():
        best_cosines[tools_keys == key] = cosines.max(initial=0)
    return best_cosines, tool_cosines
