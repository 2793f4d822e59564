"""The differences of one history entry, as cached pages of JSON."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import orjson

from marketplace.servers.result_cache import ResultCache
from marketplace.servers.selectors import Change
from registry.analysis.diffs import Difference, truncate_name

MAX_PAGE_BYTES = 256 * 1024

_first_page_cache = ResultCache(max_bytes=16 * 2**20)
_page_list_cache = ResultCache(max_bytes=48 * 2**20)


@dataclass(frozen=True)
class DifferencePage:
    total_count: int
    has_next: bool
    compressed_json: bytes

    def load_json(self) -> orjson.Fragment:
        return orjson.Fragment(zlib.decompress(self.compressed_json))


EMPTY_PAGE = DifferencePage(0, False, zlib.compress(b"[]"))


def get_first_page(change: Change) -> DifferencePage:
    return _first_page_cache.get_or_compute(change.cache_key, lambda: next(_build_pages(change.compute_differences())))


def get_all_pages(change: Change) -> list[DifferencePage]:
    return _page_list_cache.get_or_compute(change.cache_key, lambda: list(_build_pages(change.compute_differences())))


def _build_pages(differences: list[Difference]) -> Iterator[DifferencePage]:
    """A difference over `MAX_PAGE_BYTES` gets its own page. That is never the first page, which the history embeds."""
    rows: list[bytes] = []
    size_bytes = 0

    def build_page(has_next: bool) -> DifferencePage:
        return DifferencePage(len(differences), has_next, zlib.compress(b"[%b]" % b",".join(rows), 1))

    for difference in differences:
        row = orjson.dumps(replace(difference, name=truncate_name(difference.name)))
        if size_bytes + len(row) > MAX_PAGE_BYTES:
            yield build_page(has_next=True)
            rows, size_bytes = [], 0
        rows.append(row)
        size_bytes += len(row)
    yield build_page(has_next=False)
