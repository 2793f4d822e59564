"""Read-only access to the vector index. `embedding` downloads the model and writes the vectors."""

import logging
import re
import sqlite3
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from threading import Lock

import numpy as np
import orjson
from django.conf import settings

from registry.search.attribute_cache import Mask, ServerAttributes, compute_text_digest
from registry.search.keywords.reader import get_search_directory
from registry.search.tokenizer import STOP_WORDS, split_cased_words
from registry.search.vectors.model import EmbeddingModel, ModelFiles, ModelUnavailableError, Vector, normalize_vector
from registry.search.vectors.storage import ServerEmbeddings, VectorBlocks, compute_cosines

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1  # Increment when the embedded sentences or the file layout change.
MAX_QUERY_TOKENS = 56
MAX_QUERY_PARTS = 3
MAX_PART_TOKENS = 30
_model_lock = Lock()
_CLAUSE_END = re.compile(r"[.?!;]\s|\n|\b(?:and|then)\b")


class VectorPaths:
    """The files of one model's vector index."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.manifest = directory / "model.json"  # The paths of the model's files, and its dimensions.
        self.error_file = directory / "problem.txt"  # The last error in loading the model, for the admin.
        self.embeddings = directory / "gists"
        self.blocks = directory / "blocks.sqlite3"

    @classmethod
    def from_settings(cls) -> "VectorPaths | None":
        source = settings.PLAZA_EMBEDDING_MODEL.strip()
        name = f"vectors-{FORMAT_VERSION}-{compute_text_digest(source):x}"
        return cls(get_search_directory() / name) if source else None

    def read_manifest(self) -> tuple[ModelFiles, int] | None:
        """Return None if the manifest is missing or invalid, or if the model's files no longer exist."""
        try:
            manifest = orjson.loads(self.manifest.read_bytes())
            files = ModelFiles(manifest["weights"], manifest["tokenizer"])
            return (files, manifest["dimensions"]) if Path(files.weights).exists() else None
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def get_dimensions(self) -> int:
        manifest = self.read_manifest()
        return manifest[1] if manifest else 0


class VectorIndex:
    def __init__(self, paths: VectorPaths, files: ModelFiles, dimensions: int) -> None:
        self.files = files
        self.embeddings = ServerEmbeddings(paths.embeddings, dimensions)
        self._blocks = VectorBlocks(paths.blocks, dimensions)
        self._lock = Lock()

    def get_embedded_mask(self, attributes: ServerAttributes) -> Mask:
        """Return the visible servers whose embedding is for their current metadata."""
        embedded_keys = self.embeddings.get_column("metadata_key", len(attributes))
        return (embedded_keys == attributes["metadata_key"]) & attributes.is_visible

    def is_known_word(self, word: str) -> bool:
        """Return True if `word` is a single token, as the common words of the model's language are."""
        model = get_model(self.files)
        return model is not None and len(model.tokenize_text(word)) == 3

    def embed_query(self, text: str, word_count: int, has_matches: bool) -> Vector | None:
        """Return None for a query that the model cannot interpret. `has_matches` is True if a keyword matched."""
        model = get_model(self.files)
        if model is None:
            return None
        # Random text is always near some server. A known word is 1 or 2 tokens, and the model adds 2 delimiter tokens.
        token_count = len(model.tokenize_text(text[:500])) - 2
        if not token_count or (not has_matches and token_count > 1.5 * max(word_count, len(text.split()))):
            return None
        return _embed_query_parts(model, text)

    def compute_block_cosines(self, keys: Iterable[int], query_vectors: Vector) -> dict[int, Vector]:
        """Return the cosine of each vector in the blocks with `keys`. Missing blocks are omitted."""
        try:
            with self._lock:
                blocks = self._blocks.read_blocks(keys)
        except (sqlite3.DatabaseError, ValueError):
            return {}  # The embedding job rebuilds a corrupt database.
        if not blocks:
            return {}
        rows = np.frombuffer(b"".join(block.data for block in blocks.values()), next(iter(blocks.values())).dtype)
        cosines = compute_cosines(rows["vector"], rows["scale"], query_vectors)
        bounds = pairwise(accumulate(map(len, blocks.values()), initial=0))
        return {key: cosines[start:end] for key, (start, end) in zip(blocks, bounds, strict=True)}


def get_vector_index() -> VectorIndex | None:
    """Return the current vector index, or None if it does not exist."""
    paths = VectorPaths.from_settings()
    if paths is None:
        return None
    try:
        table, blocks, manifest = paths.embeddings.stat(), paths.blocks.stat(), paths.manifest.stat()
        return _open_index(paths.directory, table.st_ino, table.st_size, blocks.st_ino, manifest.st_mtime_ns)
    except (OSError, sqlite3.DatabaseError):
        return None


@lru_cache(maxsize=1)
def _open_index(directory: Path, *file_stamps: int) -> VectorIndex | None:
    paths = VectorPaths(directory)
    manifest = paths.read_manifest()
    return VectorIndex(paths, *manifest) if manifest else None


def get_model(files: ModelFiles) -> EmbeddingModel | None:
    with _model_lock:  # Otherwise concurrent threads would each load a copy.
        return _load_model(files)


@lru_cache(maxsize=1)
def _load_model(files: ModelFiles) -> EmbeddingModel | None:
    try:
        return EmbeddingModel(files)
    except ModelUnavailableError as error:
        logger.warning("Search uses keywords only. %s", error)
        return None


@lru_cache(maxsize=256)  # Pagination and filtering repeat a query.
def _embed_query_parts(model: EmbeddingModel, text: str) -> Vector:
    """Return one row for the whole text and one for each clause, because a task often needs several servers."""
    if len(model.tokenize_text(text[:500])) <= MAX_QUERY_TOKENS:
        clauses = [clause for clause in _CLAUSE_END.split(text) if len(_get_content_words(clause)) > 1]
        texts = [text, *clauses] if 1 < len(clauses) <= MAX_QUERY_PARTS else [text]
        return np.array(list(map(model.embed_text, texts)))
    # Inference time depends on the token count, so a long text loses its stop words and numbers, and is truncated.
    words = _get_content_words(text[:2000])[: MAX_QUERY_PARTS * MAX_PART_TOKENS * 3 // 4] or [text]
    size = -(-len(words) // MAX_QUERY_PARTS)
    texts = [" ".join(words[start : start + size]) for start in range(0, len(words), size)]
    parts = [model.embed_text(part, MAX_PART_TOKENS) for part in texts]
    return np.array([normalize_vector(np.sum(parts, axis=0)), *parts])


def _get_content_words(text: str) -> list[str]:
    return [word for word in split_cased_words(text) if word.lower() not in STOP_WORDS and not word.isdigit()]
