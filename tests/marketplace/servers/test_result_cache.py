import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

from marketplace.servers.result_cache import ResultCache


def test_concurrent_requests_compute_a_result_once():
    cache, compute_result = ResultCache(max_bytes=10_000), Mock(side_effect=lambda: time.sleep(0.05) or "result")
    with ThreadPoolExecutor(8) as executor:
        assert set(executor.map(lambda _: cache.get_or_compute("key", compute_result), range(8))) == {"result"}
    compute_result.assert_called_once()


def test_least_recently_used_result_is_evicted_at_size_limit():
    cache = ResultCache(max_bytes=10_000)
    for key in "abac":
        cache.get_or_compute(key, lambda: "x" * 4000)
    assert [cache.get_or_compute(key, lambda: "evicted") == "evicted" for key in "acb"] == [False, False, True]
