"""Fits the category classifier: `python -m registry.search.categories.fit SERVERS.jsonl.gz`. Does not import Django.

Each input line has a `name` (`owner/repository`), a `description` and a `category`.
"""

import gzip
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

from registry.search import names
from registry.search.categories import classifier
from registry.search.categories.classifier import Classifier, compute_kernel, extract_features
from registry.search.categories.topics import TOPICS
from registry.search.vectors.model import EmbeddingModel, Vector, fetch_model_files
from registry.search.vectors.storage import quantize_vectors


@dataclass(frozen=True)
class Example:
    sentence: str
    vector: Vector
    category: str


def load_labeled_examples(path: Path, model: EmbeddingModel) -> list[Example]:
    examples = []
    with gzip.open(path) as lines:
        for server in map(orjson.loads, lines):
            sentence = f"{names.get_display_name('io.github.' + server['name'], '')}: {server['description']}"
            examples.append(Example(sentence, model.embed_text(sentence), server["category"]))
    return examples


def build_topic_examples(model: EmbeddingModel) -> list[Example]:
    return [Example(text, model.embed_text(text), key) for key, topics in TOPICS.items() for text in topics.split("; ")]


def fit_classifier(examples: Sequence[Example]) -> Classifier:
    """Fit one-vs-rest kernel ridge regression, which has a closed-form solution."""
    categories = list(TOPICS)
    targets = np.eye(len(categories), dtype=np.float32)[[categories.index(example.category) for example in examples]]
    # Compensates for the bias of regression towards large categories.
    targets *= (targets.sum(axis=0) / targets.sum(axis=0).mean()) ** -0.2

    term_sets = [extract_features(example.sentence) for example in examples]
    document_frequency = Counter(term for terms in term_sets for term in terms)
    vocabulary = {term: index for index, term in enumerate(sorted(document_frequency))}
    idf = np.array([np.log(len(examples) / document_frequency[term]) + 1 for term in vocabulary], np.float32)
    features = np.zeros((len(examples), len(vocabulary)), np.float32)
    for row, terms in zip(features, term_sets, strict=True):
        indexes = [vocabulary[term] for term in terms]
        row[indexes] = idf[indexes] / np.linalg.norm(idf[indexes])

    vectors = np.array([example.vector for example in examples])
    term_kernel, identity = features @ features.T, np.eye(len(examples), dtype=np.float32)
    term_solution = np.linalg.solve(term_kernel + identity, targets)
    joint_solution = np.linalg.solve(0.5 * term_kernel + compute_kernel(vectors, vectors) + 0.7 * identity, targets)
    return Classifier(
        categories=np.array(categories),
        vocabulary=np.array(list(vocabulary)),
        idf=idf,
        term_weights=(features.T @ term_solution).astype(np.float16),
        joint_term_weights=(0.5 * features.T @ joint_solution).astype(np.float16),
        examples=quantize_vectors(vectors)[0],
        example_weights=joint_solution.astype(np.float16),
    )


if __name__ == "__main__":
    embedding_model = EmbeddingModel(fetch_model_files(classifier.EMBEDDING_MODEL))
    labeled_examples = load_labeled_examples(Path(sys.argv[1]), embedding_model)
    fit_classifier(labeled_examples + build_topic_examples(embedding_model)).save(classifier.WEIGHTS_PATH)
