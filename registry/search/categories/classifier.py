"""Predicts a category from a server's terms and, if available, its embedding. Does not import Django.

The weights were fitted to servers that the contributors of punkpeye/awesome-mcp-servers categorized; see NOTICE.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.search.tokenizer import STOP_WORDS, get_index_terms
from registry.search.vectors.model import Vector

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")
EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"  # The weights are for this model. With another, only terms are used.
MIN_SCORE = 0.08  # Below this score, the category is `other`.
TOOL_WEIGHT = 0.3
# The keys in `WEIGHTS_PATH` of the fields of `Classifier`, in order.
_ARRAY_KEYS = ("categories", "vocabulary", "rarity", "words_alone", "words_beside", "examples", "example_weights")


def extract_features(text: str) -> set[str]:
    return set(get_index_terms(text).split()) - STOP_WORDS


def compute_kernel(vectors: Vector, examples: Vector) -> Vector:
    """Return the Gaussian kernel of unit vectors."""
    return np.exp(2 * (vectors @ examples.T - 1))


@dataclass
class Classifier:
    categories: NDArray[np.str_]
    vocabulary: NDArray[np.str_]
    idf: NDArray[Any]
    term_weights: NDArray[Any]  # Shape (term, category), for a server without an embedding.
    joint_term_weights: NDArray[Any]  # The same shape, for a server with an embedding.
    examples: NDArray[np.int8]  # Quantized embeddings.
    example_weights: NDArray[Any]  # Shape (example, category).

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **dict(zip(_ARRAY_KEYS, astuple(self), strict=True)))

    def classify_server(self, sentence: str, tool_names: Sequence[str] = (), vector: Vector | None = None) -> str:
        sentence_terms = extract_features(sentence)
        tool_terms = extract_features(" ".join(tool_names)) - sentence_terms
        # All tool terms together weigh no more than the description.
        tool_weight = min(TOOL_WEIGHT, (len(sentence_terms) / (len(tool_terms) or 1)) ** 0.5)
        weights = dict.fromkeys(tool_terms, tool_weight) | dict.fromkeys(sentence_terms, 1)
        known_terms = [term for term in weights if term in self._term_indexes]
        indexes = [self._term_indexes[term] for term in known_terms]
        features = self.idf[indexes] * np.array([weights[term] for term in known_terms], np.float32)
        features /= np.linalg.norm(features) or 1
        if vector is None:
            scores = features @ self.term_weights[indexes]
        else:
            vector_scores = compute_kernel(vector, self._unit_examples) @ self._float_example_weights
            scores = features @ self.joint_term_weights[indexes] + vector_scores
        return str(self.categories[scores.argmax()]) if scores.max() >= MIN_SCORE else "other"

    @cached_property
    def _term_indexes(self) -> dict[str, int]:
        return {term: index for index, term in enumerate(self.vocabulary.tolist())}

    @cached_property
    def _unit_examples(self) -> Vector:
        examples = self.examples.astype(np.float32)
        return examples / np.linalg.norm(examples, axis=1, keepdims=True)

    @cached_property
    def _float_example_weights(self) -> Vector:
        return self.example_weights.astype(np.float32)


@cache
def load_classifier() -> Classifier:
    with np.load(WEIGHTS_PATH) as arrays:
        return Classifier(*(arrays[key] for key in _ARRAY_KEYS))
