"""Filters and facet counts."""

import time

import numpy as np

from registry.search.attribute_cache import FILTER_BITS, Ids, Mask, Selection, ServerAttributes
from registry.search.query import Query


class FilterSet:
    """The filters of `query`, applied to the servers in `selection`. Each mask has one element per selected server."""

    def __init__(self, query: Query, attributes: ServerAttributes, selection: Selection) -> None:
        self._filter_masks = attributes["filter_mask"][selection]
        self._eligible = self._filter_masks != 0
        if query.namespace:
            self._eligible &= attributes["namespace"][selection] == hash(query.namespace.lower())
        if query.max_tokens is not None:
            token_costs = attributes["token_cost"][selection]
            self._eligible &= (token_costs >= 0) & (token_costs <= min(query.max_tokens, 2**31 - 1))
        self._matches = {name: self._match_values(name, values) for name, values in query.filters.items() if values}
        include_unavailable = query.include_unavailable or "status" in self._matches
        self._available = None if include_unavailable else attributes["available_until"][selection] > time.time()
        if self._available is not None and "none" in query.filters.get("where", ()):
            self._available |= self._match_values("where", ("none",))
        self.included = self._combine_filters(None)

    def count_unavailable(self, groups: Ids | None) -> int:
        if self._available is None:
            return 0
        return _count_distinct(self._combine_filters("status"), groups) - _count_distinct(self.included, groups)

    def count_facets(self, groups: Ids | None = None) -> dict[str, dict[str, int]]:
        """Return the result count for each filter value. Duplicates with the same `groups` value count once."""
        default_counts = _count_bits(self._filter_masks, self.included, groups)
        facet_counts = {}
        for name, bits in FILTER_BITS.items():
            # Values of `has` are combined with AND. Those of other filters are alternatives to the current value.
            is_applied = name in self._matches and name != "has"
            counts = default_counts
            if is_applied or (name in ("status", "where") and self._available is not None):
                counts = _count_bits(self._filter_masks, self._combine_filters(name), groups)
            facet_counts[name] = {value: n for value, bit in bits.items() if (n := counts[bit.bit_length() - 1])}
        return facet_counts

    def _match_values(self, name: str, values: tuple[str, ...]) -> Mask:
        bits = sum(FILTER_BITS[name][value] for value in set(values))
        return (self._filter_masks & bits) == bits if name == "has" else (self._filter_masks & bits) != 0

    def _combine_filters(self, ignored_filter: str | None) -> Mask:
        mask = self._eligible
        if self._available is not None and ignored_filter != "status":
            exempt = self._match_values("where", ("none",)) if ignored_filter == "where" else False
            mask = mask & (self._available | exempt)
        for name, matches in self._matches.items():
            if name != ignored_filter:
                mask = mask & matches
        return mask


def _count_distinct(mask: Mask, groups: Ids | None) -> int:
    return int(np.count_nonzero(mask if groups is None else np.bincount(groups[mask])))


def _count_bits(filter_masks: Ids, mask: Mask, groups: Ids | None) -> list[int]:
    """Return, for each bit position, the number of servers or groups that have the bit set."""
    selected = filter_masks[mask]
    if groups is not None:
        merged = np.zeros(len(filter_masks), np.int64)
        np.bitwise_or.at(merged, groups[mask], selected)
        selected = merged[merged != 0]
    unique_masks, mask_counts = np.unique(selected, return_counts=True)
    bits = np.unpackbits(unique_masks.astype("<i8").view(np.uint8), bitorder="little").reshape(-1, 64)
    return (mask_counts.astype(np.float64) @ bits).astype(np.int64).tolist()
