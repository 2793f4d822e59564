"""This process's view of the keyword index, compared with the change log before each use."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db import connection
from filelock import FileLock

from registry.search import attribute_cache
from registry.search.attribute_cache import ServerAttributes
from registry.search.keywords import index
from registry.search.keywords.index import FORMAT_VERSION, KeywordIndex, ProgressCallback

logger = logging.getLogger(__name__)

MAX_SYNCHRONOUS_SERVERS = 3000  # A request indexes up to this many servers itself, which takes 1 to 2 seconds.
LOCK_TIMEOUT_SECONDS = 10
RETRY_SECONDS = 2


@dataclass(frozen=True)
class IndexView:
    attributes: ServerAttributes
    keyword_index: KeywordIndex
    pending_ids: Sequence[int] = ()  # Servers whose document in `keyword_index` is stale.


class IndexWriteError(OSError):
    """The keyword index cannot be written, for example because the disk is full."""


_lock = threading.Lock()
_view: IndexView | None = None
_retry_at = 0.0
_writer_thread: threading.Thread | None = None
_is_failing = False


def get_search_directory() -> Path:
    return Path(settings.PLAZA_DATA_DIR) / "search"


def get_keyword_directory() -> Path:
    return get_search_directory() / f"keywords-{FORMAT_VERSION}"


def count_pending_servers() -> int:
    with _lock:
        return len(_refresh_view().pending_ids)


def index_pending_servers(progress: ProgressCallback | None = None) -> None:
    """Index every pending server, without a timeout. Raises `IndexWriteError`."""
    with _lock:
        view = _refresh_view()
    if view.pending_ids:
        _write_pending(view, progress)


def get_search_view() -> IndexView:
    """Return an up-to-date view. If updating would take too long, return the documents that are indexed so far."""
    global _view, _retry_at
    with _lock:
        is_backing_off = _view and _view.pending_ids and time.monotonic() < _retry_at
        if _view and is_backing_off and _view.keyword_index.is_current(get_keyword_directory()):
            return IndexView(attribute_cache.get_attributes(), _view.keyword_index, _view.pending_ids)
        view = _refresh_view()
        started_at = time.monotonic()
        if len(view.pending_ids) > MAX_SYNCHRONOUS_SERVERS:
            _write_in_background()
        elif view.pending_ids:
            with suppress(IndexWriteError):
                view = _view = IndexView(view.attributes, _write_pending(view, is_request=True))
        # Back off, so that a blocked writer does not delay every request.
        now = time.monotonic()
        _retry_at = now + RETRY_SECONDS * (1 + 3 * (now - started_at)) if view.pending_ids else 0
        return view


def get_view_for_server(server_id: int) -> IndexView:
    """Update the index only if `server_id` is pending, so that a server's page is not delayed by other servers."""
    with _lock:
        view = _refresh_view()
    return get_search_view() if server_id in view.pending_ids else view


def _refresh_view() -> IndexView:
    """Compare the index with the attributes. This writes nothing, so it never waits for another process."""
    global _view
    with attribute_cache.lock:
        attributes = attribute_cache.get_attributes()
        candidate_ids, attributes.changed_ids = attributes.changed_ids, set()
    previous, _view = _view, None  # After an exception, the next call compares every server.
    directory, keyword_index = get_keyword_directory(), previous.keyword_index if previous else None
    if previous is None or previous.keyword_index.directory != directory:
        candidate_ids = None
    elif candidate_ids is not None:
        candidate_ids.update(previous.pending_ids)
    if keyword_index is None or not keyword_index.is_current(directory):
        keyword_index = index.open_index(directory, keyword_index)
    elif candidate_ids == set():
        _view = IndexView(attributes, keyword_index)
        return _view
    _view = IndexView(attributes, keyword_index, keyword_index.find_stale_ids(attributes, candidate_ids))
    return _view


def _write_pending(view: IndexView, progress: ProgressCallback | None = None, is_request: bool = False) -> KeywordIndex:
    """Write the stale documents, one process at a time. `is_request` limits the wait and the document count."""
    global _is_failing
    directory = get_keyword_directory()
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_suffix(".lock"), timeout=LOCK_TIMEOUT_SECONDS if is_request else -1):
            keyword_index = index.open_or_create_index(directory, view.keyword_index)
            if stale_ids := keyword_index.find_stale_ids(view.attributes, set(view.pending_ids)):
                if is_request and len(stale_ids) > MAX_SYNCHRONOUS_SERVERS:
                    raise TimeoutError(f"{len(stale_ids)} servers are too many to index during a request")
                index.write_documents(directory, stale_ids, progress)
                keyword_index = KeywordIndex(directory, keyword_index)
    except (OSError, ValueError) as error:  # tantivy reports a full disk as a ValueError.
        if not _is_failing and not isinstance(error, TimeoutError):
            logger.error("The search index cannot be written and is out of date: %s", error)
            _is_failing = True
        raise IndexWriteError(str(error)) from error
    _is_failing = False
    return keyword_index


def _write_in_background() -> None:
    """This machine may have no worker. If it has one, the thread waits for its lock and then has nothing to write."""
    global _writer_thread

    def write_index() -> None:
        with closing(connection), suppress(IndexWriteError):
            index_pending_servers()

    if not (_writer_thread and _writer_thread.is_alive()):
        _writer_thread = threading.Thread(target=write_index, name="search-index", daemon=True)
        _writer_thread.start()
