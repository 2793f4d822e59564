"""Boosts for a query that names a server, a namespace, a vendor or a category."""

import math
from collections import defaultdict
from functools import cache

import numpy as np
from django.conf import settings
from django.utils import translation

from registry.catalog.categories import Category
from registry.search import names
from registry.search.attribute_cache import Mask, ServerAttributes
from registry.search.keywords.index import KeywordIndex, build_term_query
from registry.search.ranking.bm25 import build_union_query, find_full_matches
from registry.search.ranking.query_parser import ParsedQuery, QueryWord
from registry.search.tokenizer import get_query_terms, get_stem


def compute_name_boosts(
    parsed: ParsedQuery, attributes: ServerAttributes, index: KeywordIndex
) -> tuple[dict[int, float], list[int]]:
    """Return the boost of each server that the query names, and the ids of those whose publisher it names.

    A product's vendor is the publisher that verified a namespace of that name. If no publisher matches the product
    name, publishers are boosted by mention count.
    """
    boosts: dict[int, float] = defaultdict(float)

    def find_servers(identifier: str, *word_groups: list[QueryWord]) -> list[int]:
        """The description must contain a word from each of `word_groups`."""
        if not index.count_documents("identifiers", identifier):
            return []
        queries = [build_union_query(words, {"description": 1.0}) for words in word_groups]
        return find_full_matches(index, [build_term_query("identifiers", identifier), *queries], len(attributes))

    def add_boost(server_ids: list[int], boost: float) -> None:
        for server_id in server_ids:
            boosts[server_id] += boost

    text = parsed.text.lower()
    publisher_ids = find_servers(f"namespace:{text.rstrip('/*')}")
    add_boost(find_servers(f"name:{text}"), 10)
    add_boost(publisher_ids, 3)
    corrections = {word.original: word.resolved for word in parsed.words}
    product = names.normalize_product_name(" ".join(corrections.get(word, word) for word in text.split()))
    if not product:
        return boosts, publisher_ids
    product_ids = find_servers(f"product:{product}")
    for rank, server_id in enumerate(product_ids):
        boosts[server_id] += 0.3 + (0.6 * _compute_mention_score(server_id, attributes, index) if rank < 40 else 0)
    for kind, boost in (("publisher", 1.8), ("brand", 1.3)):
        matched_ids = find_servers(f"{kind}:{product}")
        publisher_ids += matched_ids
        add_boost(matched_ids, boost * 0.4)
        # A domain may be a common word, so the remaining boost goes only to servers that mention the product.
        relevant_ids = {*find_servers(f"{kind}:{product}", parsed.words), *product_ids}
        add_boost([server_id for server_id in matched_ids if server_id in relevant_ids], boost * 0.6)
        for word in parsed.words if len(parsed.words) > 1 else ():  # For example, "create a github issue".
            other_words = [other for other in parsed.words if other is not word]
            add_boost(find_servers(f"{kind}:{word.resolved}", [word]), boost / 2)
            add_boost(find_servers(f"{kind}:{word.resolved}", [word], other_words), boost / 6)
    return boosts, publisher_ids


def match_category(parsed: ParsedQuery, attributes: ServerAttributes) -> Mask | None:
    """Return the servers of the category that the query names, if any. Many do not contain the category's name."""
    category = None if parsed.is_task else _get_categories_by_terms().get(frozenset(get_query_terms(parsed.text)))
    return attributes.match_filter("category", category) if category else None


@cache
def _get_categories_by_terms() -> dict[frozenset[str], str]:
    """The keys are the terms of each label in every language, and of each half of a label like "Maps and location"."""
    categories = {}
    for language, _ in settings.LANGUAGES:
        with translation.override(language):
            for category in set(Category) - {Category.OTHER}:
                for label in (category.label, *category.label.split(" and ")):
                    categories[frozenset(get_query_terms(str(label)))] = category.value
    return categories


def _compute_mention_score(server_id: int, attributes: ServerAttributes, index: KeywordIndex) -> float:
    """Return 0 to 1, from the number of servers that mention the publisher, minus the publisher's own servers."""
    mention_count = index.count_documents("description", get_stem(attributes["publisher"][server_id].decode()))
    if mention_count:
        mention_count -= int(np.count_nonzero(attributes["account"] == attributes["account"][server_id]))
    return min(1.0, math.log1p(max(mention_count, 0)) / math.log(20))
