"""The transport interface, and the idle timeout for waiting on a transport."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio

MAX_MESSAGE_BYTES = 256 * 1024 * 1024


class Transport:
    """A connection to one server. Error messages never quote a URL or a command, which can contain secrets."""

    open_timeout_seconds: float
    close_reason = ""
    is_stateless = False  # HTTP without a session, where only the modern protocol supports input requests
    is_wrong_transport = False
    on_failure: Callable[[str], None]

    def open_streams(self) -> AbstractAsyncContextManager[Any]:
        """Yield the SDK's read and write streams."""
        raise NotImplementedError

    def is_waiting_for_user(self) -> bool:
        return False

    def describe_error(self, error: BaseException) -> str:
        return self.close_reason or "it closed the connection"


class IdleTimeout:
    """Cancels `scope` after `timeout_seconds` without a call to `reset_timer`, unless `is_suspended()` is True."""

    def __init__(self, timeout_seconds: float, is_suspended: Callable[[], bool]) -> None:
        self.timeout_seconds, self.is_suspended = timeout_seconds, is_suspended
        self.scope = anyio.CancelScope()
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(timeout_seconds, self._on_expiry)

    def reset_timer(self) -> None:
        self._timer.cancel()
        self._timer = self._loop.call_later(self.timeout_seconds, self._on_expiry)

    def stop(self) -> None:
        self._timer.cancel()

    def _on_expiry(self) -> None:
        if self.is_suspended():
            self.reset_timer()
        else:
            self.scope.cancel()
