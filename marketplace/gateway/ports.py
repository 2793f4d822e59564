"""Guards the port of a locally listening package. Any process on that port would receive its secrets and calls."""

import select
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

from marketplace.client.api_client import is_loopback_url
from marketplace.client.exceptions import ClientError
from marketplace.client.profile import ProfileServer
from marketplace.client.state_directory import StateDirectory, compute_digest

# A package that has just been stopped may hold its port this long.
RELEASE_TIMEOUT_SECONDS = 2


class LocalPort:
    def __init__(self, state_directory: StateDirectory, server: ProfileServer, url: str) -> None:
        self._directory, self.server, self.url = state_directory, server, url
        try:
            parts = urlsplit(url)
            self.hostname, self.number = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            raise ClientError(f"{server.name} cannot be started. Its URL is not valid.") from None
        self._record_name = f"port-{self.number}"

    @contextmanager
    def claim_port(self) -> Iterator[bool]:
        """Yield True if this process must start the package, or False if another host runs an identical one."""
        if not is_loopback_url(self.url) and self.hostname != "0.0.0.0":
            yield True
            return
        server = self.server
        owner_record = {"holder": compute_digest([server.name, server.document, server.connection_id, server.values])}
        with ExitStack() as stack:
            with self._directory.acquire_lock("ports"):
                is_owner = stack.enter_context(self._directory.try_lock(self._record_name))
                is_shared = not is_owner and self._directory.read_record(self._record_name) == owner_record
                if is_owner and self._wait_until_free():
                    self._directory.write_record(self._record_name, owner_record)
                elif not is_shared:
                    raise ClientError(f"{server.name} cannot be started. Port {self.number} is already in use.")
            yield is_owner

    def is_abandoned(self) -> bool:
        with self._directory.acquire_lock("ports"), self._directory.try_lock(self._record_name) as is_free:
            return is_free

    def is_accepting(self) -> bool:
        """Docker accepts and closes connections before the container listens. A real server waits for the request."""
        with suppress(OSError), self._open_connection() as connection:
            return not select.select([connection], [], [], 0.1)[0]
        return False

    def _wait_until_free(self) -> bool:
        deadline = time.monotonic() + RELEASE_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            try:
                self._open_connection().close()
            except OSError:
                return True
            time.sleep(0.1)
        return False

    def _open_connection(self) -> socket.socket:
        return socket.create_connection((self.hostname, self.number), 2)
