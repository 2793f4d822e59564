"""Logging to standard error, which hosts store in their logs."""

import logging
import sys
from contextlib import suppress

from registry.text import escape_for_terminal


def disable_library_logging() -> None:
    """The SDK and the HTTP clients log URLs and headers, which can contain secrets."""
    logging.disable()


def log_warning(message: str) -> None:
    with suppress(OSError):
        sys.stderr.write(f"plaza: {escape_for_terminal(message.strip())}\n")
        sys.stderr.flush()
