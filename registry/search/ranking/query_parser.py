"""Maps each word of a query to weighted index terms, with prefix completion and typo correction."""

import re
import string
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath

from registry.search import names, tokenizer, tool_ranking
from registry.search.keywords.index import KeywordIndex
from registry.search.tokenizer import BOILERPLATE, CJK_RUN, MAX_WORD_LENGTH, get_stem

WordPredicate = Callable[[str], bool]

MAX_KEYWORDS = 4  # A longer query describes a task, and no server is expected to contain all of its words.
MAX_PARSED_WORDS = 120
MAX_TERMS = 24
MAX_TOOL_QUERY_WORDS = 8
MAX_CORRECTED_WORDS = 8
MAX_COMPLETIONS = 6
_URL = re.compile(r"\bhttps?://([\w.-]+)[!-~]*")
_PATH = re.compile(r"(?<![\w/.:~-])(?:~|\.\.?)?(?:/[\w.-]+){2,}/?", re.ASCII)
_CODE_HOST = re.compile(r"\bio\.github\.", re.IGNORECASE)


@dataclass
class QueryWord:
    original: str
    resolved: str  # After correction or completion.
    terms: dict[str, float]  # Alternative terms and their weights.
    idf: float = 0.0
    is_corrected: bool = False


@dataclass(eq=False)
class ParsedQuery:
    text: str
    words: list[QueryWord] = field(default_factory=list)  # Only indexed words; at most `MAX_TERMS`, by IDF.
    word_count: int = 0  # Includes words that are not indexed.
    is_translated: bool = False  # English terms were added for Chinese words.
    is_sentence: bool = False  # It has stop words, which keyword queries omit.

    @property
    def is_task(self) -> bool:
        return self.word_count > MAX_KEYWORDS or (self.word_count > 2 and self.is_sentence)

    @property
    def corrected_text(self) -> str:
        """The query with its typos corrected, or "" if it has none."""
        corrections = {word.original: word.resolved for word in self.words if word.is_corrected}
        words = tokenizer.split_cased_words(self.text) if corrections else []
        return " ".join(corrections.get(word.casefold(), word) for word in words)

    @property
    def embedding_text(self) -> str:
        text = self.corrected_text or _replace_urls_and_paths(self.text)
        if len(text.split()) == 1 and not CJK_RUN.search(text) and len(self.words) == self.word_count:
            return " ".join(word.resolved for word in self.words)
        return text

    @cached_property
    def tool_term_weights(self) -> list[tool_ranking.TermWeights]:
        """Weights for `score_tools()`, scaled so that a tool name with the five rarest words scores about 1."""
        rarest = sorted(self.words, key=lambda word: -word.idf)[:MAX_TOOL_QUERY_WORDS]
        max_score = sum(word.idf for word in rarest[:5])
        weights: list[tool_ranking.TermWeights] = [
            {term: weight * word.idf / max_score for term, weight in islice(word.terms.items(), 3)} for word in rarest
        ]
        return weights if self.is_task else [*weights, {tool_ranking.get_exact_name_term(self.text): 0.5}]


def parse_query(text: str, index: KeywordIndex, is_known_word: WordPredicate | None = None) -> ParsedQuery:
    """Words that satisfy `is_known_word` are never corrected, even if they are rare in the catalog."""
    all_words = _split_query(_CODE_HOST.sub("", _replace_urls_and_paths(text)), index)
    word_counts = Counter(tokenizer.remove_stop_words(all_words))
    stop_word_count = sum(word not in word_counts and word not in BOILERPLATE for word in all_words)
    parsed, is_short = ParsedQuery(text, is_sentence=stop_word_count >= 3), len(word_counts) <= MAX_KEYWORDS
    words: list[QueryWord] = []
    for number, original in enumerate(islice(word_counts, MAX_PARSED_WORDS), 1):
        if CJK_RUN.match(original):
            run = original[:MAX_PARSED_WORDS]
            english_words = tokenizer.translate_cjk_run(run)
            words += [QueryWord(bigram, bigram, {bigram: 1.0}) for bigram in tokenizer.get_cjk_terms(run)]
            words += [QueryWord(word, word, {get_stem(word): 1.0}) for word in english_words]
            parsed.is_translated |= bool(english_words)
            parsed.word_count += max(1, len(original) // 2)
        else:
            word = QueryWord(original, original, {get_stem(original): 1.0})
            completion_frequency = _add_completions(word, index, is_last=number == len(word_counts)) if is_short else 0
            # Most short words are one edit away from another word, so a sentence has a higher minimum length.
            min_length = 4 if is_short else 7
            if len(original) >= min_length and len(word_counts) <= MAX_CORRECTED_WORDS and original.isascii():
                _add_correction(word, index, completion_frequency, is_known_word)
            words.append(word)
            parsed.word_count += 1
    for word in words:
        frequency = max(_get_document_frequency(term, index) for term in word.terms)
        if frequency and not (parsed.is_task and word.original.isdigit()):
            word.idf = tool_ranking.compute_idf(frequency, index.size)
            parsed.words.append(word)
    if len(parsed.words) > MAX_TERMS:
        parsed.words.sort(key=lambda word: -word.idf * (word_counts[word.original] or 1) ** 0.5)
        del parsed.words[MAX_TERMS:]
    return parsed


def convert_url_to_name(text: str) -> str:
    """Convert a repository URL to a server name, and another URL to its publisher. Return other text unchanged."""
    url = _URL.fullmatch(text)
    if not url:
        return text
    path = text.partition("?")[0].partition("#")[0].removesuffix(".git").split("/")[3:5]
    if url[1].lower() in ("github.com", "gitlab.com") and any(path):
        return f"io.{url[1].removesuffix('.com')}.{'/'.join(path)}"
    return names.get_publisher(".".join(reversed(url[1].split("."))))


def _replace_urls_and_paths(text: str) -> str:
    """In a task description, only the kind of a path or URL is relevant, not the names of its directories."""
    if len(text.split()) <= MAX_KEYWORDS:
        return text
    text = _URL.sub(lambda url: f"the {url[1].split('.')[-2:][0]} web page", text)
    return _PATH.sub(lambda path: f"local file {PurePosixPath(path[0].rstrip('.')).suffix[1:]}", text)


def _split_query(text: str, index: KeywordIndex) -> list[str]:
    """Return lowercase words. `getUser` is split, but `GitHub` is not, because it occurs in names or descriptions."""
    words: list[str] = []
    for word in tokenizer.split_cased_words(text):
        folded, fields = word.casefold(), ("name", "description")
        is_atomic = word[1:] == folded[1:] or any(index.count_documents(name, get_stem(folded)) for name in fields)
        words += [folded] if is_atomic else tokenizer.split_identifier(word).casefold().split()
    return [word for word in words if len(word) <= MAX_WORD_LENGTH or CJK_RUN.match(word)]


def _get_document_frequency(term: str, index: KeywordIndex) -> int:
    frequency = max(index.count_documents("description", term), index.count_documents("tools", term))
    return frequency or index.count_documents("name", term)


def _add_completions(word: QueryWord, index: KeywordIndex, is_last: bool) -> int:
    """Add the words with the prefix `word`, and return the highest frequency. The last word may be partly typed."""
    is_indexed = _get_document_frequency(get_stem(word.original), index) > 0
    if (is_indexed or not is_last) and (len(word.original) < (3 if is_last else 5) or word.original[-1].isdigit()):
        return 0
    completions = index.searcher.terms_with_prefix("words", word.original, limit=MAX_COMPLETIONS)
    for completion, _ in completions:
        word.terms.setdefault(get_stem(completion), 0.35 if is_indexed else 0.9)
    if completions and not is_indexed:
        word.resolved = completions[0][0]
    return completions[0][1] if completions else 0


def _add_correction(word: QueryWord, index: KeywordIndex, prefix_count: int, is_known: WordPredicate | None) -> None:
    """If `word` is very rare, add a much more frequent word at edit distance 1."""
    stem = get_stem(word.original)
    frequency = _get_document_frequency(stem, index)
    support = max(frequency, prefix_count)
    is_rare = support <= 1 + index.size // 10_000 and not index.count_documents("name", stem)
    if not is_rare or (is_known and is_known(word.original)):
        return
    likelihood, correction = max((_estimate_likelihood(edit, index), edit) for edit in _generate_edits(word.original))
    if likelihood > support * 20 and get_stem(correction) != stem:
        word.terms[get_stem(correction)] = 0.6 if frequency else 1.0
        if not frequency:
            word.resolved, word.is_corrected = correction, True


def _estimate_likelihood(word: str, index: KeywordIndex) -> int:
    """Users search for products, so the name of a publisher or product has a higher weight."""
    frequency, kinds = index.count_documents("words", word), ("publisher", "product")
    is_name = frequency and any(index.count_documents("identifiers", f"{kind}:{word}") for kind in kinds)
    return frequency * (10 if is_name else 1)


def _generate_edits(word: str) -> set[str]:
    """Return every string that differs from `word` by one deletion, insertion, substitution or transposition."""
    words: set[str] = set()
    for index in range(len(word) + 1):
        head, tail = word[:index], word[index:]
        words.update(head + letter + tail for letter in string.ascii_lowercase)
        if not tail[:1].isdigit():
            words |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
            words.update(head + letter + tail[1:] for letter in string.ascii_lowercase)
    return words - {word}
