"""Ranks tools with BM25, because a model's query is often a whole task in which few terms matter.

The site's tool ranking compares the tools of one server. Across servers it would favor long descriptions.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from registry.search.tokenizer import get_index_terms, get_query_terms
from registry.search.tool_ranking import compute_idf, get_exact_name_term, get_name_terms

BM25_K1, BM25_B = 1.2, 0.75
NAME_WEIGHT = 2
# Each further tool of one server scores less, because a task often needs several servers.
SAME_SERVER_DECAY = 0.9


class ToolIndex:
    """An index of `(server, name, description)` tuples."""

    def __init__(self, tools: Sequence[tuple[str, str, str]]) -> None:
        self._servers = [server for server, _, _ in tools]
        documents = [
            Counter(
                (f"{get_index_terms(server)} {get_name_terms(name)} " * NAME_WEIGHT + get_index_terms(text)).split()
            )
            for server, name, text in tools
        ]
        average_length = sum(document.total() for document in documents) / max(1, len(documents))
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        for index, document in enumerate(documents):
            length_norm = BM25_K1 * (1 - BM25_B + BM25_B * document.total() / average_length)
            for term, count in document.items():
                self._postings[term][index] = count / (count + length_norm)

    def search_tools(self, query: str, limit: int) -> list[int]:
        """Return the indexes of the best matches, best first."""
        scores: dict[int, float] = defaultdict(float)
        for term in [*get_query_terms(query), get_exact_name_term(query)]:
            postings = self._postings.get(term, {})
            idf = compute_idf(len(postings), len(self._servers))
            for index, weight in postings.items():
                scores[index] += weight * idf
        counts_by_server: Counter[str] = Counter()
        for index in sorted(scores, key=lambda index: (-scores[index], index)):
            scores[index] *= SAME_SERVER_DECAY ** counts_by_server[self._servers[index]]
            counts_by_server[self._servers[index]] += 1
        return sorted(scores, key=lambda index: (-scores[index], index))[:limit]
