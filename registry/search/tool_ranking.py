"""Scores the tools of one server by keywords. Does not import Django."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from registry.search.tokenizer import get_content_terms, get_index_terms, split_words

TermWeights = Mapping[str, float]  # The alternative terms of one query word, and their weights.

DESCRIPTION_WEIGHT = 0.6


def build_tool_line(name: str, description: str) -> str:
    """Return the input of `score_tools()`: the terms of `name`, a vertical bar, and the terms of `description`."""
    return f" {get_name_terms(name)} | {get_content_terms(description)}"


def get_name_terms(name: str) -> str:
    return f"{get_index_terms(name)} {get_exact_name_term(name)}"


def get_exact_name_term(name: str) -> str:
    """Return the whole name as one term, which is the same for `get_user` and `getUser`."""
    return "=" + "".join(split_words(name))


def score_tools(lines: Sequence[str], query_words: Iterable[TermWeights]) -> dict[int, float]:
    """Return the sum of the matching weights for each line with a match. Only the name has the full weight."""
    totals: dict[int, float] = defaultdict(float)
    text = "".join(lines)
    starts = [0, *accumulate(map(len, lines))]
    for alternatives in query_words:
        max_scores: dict[int, float] = {}
        for term, weight in alternatives.items():
            offset = text.find(f" {term} ")
            while offset >= 0:
                index = bisect_right(starts, offset) - 1
                score = weight if text.find("|", starts[index], offset) < 0 else weight * DESCRIPTION_WEIGHT
                if index not in max_scores or score > max_scores[index]:
                    max_scores[index] = score
                offset = text.find(f" {term} ", starts[index + 1])
        for index, score in max_scores.items():
            totals[index] += score
    # Length normalization: of two tools with the same matches, the shorter one ranks higher.
    return {index: total * (1 - 0.02 * math.log(len(lines[index]))) for index, total in totals.items()}


def compute_idf(document_frequency: int, document_count: int) -> float:
    return math.log(1 + (max(document_count - document_frequency, 0) + 0.5) / (document_frequency + 0.5))
