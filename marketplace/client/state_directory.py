"""The directory in which the CLI stores its state."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from marketplace.client.exceptions import ClientError
from registry.files import write_atomically

FORMAT_VERSION = 1
LOCK_TIMEOUT_SECONDS = 60
_CANONICAL_ENCODER = json.JSONEncoder(sort_keys=True, default=repr)


@dataclass(frozen=True)
class StateDirectory:
    """Named JSON records that only their owner can read."""

    path: Path
    # Whether --home was passed. Suggested commands must then pass it too.
    is_from_option: bool = field(default=False, compare=False)

    @classmethod
    def from_option(cls, path: Path | None = None) -> "StateDirectory":
        if custom_path := path or os.environ.get("PLAZA_CLIENT_DIR"):
            return cls(Path(custom_path).expanduser().absolute(), is_from_option=path is not None)
        import platformdirs

        return cls(platformdirs.user_state_path("plaza-client", appauthor=False))

    def read_record(self, name: str, raise_on_corruption: bool = False) -> dict[str, Any]:
        """Return {} if the record is missing, or if it is corrupt and `raise_on_corruption` is false."""
        path = self.path / f"{name}.json"
        try:
            record = json.loads(path.read_bytes())
            if not isinstance(record, dict) or not isinstance(record.get("version"), int):
                raise ValueError("the field `version` is missing")
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise ClientError(f"Cannot read {path}: {error.strerror}.") from None
        except ValueError as error:
            if raise_on_corruption:
                raise ClientError(f"{path} is corrupt: {error}. Fix or delete the file.") from None
            return {}
        if record.pop("version") > FORMAT_VERSION:
            raise ClientError(f"{path} was written by a newer version of Plaza. Upgrade the CLI.")
        return record

    def write_record(self, name: str, record: dict[str, Any]) -> None:
        self.write_bytes(f"{name}.json", json.dumps({"version": FORMAT_VERSION, **record}).encode())

    def write_bytes(self, name: str, content: bytes) -> Path:
        path = self.path / name
        with self._prepare_write(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)
        return path

    @contextmanager
    def acquire_lock(self, name: str) -> Iterator[None]:
        """The operating system releases the lock if the process dies."""
        with self.try_lock(name, LOCK_TIMEOUT_SECONDS) as is_acquired:
            if not is_acquired:
                raise ClientError(f"Timed out after {LOCK_TIMEOUT_SECONDS} s waiting for {self.path / name}.lock.")
            yield

    @contextmanager
    def try_lock(self, name: str, timeout_seconds: float = 0) -> Iterator[bool]:
        """Yield whether the lock was acquired within `timeout_seconds`."""
        from filelock import FileLock, Timeout

        path = self.path / f"{name}.lock"
        acquire_lock = FileLock(path, timeout=timeout_seconds, thread_local=False)
        with self._prepare_write(path), suppress(Timeout):
            acquire_lock.acquire()
        try:
            yield acquire_lock.is_locked
        finally:
            acquire_lock.release()

    @contextmanager
    def _prepare_write(self, path: Path) -> Iterator[None]:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise ClientError(f"Cannot write {path}: {error.strerror}.") from None


def compute_digest(value: Any) -> str:
    """Hash bytes, or JSON-compatible data regardless of key order."""
    content = value if isinstance(value, bytes) else _CANONICAL_ENCODER.encode(value).encode()
    return sha256(content).hexdigest()[:24]
