"""Maps resource URIs to servers.

URIs are not rewritten, because tool results and host apps refer to them. A URI that two servers list is exposed as
`plaza://KEY/URI` for both, so that neither can shadow the other.
"""

from collections import defaultdict
from collections.abc import Iterable

from marketplace.gateway.normalization import LISTS
from marketplace.gateway.upstream import Upstream
from registry.protocol.json_types import Json

SCHEME = "plaza://"


def to_gateway_uri(key: str, uri: str) -> str:
    return f"{SCHEME}{key}/{uri}"


def matches_template(upstream: Upstream, uri: str) -> bool:
    return any(uri.startswith(_get_template_prefix(template)) for template in upstream.get_items("resourceTemplates"))


class ResourceIndex:
    def __init__(self, upstreams: Iterable[Upstream]) -> None:
        self._upstreams = list(upstreams)
        self._keys_by_uri: dict[str, set[str]] = defaultdict(set)
        # A template's prefix is its text before the first variable.
        self._keys_by_prefix: dict[str, set[str]] = defaultdict(set)
        for upstream in self._upstreams:
            for uri in upstream.get_items("resources"):
                self._keys_by_uri[uri].add(upstream.server.key)
            for template in upstream.get_items("resourceTemplates"):
                self._keys_by_prefix[_get_template_prefix(template)].add(upstream.server.key)

    def list_items(self, kind: str) -> list[Json]:
        field = LISTS[kind].identifier
        return [
            item | {field: to_gateway_uri(upstream.server.key, uri)} if self._is_ambiguous(kind, uri) else item
            for upstream in self._upstreams
            for uri, item in upstream.get_items(kind).items()
        ]

    def find_server_keys(self, uri: str, linked_by: str | None) -> set[str]:
        """Return the servers that may serve `uri`. `linked_by` is the last server whose result linked to it."""
        listing_keys = self._keys_by_uri.get(uri, set())
        if linked_by and (not listing_keys or linked_by in listing_keys):
            return {linked_by}
        prefixes = [prefix for prefix in self._keys_by_prefix if prefix and uri.startswith(prefix)]
        if listing_keys or prefixes:
            return listing_keys or self._keys_by_prefix[max(prefixes, key=len)]
        scheme = uri.partition(":")[0] + ":"
        return {key for listed_uri, keys in self._keys_by_uri.items() if listed_uri.startswith(scheme) for key in keys}

    def _is_ambiguous(self, kind: str, uri: str) -> bool:
        if uri.startswith(SCHEME):
            return True
        if kind == "resources":
            return len(self._keys_by_uri[uri]) > 1
        return not (prefix := _get_template_prefix(uri)) or len(self._keys_by_prefix[prefix]) > 1


def _get_template_prefix(template: str) -> str:
    return template.partition("{")[0]
