"""The tantivy index: one document per server, with its text and a digest of it, but no frequently changing field.

Comparing the stored digests with `ServerAttributes` finds the stale documents, so no other state is needed.
"""

import logging
import os
import shutil
import struct
import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import orjson
import tantivy
from numpy.typing import NDArray

from registry.search import documents, names, tool_ranking
from registry.search.attribute_cache import Ids, ServerAttributes
from registry.search.tokenizer import CJK_RUN, MAX_WORD_LENGTH, get_index_terms, split_words

logger = logging.getLogger(__name__)

ProgressCallback = Callable[[int, int], object]
Scores = NDArray[np.float32]
Result = TypeVar("Result")

FORMAT_VERSION = 3  # Increment when the fields or the tokenizer change, so that existing indexes are rebuilt.
MAX_ID_LOOKUPS = 500  # Up to this many servers, a lookup by id is faster than reading every digest.
MAX_CACHED_RESULTS = 2000
COMMIT_BATCH_SIZE = 12_500  # Each commit becomes searchable, and survives an interruption of a long rebuild.


def _build_schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_integer_field("id", indexed=True, fast=True)
    builder.add_integer_field("key", fast=True)
    for field in ("name", "description", "tool_names", "tools"):
        builder.add_text_field(field, tokenizer_name="whitespace", index_option="freq")
    # `words` has unstemmed words for completion and correction. `identifiers` has exact names, such as `product:x`.
    for field in ("words", "identifiers"):
        builder.add_text_field(field, tokenizer_name="whitespace", index_option="basic")
    builder.add_bytes_field("stored_tools", stored=True)
    return builder.build()


SCHEMA = _build_schema()


class IndexedTools(NamedTuple):
    names: list[str]
    lines: list[str]  # From `tool_ranking.build_tool_line()`.


class CorruptIndexError(Exception):
    """The index files are missing or corrupt."""


def build_term_query(field: str, value: str | int, boost: float = 1.0) -> tantivy.Query:
    query = tantivy.Query.term_query(SCHEMA, field, value, "freq")
    return query if boost == 1 else tantivy.Query.boost_query(query, boost)


class KeywordIndex:
    """The index as of one commit. It is empty if `directory` is None."""

    def __init__(self, directory: Path | None, previous: "KeywordIndex | None" = None) -> None:
        self.directory = directory
        self._cached_results: dict[Hashable, Any] = {}
        self._file_stamps: dict[str, tuple[int, int]] = {}
        if directory is None:
            self.searcher = tantivy.Index(SCHEMA).searcher()
            return
        try:
            self._meta = (directory / "meta.json").read_bytes()
            segments = {segment["segment_id"].replace("-", "") for segment in orjson.loads(self._meta)["segments"]}
            paths = (str(path) for path in directory.iterdir() if path.name[:32] in segments)
            self._file_stamps = {path: _get_file_stamp(path) for path in paths}
            for path, stamp in self._file_stamps.items():
                if not (previous and previous._file_stamps.get(path) == stamp):
                    _verify_checksum(Path(path))
            index = tantivy.Index.open(str(directory))
            index.config_reader("manual")
            self.searcher = index.searcher()
        except (OSError, ValueError, LookupError, TypeError, struct.error) as error:
            raise CorruptIndexError(str(error)) from error

    @cached_property
    def size(self) -> int:
        return self.searcher.num_docs

    def is_current(self, directory: Path) -> bool:
        """Call this before every search, because reading a truncated memory-mapped file raises SIGBUS."""
        try:
            is_same_commit = directory == self.directory and (directory / "meta.json").read_bytes() == self._meta
            return is_same_commit and all(_get_file_stamp(path) == stamp for path, stamp in self._file_stamps.items())
        except OSError:
            return False

    def get_or_compute(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Cache a result for this commit. Pagination, filtering and popular queries repeat the same lookups."""
        result = self._cached_results.get(key)
        if result is None:
            if len(self._cached_results) >= MAX_CACHED_RESULTS:
                self._cached_results.clear()
            result = self._cached_results[key] = compute()
        return result

    def count_documents(self, field: str, value: str) -> int:
        return self.searcher.doc_freq(field, value)

    def search_top(self, query: tantivy.Query, limit: int) -> tuple[Ids, Scores]:
        hits = self.searcher.search(query, limit, count=False).hits
        ids = self.searcher.fast_field_values("id", list(map(itemgetter(1), hits)))
        return np.array(ids, np.int64), np.fromiter(map(itemgetter(0), hits), np.float32, len(hits))

    def search_all(self, query: tantivy.Query) -> Ids:
        hits = self._search_ordered_by_id(query)
        return np.fromiter(map(itemgetter(0), hits), np.int64, len(hits))

    def get_tools(self, server_id: int) -> IndexedTools:
        for _, address in self.searcher.search(build_term_query("id", server_id), 1, count=False).hits:
            return IndexedTools(**orjson.loads(self.searcher.doc(address)["stored_tools"][0]))
        return IndexedTools([], [])

    def find_stale_ids(self, attributes: ServerAttributes, candidate_ids: set[int] | None) -> list[int]:
        """Return the servers among `candidate_ids` (None: all) whose document is missing, outdated or orphaned."""
        missing_count = np.count_nonzero(attributes["metadata_key"]) - self.size
        # If more documents are missing than there are candidates, another process has recreated the index.
        if candidate_ids is not None and missing_count <= len(candidate_ids) <= MAX_ID_LOOKUPS:
            ids = np.fromiter(candidate_ids, np.int64)
            query = tantivy.Query.term_set_query(SCHEMA, "id", ids.tolist())
            ids = ids[ids < len(attributes)]  # After a restore, the index may have servers that `attributes` lacks.
            ids = ids[attributes["metadata_key"][ids] != 0]
        else:
            ids, query = np.flatnonzero(attributes["metadata_key"]), tantivy.Query.all_query()
        hits = self._search_ordered_by_id(query)
        keys = self.searcher.fast_field_values("key", [hit[1] for hit in hits])
        indexed_keys = dict(zip((hit[0] for hit in hits), keys, strict=True))
        expected_keys = zip(ids.tolist(), attributes.get_content_keys(ids).tolist(), strict=True)
        outdated_ids = [server_id for server_id, key in expected_keys if indexed_keys.pop(server_id, None) != key]
        return outdated_ids + list(indexed_keys)

    def _search_ordered_by_id(self, query: tantivy.Query) -> list[tuple[Any, tantivy.DocAddress]]:
        return self.searcher.search(query, self.size or 1, count=False, order_by_field="id").hits


def open_index(directory: Path, previous: KeywordIndex | None) -> KeywordIndex:
    """Open the index without writing to it. The result is empty if the files are missing or corrupt."""
    for _ in range(2):  # A concurrent writer may delete the files of the commit that is being opened.
        with suppress(CorruptIndexError):
            return KeywordIndex(directory, previous)
    return KeywordIndex(None)


def open_or_create_index(directory: Path, previous: KeywordIndex) -> KeywordIndex:
    """Open the index, or replace missing or corrupt files with an empty one. The caller holds the file lock."""
    try:
        return KeywordIndex(directory, previous)
    except CorruptIndexError as error:
        if directory.exists():
            logger.warning("The search index is corrupt and will be rebuilt: %s", error)
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(exist_ok=True)
    tantivy.Index(SCHEMA, str(directory), reuse=False)
    return KeywordIndex(directory)


def write_documents(directory: Path, ids: Sequence[int], progress: ProgressCallback | None) -> None:
    """Replace the documents of the servers with `ids`. The caller holds the file lock."""
    writer = tantivy.Index(SCHEMA, str(directory)).writer(heap_size=48_000_000, num_threads=1)
    try:
        for start in range(0, len(ids), COMMIT_BATCH_SIZE):
            batch_ids = ids[start : start + COMMIT_BATCH_SIZE]
            writer.delete_documents_by_query(tantivy.Query.term_set_query(SCHEMA, "id", batch_ids))
            for written_count, document in enumerate(documents.load_documents(batch_ids), start + 1):
                writer.add_document(_build_index_document(document))
                if progress:
                    progress(written_count, len(ids))
            writer.commit()
    finally:
        writer.wait_merging_threads()


def _build_index_document(document: documents.SearchDocument) -> tantivy.Document:
    lines = [tool_ranking.build_tool_line(tool.name, tool.description) for tool in document.tools]
    tool_names = [tool.name for tool in document.tools]
    name = f"{names.get_searchable_name(document.name)} {document.title}"
    description = " ".join([document.description, *document.tags])
    words = set(split_words(" ".join([name, description, *tool_names])))
    index_document = tantivy.Document()
    index_document.add_integer("id", document.id)
    index_document.add_integer("key", document.metadata_key ^ document.tools_key)
    index_document.add_text("name", " ".join(dict.fromkeys(get_index_terms(name).split())))
    index_document.add_text("description", get_index_terms(description))
    index_document.add_text("tool_names", "".join(line.partition("|")[0] for line in lines))
    index_document.add_text("tools", "".join(lines))
    index_document.add_text("words", " ".join(w for w in words if len(w) <= MAX_WORD_LENGTH and not CJK_RUN.match(w)))
    index_document.add_text("identifiers", " ".join(_get_identifiers(document)))
    index_document.add_bytes("stored_tools", orjson.dumps({"names": tool_names, "lines": lines}))
    return index_document


def _get_identifiers(document: documents.SearchDocument) -> Iterable[str]:
    namespace, _, short_name = document.name.lower().partition("/")
    yield f"name:{document.name.lower()}"
    yield f"namespace:{namespace}"
    if not names.is_tenant_subdomain(document.name):
        yield f"publisher:{names.normalize_product_name(names.get_publisher(document.name))}"
        yield from (f"brand:{brand}" for brand in names.get_brand_variants(document.name))
    yield from (f"product:{names.normalize_product_name(product)}" for product in (short_name, document.title))


def _get_file_stamp(path: str) -> tuple[int, int]:
    stat = os.stat(path)  # noqa: PTH116 - pathlib doubles the cost, and each search checks dozens of files.
    return stat.st_size, stat.st_mtime_ns


def _verify_checksum(path: Path) -> None:
    """Each file ends with a JSON checksum, its length and a marker. tantivy never verifies the checksum itself."""
    with path.open("rb") as file:
        end = file.seek(-8, 2)
        length, _ = struct.unpack("<II", file.read())
        remaining = file.seek(end - length)
        expected = orjson.loads(file.read(length))["crc"]
        file.seek(0)
        actual = 0
        while block := file.read(min(remaining, 1 << 20)):
            actual, remaining = zlib.crc32(block, actual), remaining - len(block)
    if actual != expected:
        raise CorruptIndexError(f"{path.name} does not match its checksum")
