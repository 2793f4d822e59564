"""A per-process cache for results that take seconds to compute from a large snapshot."""

import pickle
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from marketplace.core.concurrency import get_request_client_key, release_request_thread
from registry.catalog.sized_cache import SizedCache

Result = TypeVar("Result")

ENTRY_OVERHEAD_BYTES = 500
MAX_INLINE_INPUT_LENGTH = 500_000
MAX_INLINE_WAIT_SECONDS = 0.2


def release_thread_if_large(*inputs: str) -> AbstractContextManager[None]:
    """Wrap a computation over `inputs`, so that a long one does not occupy one of the site's request threads."""
    is_large = sum(map(len, inputs)) > MAX_INLINE_INPUT_LENGTH
    return release_request_thread(get_request_client_key()) if is_large else nullcontext()


class ResultCache:
    """Concurrent requests for one key compute its result once. Callers must not modify a result."""

    def __init__(self, max_bytes: int) -> None:
        self._results: SizedCache[Any] = SizedCache(max_bytes)
        self._key_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def get_or_compute(self, key: str, compute_result: Callable[[], Result]) -> Result:
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        if not key_lock.acquire(timeout=MAX_INLINE_WAIT_SECONDS):
            with release_request_thread(get_request_client_key()):
                key_lock.acquire()
        try:
            if (result := self._results.get_value(key)) is None:
                result = compute_result()
                self._results.add_value(key, result, len(pickle.dumps(result)) + ENTRY_OVERHEAD_BYTES)
            return result
        finally:
            key_lock.release()
