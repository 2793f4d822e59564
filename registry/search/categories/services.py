"""Predicts the category of each server that has no manual one, whenever its text or embedding changes."""

from pathlib import Path

import numpy as np
from django.conf import settings
from filelock import FileLock

from registry.catalog.services.metadata import set_predicted_categories
from registry.search import attribute_cache, documents
from registry.search.attribute_cache import Ids
from registry.search.categories.classifier import EMBEDDING_MODEL, load_classifier
from registry.search.keywords.index import ProgressCallback
from registry.search.keywords.reader import get_search_directory
from registry.search.vectors.model import normalize_vector
from registry.search.vectors.reader import get_vector_index

BATCH_SIZE = 500


def categorize_servers(limit: int | None = None, progress: ProgressCallback | None = None) -> bool:
    """Categorize at most `limit` servers. Return True if more are pending."""
    attributes = attribute_cache.get_attributes()
    vectors = get_vector_index() if settings.PLAZA_EMBEDDING_MODEL.strip() == EMBEDDING_MODEL else None
    input_keys = attributes["metadata_key"] ^ attributes["tools_key"]
    is_embedded = vectors.get_embedded_mask(attributes) if vectors else np.zeros(len(attributes), np.bool_)
    if vectors:
        input_keys ^= np.where(is_embedded, (vectors.embeddings.get_column("tools_key", len(attributes)) >> 1) + 1, 0)
    path = get_search_directory() / "categorised.npy"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        # The input key of each server's last prediction, negated if the prediction was `other`.
        stored_keys = _load_input_keys(path, len(attributes))
        became_manual = attributes["is_category_manual"] & (stored_keys != 0)
        stored_keys[became_manual] = 0
        was_reset = (stored_keys > 0) & attributes.match_filter("category", "other")
        is_stale = (np.abs(stored_keys) != input_keys) | was_reset
        pending_ids = np.flatnonzero(is_stale & attributes.is_visible & ~attributes["is_category_manual"])
        ids = pending_ids[:limit].tolist()
        for start in range(0, len(ids), BATCH_SIZE):
            predictions = {}
            for document in documents.load_documents(ids[start : start + BATCH_SIZE]):
                vector, tool_names = None, [tool.name for tool in document.tools]
                if vectors and is_embedded[document.id]:
                    vector = normalize_vector(vectors.embeddings.read_embeddings(np.array([document.id]))[0])
                predictions[document.id] = load_classifier().classify_server(document.sentence, tool_names, vector)
                stored_keys[document.id] = input_keys[document.id] * (-1 if predictions[document.id] == "other" else 1)
            set_predicted_categories(predictions)
            if progress:
                progress(min(start + BATCH_SIZE, len(ids)), len(ids))
        if ids or became_manual.any():
            np.save(path, stored_keys)
    return len(ids) < len(pending_ids)


def _load_input_keys(path: Path, length: int) -> Ids:
    try:
        stored_keys = np.load(path)[:length]
    except (OSError, ValueError, EOFError):
        return np.zeros(length, np.int64)
    return np.pad(stored_keys, (0, length - len(stored_keys)))
