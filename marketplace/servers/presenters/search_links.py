from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from django.utils.translation import gettext

from marketplace.core import labels
from registry.search.query import Query


@dataclass(frozen=True, slots=True)
class Link:
    id: str
    label: object
    url: str
    is_selected: bool = False
    count: int = 0


@dataclass(frozen=True)
class SearchLinks:
    """Builds the links that change the filters, the sort order or the page of `query`."""

    path: str
    query: Query

    def build_parameters(self, offset: int = 0, **changes: Any) -> dict[str, str]:
        """Return the minimal parameters that `Query.parse` reads as `self.query` with `changes` applied."""
        query = replace(self.query, offset=offset, **changes)
        parameters = {
            "q": query.text,
            "status": "all" * query.include_unavailable,
            **{name: ",".join(values) for name, values in query.filters.items() if values},
            "namespace": query.namespace,
            "max_tokens": "" if query.max_tokens is None else str(query.max_tokens),
            "sort": "" if query.sort == "relevance" else query.sort,
            "copies": "" if query.collapse_duplicates else "show",
            "offset": str(query.offset or ""),
        }
        return {name: value for name, value in parameters.items() if value}

    def build_url(self, **changes: Any) -> str:
        query_string = urlencode(self.build_parameters(**changes), safe=",")
        return f"{self.path}?{query_string}" if query_string else self.path

    def iter_facets(self, facet_counts: dict[str, dict], result_count: int) -> Iterator[tuple[object, list[Link]]]:
        """Yield each facet's heading and links, unless none of its links would change the results."""
        for name, (heading, values) in labels.FILTERS.items():
            counts = dict.fromkeys(self.query.filters.get(name, ()), 0) | facet_counts.get(name, {})
            links = [self._build_toggle(name, value, counts[value]) for value in values if value in counts]
            if name == "category":
                links.sort(key=lambda link: (not link.is_selected, link.id == "category-other", -link.count))
            if any(link.is_selected or link.count != result_count for link in links):
                yield heading, links

    def list_active_filters(self) -> list[Link]:
        """Return one link for each active filter, which removes that filter."""
        links = [self._build_toggle(name, value) for name, values in self.query.filters.items() for value in values]
        if self.query.namespace:
            links.append(Link("namespace", self.query.namespace, self.build_url(namespace="")))
        if self.query.max_tokens is not None:
            label = gettext("At most %(tokens)d tokens") % {"tokens": self.query.max_tokens}
            links.append(Link("tokens", label, self.build_url(max_tokens=None)))
        if self.query.include_unavailable:
            links.append(Link("status", gettext("Including unavailable"), self.build_url(include_unavailable=False)))
        if not self.query.collapse_duplicates:
            links.append(Link("copies", gettext("Including duplicates"), self.build_url(collapse_duplicates=True)))
        return links

    def list_sorts(self) -> list[Link]:
        sorts = labels.SORTS if self.query.text else labels.SORTS | {"relevance": gettext("Recommended")}
        return [Link(f"sort-{sort}", sorts[sort], self.build_url(sort=sort), sort == self.query.sort) for sort in sorts]

    def _build_toggle(self, name: str, value: str, count: int = 0) -> Link:
        selected = self.query.filters.get(name, ())
        toggled = tuple(other for other in selected if other != value) if value in selected else (*selected, value)
        url = self.build_url(filters={**self.query.filters, name: toggled})
        return Link(f"{name}-{value}", labels.FILTERS[name][1][value], url, value in selected, count)
