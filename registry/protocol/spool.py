"""Buffers for server responses that spill to disk."""

import tempfile
import weakref
from typing import IO, Any

import orjson

MAX_IN_MEMORY_BYTES = 128 * 1024
MAX_CAPABILITIES_BYTES = 16 * 2**20
MAX_ITEMS = 20_000
IDENTIFIER_BY_LIST = {"tools": "name", "prompts": "name", "resources": "uri", "resourceTemplates": "uriTemplate"}


class Spool:
    """A byte buffer that moves to an anonymous temporary file above `MAX_IN_MEMORY_BYTES`.

    Hundreds of large responses can then be read concurrently, without waiting for memory that a slow one holds.
    Unlike `SpooledTemporaryFile`, it needs no closing, so a `ProbeResult` can contain it.
    """

    def __init__(self) -> None:
        self.size = 0
        self._buffer = bytearray()
        self._file: IO[bytes] | None = None

    def write(self, data: bytes) -> None:
        self.size += len(data)
        if self.size <= MAX_IN_MEMORY_BYTES:
            self._buffer += data
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.write(self._buffer)
            self._buffer = bytearray()
        self._file.write(data)

    def read(self) -> bytes:
        if self._file is None:
            return bytes(self._buffer)
        self._file.seek(0)
        return self._file.read()


class PackedCapabilities:
    """A server's lists and instructions as JSON text, which is several times smaller than the parsed objects."""

    def __init__(self, instructions: str = "") -> None:
        self._spool = Spool()
        self.add_page("instructions", orjson.dumps(instructions))

    @classmethod
    def from_dict(cls, capabilities: dict[str, Any]) -> "PackedCapabilities":
        packed = cls(capabilities.get("instructions", ""))
        for key in IDENTIFIER_BY_LIST:
            packed.add_page(key, orjson.dumps(capabilities.get(key, [])))
        return packed

    @property
    def size(self) -> int:
        return self._spool.size

    def add_page(self, key: str, page: bytes) -> None:
        """Append a page of items, as a JSON array, to the list named `key`."""
        self._spool.write(b'["%s",%s],' % (key.encode(), page))

    def to_dict(self) -> dict[str, Any]:
        (_, instructions), *pages = orjson.loads(b"[%s]" % self._spool.read()[:-1])
        capabilities: dict[str, Any] = {key: [] for key in IDENTIFIER_BY_LIST}
        for key, items in pages:
            capabilities[key] += items
        return capabilities | {"instructions": instructions}


def merge_partial_lists(capabilities: dict[str, Any], previous: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    """Add to the lists `keys` of `capabilities` the items that only `previous` has, within the size limits.

    An item that a probe could not read has not been removed from the server.
    """
    merged = dict(capabilities)
    for key in keys:
        identifier = IDENTIFIER_BY_LIST[key]
        items = {item[identifier]: item for item in (*previous[key], *capabilities[key]) if identifier in item}
        if len(items) <= MAX_ITEMS:
            merged[key] = list(items.values())
    return merged if len(orjson.dumps(merged)) <= MAX_CAPABILITIES_BYTES else capabilities
