import threading
from concurrent.futures import Future
from contextlib import ExitStack

import pytest

from marketplace.core.concurrency import (
    MAX_WAITS_PER_CLIENT,
    REQUEST_THREAD_COUNT,
    RequestPool,
    TooManyWaitingRequests,
    release_request_thread,
)
from marketplace.servers.result_cache import release_thread_if_large

pytestmark = pytest.mark.one_database


def submit_call(pool, client_key, function):
    future = Future()
    pool.submit_task(client_key, lambda: future.set_result(function()))
    return future


def test_upstream_waits_occupy_no_pool_thread():
    pool, wait_count = RequestPool(), 5 * REQUEST_THREAD_COUNT
    all_waiting = threading.Barrier(wait_count)

    def wait_twice():
        for _ in range(2):
            client_key = str(threading.get_ident())
            with release_request_thread(client_key), release_request_thread(client_key):
                all_waiting.wait(60)
        return threading.current_thread()

    threads = [future.result(60) for future in [submit_call(pool, "ada", wait_twice) for _ in range(wait_count)]]
    for thread in threads:
        thread.join(60)
    assert sum(getattr(thread, "pool", None) is pool for thread in threading.enumerate()) == REQUEST_THREAD_COUNT


def test_wait_limit_applies_to_each_client():
    release, started = threading.Event(), threading.Semaphore(0)

    def wait_for_release():
        with release_request_thread("ada"):
            started.release()
            release.wait(60)

    with ExitStack() as stack:
        for thread in [threading.Thread(target=wait_for_release) for _ in range(MAX_WAITS_PER_CLIENT)]:
            thread.start()
            stack.callback(thread.join)
            started.acquire()
        stack.callback(release.set)
        with pytest.raises(TooManyWaitingRequests), release_request_thread("ada"):
            pass
        with release_request_thread("bob"):
            pass
    wait_for_release()


def test_large_computations_of_one_client_do_not_limit_another():
    pool, release, started = RequestPool(), threading.Event(), threading.Semaphore(0)

    def compute_large_result():
        try:
            with release_thread_if_large(" " * 1_000_000):
                started.release()
                return release.wait(60)
        except TooManyWaitingRequests:
            started.release()
            return False

    futures = []
    for client_key in [*["ada"] * (MAX_WAITS_PER_CLIENT + 1), "bob"]:
        futures.append(submit_call(pool, client_key, compute_large_result))
        started.acquire()
    release.set()
    assert [future.result(60) for future in futures[-3:]] == [True, False, True]


def test_backlog_of_one_client_does_not_delay_another():
    pool, order = RequestPool(), []
    releases, started = [threading.Event() for _ in range(REQUEST_THREAD_COUNT)], threading.Semaphore(0)
    for release in releases:
        pool.submit_task("ada", lambda release=release: (started.release(), release.wait(60)))
        started.acquire()
    futures = [submit_call(pool, key, lambda key=key: order.append(key)) for key in [*["ada"] * 50, "bob"]]
    releases[0].set()
    for future in futures:
        future.result(60)
    for release in releases:
        release.set()
    assert order.index("bob") == 1
