"""Sorting, duplicate collapsing and publisher diversity."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.search.attribute_cache import Ids, Mask, Selection, ServerAttributes

MAX_LEADING_RESULTS = 3  # This many results of one publisher keep their rank.
PUBLISHER_SPACING = 3  # Each further result follows this many results of other publishers.
INDEX_MASK = 2**32 - 1  # The bits of a packed key that contain the index.


def sort_packed_keys(values: NDArray[Any], indexes: Ids) -> Ids:
    """Pack each value and its index into one integer. Sorting those is many times faster than a stable `argsort`."""
    return np.sort(values.astype(np.int64) << 32 | indexes)


def sort_ascending(values: NDArray[Any]) -> Ids:
    """Return the indexes that stably sort `values`, which must be 32-bit integers."""
    return sort_packed_keys(values, np.arange(len(values))) & INDEX_MASK


def sort_by_score(scores: NDArray[Any]) -> Ids:
    """Return indexes by descending score. Non-negative floats sort in the same order as their bit patterns."""
    return sort_ascending(-scores.astype(np.float32).view(np.int32))


def find_first_indexes(groups: Ids) -> Ids:
    """Return the index of the first element of each group, in ascending order."""
    first_indexes = np.full(groups.max(initial=0) + 1, len(groups))
    np.minimum.at(first_indexes, groups, np.arange(len(groups)))
    return np.sort(first_indexes[first_indexes < len(groups)])


def group_duplicates(attributes: ServerAttributes, ids: Ids) -> Ids:
    """Return a group number below `len(ids)` for each server.

    Near-duplicates share a number. They have the same tools, and the same description or the same short name.
    """
    groups = np.arange(len(ids))
    by_text, by_tools = (np.unique(attributes[key][ids], return_inverse=True)[1] for key in ("text_hash", "tools_hash"))
    for labels in (by_text, by_tools, by_text):
        min_groups = np.full(len(ids), len(ids))
        np.minimum.at(min_groups, labels, groups)
        groups = min_groups[labels]
    return groups


def get_sort_values(sort: str, attributes: ServerAttributes, selection: Selection) -> NDArray[Any]:
    """Return integers of at most 31 bits, to be sorted in ascending order."""
    if sort == "added":
        return np.zeros_like(attributes["token_cost"][selection])
    if sort == "newest":
        return (2**32 - attributes["created_at"][selection].clip(1, 2**32)) >> 1
    if sort == "tokens":
        token_costs = attributes["token_cost"][selection]
        return np.where(token_costs < 0, 2**31 - 1, token_costs)
    quality_penalty = ((1 - attributes["quality_score"][selection]) * 500).astype(np.int64)
    if sort == "popularity":
        return (2**20 - 1 - attributes["popularity"][selection].clip(0, 2**20 - 1)) * 2**10 + quality_penalty
    if sort == "uptime":
        return ((100 - attributes["uptime"][selection]) * 10_000).astype(np.int64) * 2**10 + quality_penalty
    return quality_penalty


def limit_publisher_runs(accounts: Ids, exempt: Mask) -> Ids:
    """Return indexes that reorder ranked servers so that no publisher fills a page, unless it is `exempt`."""
    by_account = np.argsort(accounts, kind="stable")
    grouped = accounts[by_account]
    preceding_counts = np.empty(len(accounts), np.int64)
    preceding_counts[by_account] = np.arange(len(accounts)) - np.searchsorted(grouped, grouped)
    excess = np.where(exempt, 0, np.maximum(preceding_counts - MAX_LEADING_RESULTS + 1, 0))
    ranks = np.cumsum(excess == 0)
    min_ranks = MAX_LEADING_RESULTS + PUBLISHER_SPACING * excess
    return np.argsort(np.where(excess, np.maximum(ranks, min_ranks), ranks), kind="stable")
