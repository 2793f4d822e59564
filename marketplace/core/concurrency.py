"""The threads that run Django's views, and how a view waits for an upstream without occupying one."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from django.db import connections
from django.utils.translation import gettext as _
from rest_framework.exceptions import Throttled

from marketplace.core.exceptions import RateLimited

REQUEST_THREAD_COUNT = 8
MAX_WAITS_PER_CLIENT = 8
MAX_WAITS = 512
# Limits the database connections of requests whose waits end together.
MAX_RESUMED_REQUESTS = 4
RETRY_AFTER_SECONDS = 10

Task = Callable[[], None]


class TooManyWaitingRequests(RateLimited):
    def __init__(self) -> None:
        Throttled.__init__(self, detail=_("Too many requests are waiting for other servers. Try again in a moment."))
        self.wait = RETRY_AFTER_SECONDS


class RequestPool:
    """Runs tasks on `REQUEST_THREAD_COUNT` threads, round-robin by client, so one client's backlog delays no other."""

    def __init__(self) -> None:
        self.resumed_slots = threading.Semaphore(MAX_RESUMED_REQUESTS)
        self._queues: dict[str, deque[Task]] = {}
        self._task_available = threading.Condition()
        for _index in range(REQUEST_THREAD_COUNT):
            RequestThread(self).start()

    def submit_task(self, client_key: str, task: Task) -> None:
        """`task` must not raise."""
        with self._task_available:
            self._queues.setdefault(client_key, deque()).append(task)
            self._task_available.notify()

    def pop_task(self) -> tuple[str, Task]:
        with self._task_available:
            self._task_available.wait_for(lambda: self._queues)
            client_key = next(iter(self._queues))
            queue = self._queues.pop(client_key)
            if len(queue) > 1:
                self._queues[client_key] = queue
            return client_key, queue.popleft()


class RequestThread(threading.Thread):
    def __init__(self, pool: RequestPool) -> None:
        super().__init__(name="request", daemon=True)
        self.pool = pool
        self.is_replaced = False

    def run(self) -> None:
        while not self.is_replaced:
            _thread_state.client_key, task = self.pool.pop_task()
            task()
        self.pool.resumed_slots.release()
        connections.close_all()

    @contextmanager
    def detach_from_pool(self) -> Iterator[None]:
        """Start a replacement thread. This thread finishes its current task, and then exits."""
        if self.is_replaced:
            self.pool.resumed_slots.release()
        else:
            RequestThread(self.pool).start()
            self.is_replaced = True
        try:
            for connection in connections.all(initialized_only=True):
                if not connection.in_atomic_block:
                    connection.close()
            yield
        finally:
            self.pool.resumed_slots.acquire()


_wait_counts: Counter[str] = Counter()
_wait_counts_lock = threading.Lock()
_thread_state = threading.local()


def get_request_client_key() -> str:
    """Return the client address of this thread's request, or "" outside `plaza serve`."""
    return getattr(_thread_state, "client_key", "")


@contextmanager
def release_request_thread(client_key: str) -> Iterator[None]:
    """Wrap a request's wait for DNS, HTTP, SMTP or a probe. Use it outside any transaction; it may be nested.

    Raises `TooManyWaits` if `client_key` has `MAX_WAITS_PER_CLIENT` waits in this process, or all have `MAX_WAITS`.
    """
    if getattr(_thread_state, "is_waiting", False):
        yield
        return
    with _wait_counts_lock:
        if _wait_counts[client_key] >= MAX_WAITS_PER_CLIENT or _wait_counts.total() >= MAX_WAITS:
            raise TooManyWaitingRequests
        _wait_counts[client_key] += 1
    _thread_state.is_waiting = True
    thread = threading.current_thread()
    try:
        with thread.detach_from_pool() if isinstance(thread, RequestThread) else nullcontext():
            yield
    finally:
        _thread_state.is_waiting = False
        with _wait_counts_lock:
            _wait_counts[client_key] -= 1
            if not _wait_counts[client_key]:
                del _wait_counts[client_key]
