"""Finds the servers that are similar to a given server."""

import numpy as np

from registry.catalog.categories import Category
from registry.catalog.models import Server
from registry.search import names
from registry.search.attribute_cache import Ids, ServerAttributes
from registry.search.keywords.index import KeywordIndex, Scores
from registry.search.ranking.bm25 import CANDIDATE_COUNT, build_union_query
from registry.search.ranking.query_parser import QueryWord
from registry.search.ranking.relevance import apply_quality_score
from registry.search.tokenizer import get_query_terms
from registry.search.vectors import reader

MIN_SIMILAR_COSINE = 0.35
# Tools are excluded: a server with hundreds of tools contains most words, so it would be similar to every server.
FIELDS = {"name": 0.5, "description": 1.0}
MAX_TERMS = 12
MAX_TERM_SHARE = 0.03  # A term in a larger share of the servers, such as "agent", does not distinguish them.


def score_similar_servers(server: Server, attributes: ServerAttributes, index: KeywordIndex) -> tuple[Ids, Scores]:
    """Compare embeddings, or keywords while most servers have no embedding. The result includes `server`."""
    vectors = reader.get_vector_index()
    is_embedded = vectors.get_embedded_mask(attributes) if vectors else np.zeros(len(attributes), np.bool_)
    if vectors and is_embedded[server.pk : server.pk + 1].any() and 2 * np.count_nonzero(is_embedded) > index.size:
        embedding = vectors.embeddings.read_embeddings(np.array([server.pk]))
        ids = vectors.embeddings.find_nearest(embedding[0], is_embedded, CANDIDATE_COUNT)
        scores = vectors.embeddings.compute_cosines(ids, embedding)
        is_similar = scores >= MIN_SIMILAR_COSINE
    else:
        ids, scores = index.search_top(build_union_query(_select_rare_words(server, index), FIELDS), CANDIDATE_COUNT)
        ids, scores = ids[ids < len(attributes)], scores[ids < len(attributes)]
        is_similar = scores >= 0.15 * scores.max(initial=0)
        if server.category != Category.OTHER:  # A shared word is often a coincidence, but rarely within one category.
            is_similar &= attributes.match_filter("category", server.category, ids)
    return ids[is_similar], apply_quality_score(scores[is_similar], attributes, ids[is_similar])


def _select_rare_words(server: Server, index: KeywordIndex) -> list[QueryWord]:
    """Return the rarest words of `server` that at least one other server contains."""
    text = " ".join([names.get_display_name(server.name, server.title), server.description, *server.tags])
    terms = get_query_terms(names.remove_generic_words(text))
    frequencies = {term: max(index.count_documents(field, term) for field in FIELDS) for term in terms}
    terms = [term for term in terms if 1 < frequencies[term] <= max(MAX_TERM_SHARE * index.size, 20)]
    return [QueryWord(term, term, {term: 1.0}) for term in sorted(terms, key=frequencies.__getitem__)[:MAX_TERMS]]
