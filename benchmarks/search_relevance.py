"""Measures search relevance on the site in PLAZA_DATA_DIR, after `plaza import` and `plaza index`.

python -m benchmarks.search_relevance tasks QUERIES.jsonl     lines of {"query", "servers": [names]}
python -m benchmarks.search_relevance products                needs a copy of the official registry
python -m benchmarks.search_relevance categories SERVERS.jsonl.gz
"""

import json
import math
import random
import re
import string
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import mean

from benchmarks import records
from marketplace.runtime.bootstrap import initialize_site

Ranker = Callable[[str], list[str]]

# Model-labelled: a product, and the namespace of its vendor in the official registry.
VENDORS_FILE = Path(__file__).with_name("search_vendors.json")


def rank_with_plaza(text: str) -> list[str]:
    from registry.search.query import Query
    from registry.search.selectors import attach_servers, search_servers

    return [server.name for _, server in attach_servers(search_servers(Query(text, limit=10)).hits)]


def build_baseline_rankers() -> dict[str, Ranker]:
    """The official registry's name substring match, and standard BM25 over all text that Plaza indexes."""
    from registry.catalog.models import Server
    from registry.search import documents

    def split_words(text: str) -> list[str]:
        return re.findall(r"[^\W_]+", text.lower())

    lengths, postings = {}, defaultdict(dict)
    for text in documents.load_documents(list(Server.objects.filter_visible().values_list("id", flat=True))):
        tools = (f"{tool.name} {tool.description}" for tool in text.tools)
        words = split_words(" ".join([text.name, text.title, text.description, *tools]))
        lengths[text.name] = len(words)
        for word, count in Counter(words).items():
            postings[word][text.name] = count
    mean_length = mean(lengths.values())

    def rank_with_bm25(query: str) -> list[str]:
        scores: Counter[str] = Counter()
        for word in set(split_words(query)):
            idf = math.log(1 + (len(lengths) - len(postings[word]) + 0.5) / (len(postings[word]) + 0.5))
            for name, count in postings[word].items():
                scores[name] += idf * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * lengths[name] / mean_length))
        return [name for name, _ in scores.most_common(10)]

    return {
        "substring": lambda query: [name for name in lengths if query.lower() in name.lower()][:10],
        "BM25": rank_with_bm25,
    }


def evaluate_ranker(ranker: Ranker, queries: list[dict]) -> tuple[float, float]:
    """Recall@5 and nDCG@10."""
    recalls, gains = [], []
    for query in queries:
        expected, ranked = set(query["servers"]), ranker(query["query"])
        recalls.append(len(expected & set(ranked[:5])) / len(expected))
        ideal = sum(1 / math.log2(index + 2) for index in range(min(len(expected), 10)))
        gains.append(
            sum(1 / math.log2(index + 2) for index, name in enumerate(ranked[:10]) if name in expected) / ideal
        )
    return mean(recalls), mean(gains)


def report_tasks(path: str) -> None:
    queries = records.read_records(path)
    print(f"{len(queries)} queries      Recall@5  nDCG@10")
    for name, ranker in (build_baseline_rankers() | {"Plaza": rank_with_plaza}).items():
        print("{:16} {:8.3f} {:8.3f}".format(name, *evaluate_ranker(ranker, queries)))


def insert_typo(word: str, rng: random.Random) -> str:
    while True:
        index, letter = rng.randrange(len(word) - 1), rng.choice(string.ascii_lowercase)
        head, first, second, tail = word[:index], word[index], word[index + 1], word[index + 2 :]
        typo = head + rng.choice([second, second + first, letter + second, first + letter + second]) + tail
        if typo != word:
            return typo


def report_products() -> None:
    vendors, rng = json.loads(VENDORS_FILE.read_text(encoding="utf-8")), random.Random(1)
    for kind, queries in (
        ("as named", [(product, product) for product in vendors]),
        ("with a typo", [(insert_typo(product, rng), product) for product in vendors for _ in range(3)]),
    ):
        missed = [
            query
            for query, product in queries
            if not any(name.startswith(f"{vendors[product]}/") for name in rank_with_plaza(query)[:3])
        ]
        print(
            f"{kind}: the vendor is in the first three for {len(queries) - len(missed)} of {len(queries)}; not {missed}"
        )


def report_categories(path: str, fold_count: int = 5) -> None:
    """Cross-validate, with all servers of one namespace in the same fold."""
    from registry.search.categories import fit
    from registry.search.categories.classifier import EMBEDDING_MODEL
    from registry.search.vectors.model import EmbeddingModel, fetch_model_files

    model = EmbeddingModel(fetch_model_files(EMBEDDING_MODEL))
    labelled, topics = fit.load_labeled_examples(Path(path), model), fit.build_topic_examples(model)
    fold_indexes = [
        zlib.crc32(server["name"].partition("/")[0].encode()) % fold_count for server in records.read_records(path)
    ]
    correct_counts: Counter[str] = Counter()
    for fold in range(fold_count):
        classifier = fit.fit_classifier(
            [example for example, example_fold in zip(labelled, fold_indexes, strict=True) if example_fold != fold]
            + topics
        )
        for example in (
            example for example, example_fold in zip(labelled, fold_indexes, strict=True) if example_fold == fold
        ):
            correct_counts["words alone"] += classifier.classify_server(example.sentence) == example.category
            correct_counts["words and vector"] += (
                classifier.classify_server(example.sentence, vector=example.vector) == example.category
            )
    for features, count in correct_counts.items():
        print(f"{features}: right for {count / len(labelled):.1%} of {len(labelled)} held-out servers")


if __name__ == "__main__":
    initialize_site()
    {"tasks": report_tasks, "products": report_products, "categories": report_categories}[sys.argv[1]](*sys.argv[2:])
