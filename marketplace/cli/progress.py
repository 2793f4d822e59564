"""Progress on standard error: bars in a terminal, and otherwise a line every `LOG_INTERVAL_SECONDS`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

LOG_INTERVAL_SECONDS = 10
RECORDS_PER_UPDATE = 200


class ProgressTask:
    """A progress bar that is hidden until its first update."""

    def __init__(self, display: "Progress", label: str) -> None:
        self._display, self._label, self._logged_at = display, label, time.monotonic()
        self._task_id = display.add_task(label, total=None, visible=False, start=False)

    def show_count(self, completed: int, total: int) -> None:
        self.show_status(f"{completed:,} of {total:,}", completed, total)

    def show_status(self, status: str, completed: int | None = None, total: int | None = None) -> None:
        description = f"{self._label}: {status}"
        self._display.start_task(self._task_id)
        self._display.update(self._task_id, description=description, completed=completed, total=total, visible=True)
        if self._display.disable and time.monotonic() - self._logged_at > LOG_INTERVAL_SECONDS:
            self._logged_at = time.monotonic()
            print_message(description)


def create_display() -> "Progress":
    from rich.console import Console  # Imported here, because `plaza --help` imports every command.
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)


@contextmanager
def show_progress(label: str) -> Iterator[ProgressTask]:
    with create_display() as display:
        yield ProgressTask(display, label)


def print_message(message: str) -> None:
    """Much faster than `Console.print`. A visible progress bar intercepts `sys.stderr`."""
    sys.stderr.write(f"{message}\n")
