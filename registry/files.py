"""Atomic file replacement."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomically(
    path: Path,
    mode: int = 0o600,
    *,
    is_only_writer: bool = False,
    original_stat: os.stat_result | None = None,
    before_replace: Callable[[], None] | None = None,
) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block succeeds.

    With `is_only_writer`, its name is `<path>.partial`, so the next run deletes what a killed process left.
    With `original_stat`, it gets the owner, mode and extended attributes of `path`.
    `before_replace` may raise to cancel the replacement.
    """
    name = f"{path.name}.partial" if is_only_writer else f".{path.name}.{os.urandom(4).hex()}.tmp"
    temporary_path = path.with_name(name)
    try:
        temporary_path.unlink(missing_ok=True)
        with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if original_stat:
            _copy_permissions(path, temporary_path, original_stat)
        if before_replace:
            before_replace()
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with a file that only its owner can read."""
    with open_atomically(path) as file:
        file.write(content)


def _copy_permissions(source: Path, target: Path, source_stat: os.stat_result) -> None:
    if hasattr(os, "chown"):
        # Only root can change the owner. Other users can set a group that they belong to.
        with suppress(PermissionError):
            os.chown(target, source_stat.st_uid if os.geteuid() == 0 else -1, source_stat.st_gid)
    if hasattr(os, "listxattr"):
        with suppress(OSError):
            for name in os.listxattr(source):
                os.setxattr(target, name, os.getxattr(source, name))
    target.chmod(stat.S_IMODE(source_stat.st_mode))
