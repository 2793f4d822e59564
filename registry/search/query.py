"""The query and result types of search."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from django.utils.datastructures import MultiValueDict
from django.utils.translation import gettext as _

from registry.catalog.categories import Category

MAX_QUERY_LENGTH = 10_000
MAX_PAGE_SIZE = 1000

FILTERS: dict[str, tuple[str, ...]] = {
    "category": tuple(Category.values),
    "status": ("up", "auth_required", "degraded", "down", "throttled", "unknown"),
    "where": ("remote", "local", "none"),
    "auth": ("none", "required", "unknown"),
    "package": ("npm", "pypi", "oci", "nuget", "mcpb", "other"),
    "has": ("tools", "resources", "prompts"),
}
SORTS = ("relevance", "popularity", "newest", "uptime", "tokens", "added")


class InvalidQueryError(ValueError):
    """The message names the parameter and its valid values."""


@dataclass(frozen=True)
class Query:
    text: str = ""
    # A server must have one of the values given for each filter, and all of those given for `has`.
    filters: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    namespace: str = ""
    max_tokens: int | None = None
    sort: str = "relevance"
    include_unavailable: bool = False  # Servers that have been down for a day, or have no connection option.
    collapse_duplicates: bool = True
    limit: int = 30
    offset: int = 0
    cursor: str = ""  # The `next_cursor` of the previous page.

    @classmethod
    def parse(cls, parameters: MultiValueDict[str, str], limit: int = 30) -> "Query":
        """Parse a query string. A filter may be repeated, or have comma-separated values."""
        text = parameters.get("q", "").strip()
        if len(text) > MAX_QUERY_LENGTH:
            raise InvalidQueryError(_("The query must not exceed %(max)d characters.") % {"max": MAX_QUERY_LENGTH})
        filters = {name: _parse_choices(parameters, name, (*choices, "all")) for name, choices in FILTERS.items()}
        page_size = _parse_integer(parameters, "limit", minimum=1)
        return cls(
            text=text,
            filters={name: values for name, values in filters.items() if values and "all" not in values},
            namespace=parameters.get("namespace", "").strip(),
            max_tokens=_parse_integer(parameters, "max_tokens"),
            sort=(_parse_choices(parameters, "sort", SORTS) or SORTS)[0],
            include_unavailable="all" in filters["status"],
            collapse_duplicates=_parse_choices(parameters, "copies", ("fold", "show")) != ("show",),
            limit=min(page_size or limit, MAX_PAGE_SIZE),
            offset=_parse_integer(parameters, "offset") or 0,
            cursor=parameters.get("cursor", "").strip(),
        )

    @property
    def start_offset(self) -> int:
        if not self.cursor:
            return self.offset
        if not (_is_number(self.cursor) and int(self.cursor) < 2**63):
            raise InvalidQueryError(_("cursor must be a value returned by a previous page."))
        return int(self.cursor)

    def get_next_cursor(self, count: int) -> str:
        """Return the cursor of the next page of `count` ranked results, or "" on the last page."""
        end = self.start_offset + self.limit
        return str(end) if end < count else ""


@dataclass(frozen=True)
class Hit:
    id: int  # The server's primary key.
    tools: tuple[str, ...] = ()  # The names of the matching tools, best first.
    duplicate_count: int = 0  # Near-duplicates collapsed into this hit.


@dataclass(frozen=True)
class Results:
    hits: list[Hit]
    count: int
    next_cursor: str = ""
    # For each filter value, the result count in combination with the other filters. Zero counts are omitted.
    facet_counts: dict[str, dict[str, int]] = field(default_factory=dict)
    unavailable_count: int = 0  # Matches that `Query.include_unavailable` would add.
    corrected_query: str = ""  # Set if a typo was corrected.
    unindexed_count: int = 0  # Servers that are not in the keyword index yet, so their tools are not searched.


@dataclass(frozen=True)
class ToolHit:
    id: int  # The server's primary key.
    name: str
    description: str


@dataclass(frozen=True)
class ToolResults:
    hits: list[ToolHit]
    count: int  # A lower bound, unless `is_count_exact`.
    next_cursor: str = ""
    is_count_exact: bool = True
    unindexed_count: int = 0


def _parse_choices(parameters: MultiValueDict[str, str], name: str, choices: tuple[str, ...]) -> tuple[str, ...]:
    normalized = (value.strip().lower() for parameter in parameters.getlist(name) for value in parameter.split(","))
    values = tuple(dict.fromkeys(filter(None, normalized)))
    if not set(values) <= set(choices):
        message = _("%(name)s must be one of: %(choices)s.")
        raise InvalidQueryError(message % {"name": name, "choices": ", ".join(choices)})
    return values


def _parse_integer(parameters: MultiValueDict[str, str], name: str, minimum: int = 0) -> int | None:
    text = parameters.get(name, "").strip()
    if not text:
        return None
    if not (_is_number(text) and minimum <= int(text) < 10**15):
        raise InvalidQueryError(_("%(name)s must be an integer, at least %(min)d.") % {"name": name, "min": minimum})
    return int(text)


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 20
