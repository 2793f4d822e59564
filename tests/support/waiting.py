import inspect
import time


def wait_until(condition, timeout_seconds=90):
    """Return the first true result of `condition()`. The timeout only ends a test that would otherwise hang."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timeout after {timeout_seconds} s: {_describe_condition(condition)}"
        time.sleep(0.1)
    return result


def _describe_condition(condition):
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
