"""The state of this machine's search index, for the admin, the metrics and `plaza index`."""

from dataclasses import dataclass

import numpy as np
from django.conf import settings
from django.utils.translation import gettext as _

from registry.search import attribute_cache
from registry.search.keywords import reader
from registry.search.vectors.embedding import Backlog
from registry.search.vectors.reader import VectorPaths, get_vector_index


@dataclass(frozen=True)
class IndexStatus:
    """The field names are the keys of `plaza index --json`."""

    position: int  # The change-log offset of this process.
    servers: int  # The number of visible servers.
    words_waiting: int  # The number of servers that are stale in the keyword index.
    model: str
    servers_embedded: int
    tool_lists: int  # The number of servers with a snapshot.
    tool_lists_embedded: int
    vectors_off: str  # The reason why search uses keywords only, or "".


def get_index_status() -> IndexStatus:
    """This neither writes the index nor loads the model."""
    attributes, vector_index = attribute_cache.get_attributes(), get_vector_index()
    servers = int(np.count_nonzero(attributes.is_visible))
    tool_lists = int(np.count_nonzero(attributes["tools_key"][attributes.is_visible]))
    backlog = Backlog.from_attributes(attributes, vector_index.embeddings) if vector_index else None
    servers_embedded = servers - len(backlog.metadata_ids) if backlog is not None else 0
    return IndexStatus(
        position=attribute_cache.get_change_offset(),
        servers=servers,
        words_waiting=reader.count_pending_servers(),
        model=settings.PLAZA_EMBEDDING_MODEL.strip(),
        servers_embedded=servers_embedded,
        tool_lists=tool_lists,
        tool_lists_embedded=max(0, tool_lists - len(backlog.tools_ids)) if backlog is not None else 0,
        vectors_off=_describe_missing_vectors(servers_embedded),
    )


def _describe_missing_vectors(embedded_count: int) -> str:
    paths = VectorPaths.from_settings()
    if paths is None:
        return _("PLAZA_EMBEDDING_MODEL is empty.")
    if paths.error_file.exists():
        return paths.error_file.read_text(encoding="utf-8", errors="replace")
    return "" if embedded_count else _("No vectors exist yet. The worker or `plaza index` will create them.")
