"""Computes missing embeddings: first for the metadata of every server, then for the tools."""

import logging
import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from django.conf import settings
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from registry.files import write_atomically
from registry.search import attribute_cache, documents
from registry.search.attribute_cache import Ids, ServerAttributes, compute_text_digest
from registry.search.keywords.index import ProgressCallback
from registry.search.vectors.model import EmbeddingModel, ModelUnavailableError, fetch_model_files, normalize_vector
from registry.search.vectors.reader import VectorPaths
from registry.search.vectors.storage import ServerEmbeddings, VectorBlocks, decode_block

logger = logging.getLogger(__name__)

MAX_EMBEDDED_TOOLS = 128  # Per server. Further tools are found only by keyword.
BATCH_SIZE = 50
RETRY_SECONDS = 600

_models: dict[Path, EmbeddingModel] = {}


@dataclass(frozen=True)
class Backlog:
    metadata_ids: Ids  # Visible servers whose metadata has no embedding.
    tools_ids: Ids  # Visible servers whose tools have no embeddings.

    @classmethod
    def from_attributes(cls, attributes: ServerAttributes, embeddings: ServerEmbeddings) -> "Backlog":
        is_metadata_stale = embeddings.get_column("metadata_key", len(attributes)) != attributes["metadata_key"]
        # Embedding the metadata resets `tools_key`, so the tools of those servers are also pending.
        tools_keys = np.where(is_metadata_stale, 0, embeddings.get_column("tools_key", len(attributes)))
        masks = (is_metadata_stale, tools_keys != attributes["tools_key"])
        return cls(*(np.flatnonzero(attributes.is_visible & mask) for mask in masks))

    def __len__(self) -> int:
        return len(self.metadata_ids) + len(self.tools_ids)

    def iter_documents(self) -> Iterator[tuple[documents.SearchDocument, bool]]:
        """Yield each document, and whether to embed its tools."""
        for ids, with_tools in ((self.metadata_ids, False), (self.tools_ids, True)):
            for start in range(0, len(ids), BATCH_SIZE):
                for document in documents.load_documents(ids[start : start + BATCH_SIZE].tolist()):
                    yield document, with_tools


def embed_backlog(
    timeout_seconds: float = np.inf, progress: ProgressCallback | None = None, is_background: bool = False
) -> bool:
    """Embed for up to `timeout_seconds`. Return True if servers remain. Raises `ModelUnavailableError`.

    With `is_background`, an unavailable model is retried after `RETRY_SECONDS`, and a held lock raises `Timeout`.
    """
    paths = VectorPaths.from_settings()
    if paths is None or not attribute_cache.get_attributes().is_visible.any():
        return False
    if is_background and paths.error_file.exists() and time.time() - paths.error_file.stat().st_mtime < RETRY_SECONDS:
        return False
    paths.directory.mkdir(parents=True, exist_ok=True)
    with FileLock(paths.directory.with_suffix(".lock"), blocking=not is_background):
        try:
            return _write_backlog(paths, time.monotonic() + timeout_seconds, progress)
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError) and "no such" not in str(error):
                raise  # For example a full disk, which a rebuild does not fix.
            logger.warning("The vector index is corrupt and will be rebuilt: %s", error)
            shutil.rmtree(paths.directory)
            paths.directory.mkdir()
            return _write_backlog(paths, time.monotonic() + timeout_seconds, progress)


def prune_vectors() -> None:
    """Delete the vector blocks that no server refers to."""
    paths = VectorPaths.from_settings()
    if paths is None or not paths.get_dimensions() or not paths.blocks.exists():
        return
    with suppress(Timeout), FileLock(paths.directory.with_suffix(".lock"), blocking=False):
        attributes = attribute_cache.get_attributes()
        embeddings = ServerEmbeddings(paths.embeddings, paths.get_dimensions())
        embedded_keys = embeddings.get_column("tools_key", len(attributes))
        used_keys = [attributes["metadata_key"], attributes["tools_key"], embedded_keys]
        with closing(VectorBlocks(paths.blocks, paths.get_dimensions())) as blocks:
            blocks.delete_unused(set(np.concatenate(used_keys).tolist()))


def _write_backlog(paths: VectorPaths, deadline: float, progress: ProgressCallback | None) -> bool:
    dimensions, attributes = paths.get_dimensions() or _load_model(paths).dimensions, attribute_cache.get_attributes()
    if not paths.blocks.exists():
        paths.embeddings.unlink(missing_ok=True)
    with closing(VectorBlocks(paths.blocks, dimensions)) as blocks:
        blocks.create_table()
        embeddings = ServerEmbeddings(paths.embeddings, dimensions, capacity=len(attributes))
        if not (backlog := Backlog.from_attributes(attributes, embeddings)):
            return False
        writer = _EmbeddingWriter(_load_model(paths), embeddings, blocks)
        for written_count, (document, with_tools) in enumerate(backlog.iter_documents(), 1):
            writer.write_embedding(document, with_tools)
            if progress:
                progress(written_count, len(backlog))
            if time.monotonic() > deadline:
                return written_count < len(backlog)
    return False


def _load_model(paths: VectorPaths) -> EmbeddingModel:
    """Load the model, downloading it if necessary, and write the manifest that the web processes read."""
    if paths.directory not in _models or not paths.get_dimensions():
        try:
            files = fetch_model_files(settings.PLAZA_EMBEDDING_MODEL.strip())
            model = _models[paths.directory] = EmbeddingModel(files)
        except ModelUnavailableError as error:
            paths.error_file.write_text(str(error), encoding="utf-8")
            raise
        write_atomically(paths.manifest, orjson.dumps(asdict(files) | {"dimensions": model.dimensions}))
        paths.error_file.unlink(missing_ok=True)
    return _models[paths.directory]


@dataclass
class _EmbeddingWriter:
    model: EmbeddingModel
    embeddings: ServerEmbeddings
    blocks: VectorBlocks

    def write_embedding(self, document: documents.SearchDocument, with_tools: bool) -> None:
        embedding = decode_block(self._ensure_block(document.metadata_key, [document.sentence]))[0]
        tools_key = document.tools_key if with_tools else 0
        if tools_key:
            sentences = [tool.sentence for tool in document.tools[:MAX_EMBEDDED_TOOLS]]
            tools = self._ensure_block(tools_key, sentences, self.embeddings.get_key("tools_key", document.id))
            embedding = normalize_vector(embedding + normalize_vector(decode_block(tools).sum(axis=0)))
        self.blocks.commit_blocks()
        self.embeddings.write_embedding(document.id, embedding, document.metadata_key, tools_key)

    def _ensure_block(self, key: int, sentences: Sequence[str], previous_key: int = 0) -> NDArray[Any]:
        """Return the block for `key`. Only sentences that are not in the block for `previous_key` are embedded."""
        blocks = self.blocks.read_blocks([key, previous_key])
        if key in blocks:
            return blocks[key]
        vectors = {}
        for previous_block in blocks.values():
            vectors = dict(zip(previous_block["text"].tolist(), decode_block(previous_block), strict=True))
        digests = list(map(compute_text_digest, sentences))
        for digest, sentence in zip(digests, sentences, strict=True):
            if digest not in vectors:
                vectors[digest] = self.model.embed_text(sentence)
        return self.blocks.write_block(key, [(digest, vectors[digest]) for digest in digests])
