"""On-disk vectors, quantized to one byte per dimension. Does not import Django.

A server's embedding combines the vectors of its metadata and its tools. `ServerEmbeddings` is memory-mapped, with
packed sign bits for a fast scan. `VectorBlocks` keeps the source vectors in SQLite, because a search reads only those
of its top candidates, and mapped pages would gradually count towards the memory of every process.
"""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterable
from functools import reduce
from operator import iadd
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.search.vectors.model import Vector

Ids = NDArray[np.int64]

PAGE_ROWS = 4096  # The table is a sequence of columnar pages, so it grows by appending and is scanned contiguously.


def quantize_vectors(vectors: Vector) -> tuple[NDArray[np.int8], Vector]:
    scales = np.abs(vectors).max(axis=-1, initial=1e-9) / 127
    return np.round(vectors / scales[..., None]).astype(np.int8), scales


def compute_cosines(vectors: NDArray[np.int8], scales: Vector, query_vectors: Vector) -> Vector:
    """`query_vectors` has the whole query, then its parts. Average the cosines with the whole and the nearest row."""
    cosines = np.empty((len(query_vectors), len(vectors)), np.float32)
    # Converting 128 vectors at a time keeps the floats in the CPU cache.
    for start in range(0, len(vectors), 128):
        cosines[:, start : start + 128] = (vectors[start : start + 128].astype(np.float32) @ query_vectors.T).T
    return (cosines[0] + cosines.max(axis=0)) * scales / 2


def pack_signs(vector: Vector) -> NDArray[np.uint64]:
    return np.packbits(np.pad(vector > 0, (0, -len(vector) % 64))).view(np.uint64)


class ServerEmbeddings:
    def __init__(self, path: Path, dimensions: int, capacity: int = 0) -> None:
        """Map the table read-only or, if `capacity` is given, for writing the ids below `capacity`."""
        page = np.dtype(
            [
                ("metadata_key", np.int64, PAGE_ROWS),
                ("tools_key", np.int64, PAGE_ROWS),
                ("scale", np.float32, PAGE_ROWS),
                ("signs", np.uint64, (-(-dimensions // 64), PAGE_ROWS)),
                ("embedding", np.int8, (PAGE_ROWS, dimensions)),
            ]
        )
        if capacity:
            with path.open("ab") as file:
                # Not a sparse file: on a full disk, a later write to the mapping would raise SIGBUS.
                while (missing_bytes := -(-capacity // PAGE_ROWS) * page.itemsize - file.tell()) > 0:
                    file.write(bytes(min(missing_bytes, page.itemsize)))
        page_count = path.stat().st_size // page.itemsize if path.exists() else 0
        table = np.memmap(path, page, "r+" if capacity else "r", shape=page_count) if page_count else np.zeros(0, page)
        self._pages: NDArray[Any] = np.asarray(table)

    def get_column(self, name: str, length: int) -> NDArray[Any]:
        values = self._pages[name].reshape(-1)[:length]
        return values if len(values) == length else np.pad(values, (0, length - len(values)))

    def get_key(self, name: str, server_id: int) -> int:
        return int(self._pages[name][divmod(server_id, PAGE_ROWS)])

    def write_embedding(self, server_id: int, embedding: Vector, metadata_key: int, tools_key: int) -> None:
        page, row = divmod(server_id, PAGE_ROWS)
        self._pages["embedding"][page, row], self._pages["scale"][page, row] = quantize_vectors(embedding)
        self._pages["signs"][page, :, row] = pack_signs(embedding)
        self._pages["tools_key"][page, row] = tools_key
        self._pages["metadata_key"][page, row] = metadata_key

    def read_embeddings(self, ids: Ids) -> Vector:
        locations = np.divmod(ids, PAGE_ROWS)
        return self._pages["embedding"][locations] * self._pages["scale"][locations][:, None]

    def compute_cosines(self, ids: Ids, query_vectors: Vector) -> Vector:
        locations = np.divmod(ids, PAGE_ROWS)
        return compute_cosines(self._pages["embedding"][locations], self._pages["scale"][locations], query_vectors)

    def find_nearest(self, vector: Vector, candidates: NDArray[np.bool_], limit: int) -> Ids:
        """Return approximately `limit` of `candidates`, with the lowest Hamming distance of their sign bits."""
        if np.count_nonzero(candidates) <= limit:
            return np.flatnonzero(candidates)
        bit_counts = np.zeros((len(self._pages), PAGE_ROWS), np.int16)
        stored_signs, query_signs = self._pages["signs"], pack_signs(vector)
        # The bit counts of three 64-bit words fit in a byte, and adding bytes is much faster than widening them.
        for start in range(0, len(query_signs), 3):
            words = range(start, min(start + 3, len(query_signs)))
            bit_counts += reduce(iadd, (np.bitwise_count(stored_signs[:, word] ^ query_signs[word]) for word in words))
        distances = bit_counts.reshape(-1)[: len(candidates)]
        distances[~candidates[: len(distances)]] = len(vector) + 1
        # Counting is much faster than partitioning an array with so many equal values.
        max_distance = bisect_left(range(len(vector)), limit, key=lambda n: int(np.count_nonzero(distances <= n)))
        return np.flatnonzero(distances <= max_distance)


class VectorBlocks:
    """A block has the vectors of a server's metadata, or of all its tools. Its key is a digest of that text."""

    def __init__(self, path: Path, dimensions: int) -> None:
        self._row_type = np.dtype([("text", np.int64), ("scale", np.float32), ("vector", np.int8, dimensions)])
        self._database = sqlite3.connect(path, timeout=60, check_same_thread=False)
        self._database.execute("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        self._database.close()

    def commit_blocks(self) -> None:
        self._database.commit()

    def create_table(self) -> None:
        self._database.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL;"
            "CREATE TABLE IF NOT EXISTS blocks (key INTEGER PRIMARY KEY, rows BLOB NOT NULL);"
        )

    def read_blocks(self, keys: Iterable[int]) -> dict[int, NDArray[Any]]:
        cursor = self._database.execute(f"SELECT key, rows FROM blocks WHERE key IN ({','.join(map(str, keys))})")
        return {key: np.frombuffer(rows, self._row_type) for key, rows in cursor}

    def write_block(self, key: int, vectors: list[tuple[int, Vector]]) -> NDArray[Any]:
        rows = np.array([(digest, *quantize_vectors(vector)[::-1]) for digest, vector in vectors], self._row_type)
        self._database.execute("INSERT OR REPLACE INTO blocks VALUES (?, ?)", (key, rows.tobytes()))
        return rows

    def delete_unused(self, used_keys: set[int]) -> None:
        unused = [row for row in self._database.execute("SELECT key FROM blocks") if row[0] not in used_keys]
        with self._database:
            self._database.executemany("DELETE FROM blocks WHERE key = ?", unused)


def decode_block(block: NDArray[Any]) -> Vector:
    return block["vector"] * block["scale"][:, None]
