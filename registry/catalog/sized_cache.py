"""A thread-safe, per-process cache that is limited in bytes, so that many small values do not evict a costly one."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class SizedCache(Generic[Value]):
    """Evicts the least recently used values beyond `max_bytes`, but never the newest. Values are not copied."""

    def __init__(self, max_bytes: int) -> None:
        self._remaining_bytes = max_bytes
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get_value(self, key: Hashable) -> Value | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def add_value(self, key: Hashable, value: Value, size_bytes: int) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, size_bytes
                self._remaining_bytes -= size_bytes
            while self._remaining_bytes < 0 and len(self._entries) > 1:
                self._remaining_bytes += self._entries.popitem(last=False)[1][1]
