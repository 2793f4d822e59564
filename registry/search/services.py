"""Updates this machine's keyword index and vector index, and the predicted categories."""

import logging
import os
import shutil
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from django.db import connection
from filelock import Timeout

from registry.search.categories.services import categorize_servers
from registry.search.keywords import reader
from registry.search.keywords.index import ProgressCallback
from registry.search.vectors import embedding
from registry.search.vectors.model import ModelUnavailableError
from registry.search.vectors.reader import VectorPaths

logger = logging.getLogger(__name__)

EMBEDDING_SLICE_SECONDS = 3


def update_index(get_progress_callback: Callable[[str], ProgressCallback]) -> None:
    """Run all index jobs to completion. `get_progress_callback` receives the label of each step."""
    update_keyword_index(get_progress_callback("Keywords"))
    with suppress(ModelUnavailableError):  # `get_index_status()` reports the error.
        embedding.embed_backlog(progress=get_progress_callback("Vectors"))
    categorize_servers(progress=get_progress_callback("Categories"))
    prune_index()


def update_keyword_index(progress: ProgressCallback | None = None) -> None:
    reader.index_pending_servers(progress)


def update_vectors() -> bool:
    """Embed for `EMBEDDING_SLICE_SECONDS` on a low-priority thread. Return True if more servers are pending."""
    with ThreadPoolExecutor(1, "embedding", initializer=_lower_thread_priority) as pool:
        return pool.submit(_embed_time_slice).result()


def prune_index() -> None:
    """Delete unused vectors, and the directories of other models and older formats."""
    embedding.prune_vectors()
    paths = VectorPaths.from_settings()
    for directory in (reader.get_keyword_directory(), paths.directory if paths else None):
        if directory and directory.exists():
            for sibling in directory.parent.glob(f"{directory.name.partition('-')[0]}-*"):
                if sibling != directory and sibling.is_dir():
                    shutil.rmtree(sibling, ignore_errors=True)


def _lower_thread_priority() -> None:
    # Only Linux has per-thread priorities. An unprivileged thread cannot restore its priority.
    if sys.platform == "linux":
        thread_id = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread_id, max(10, os.getpriority(os.PRIO_PROCESS, thread_id)))


def _embed_time_slice() -> bool:
    paths = VectorPaths.from_settings()
    was_logged = paths and paths.error_file.exists()  # An offline site logs the error only once.
    try:
        return embedding.embed_backlog(EMBEDDING_SLICE_SECONDS, is_background=True)
    except Timeout:
        return False  # `plaza index` holds the lock.
    except ModelUnavailableError as error:
        if not was_logged:
            logger.warning("Search uses keywords only. %s", error)
        return False
    finally:
        connection.close()
