"""Converts documents and queries to search terms. Does not import Django."""

import re
import string
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

import opencc
import tantivy

from registry.search import zh_en_dictionary

MAX_WORD_LENGTH = 48

_CJK_RANGES = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0002ffff"
CJK_RUN = re.compile(f"[{_CJK_RANGES}]+")
_WORD = re.compile(f"[{_CJK_RANGES}]+|[^\\W_{_CJK_RANGES}]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z][A-Za-z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SEPARATOR_BYTES = string.punctuation.replace("+", "").replace("#", "").encode() + bytes([*range(32), 127])
_PUNCTUATION = bytes.maketrans(_SEPARATOR_BYTES, b" " * len(_SEPARATOR_BYTES))
_ACCENT = re.compile("[\u0300-\u036f]")
_SYMBOL = re.compile(r"\b([cf])(\+\+|#)", re.IGNORECASE)
_STEMMER = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.raw()).filter(tantivy.Filter.stemmer("english")).build()
# Words whose stem is a common word with another meaning.
_STEM_OVERRIDES = {word: word for word in ("aws", "ios", "marketing", "accounting", "filing")} | {"filings": "filing"}

BOILERPLATE = frozenset({"mcp", "server", "servers"})  # These apply to every server in the catalog.
STOP_WORDS = BOILERPLATE | frozenset(
    """a about after again all also am an and any are as at be because been before being both but by can could d did
    do does doing don each for from had has have having he her here hey hi him his how i if in into is it its just let
    ll m me might more most much my need no not of on or our out over please re really s she should so some such t than
    thank thanks that the their them then there these they this those to too up us ve very want was we were what when
    where whether which while who why will with would you your""".split()  # noqa: SIM905
)


def split_words(text: str) -> list[str]:
    """Return lowercase words without accents. A run of CJK characters is one word."""
    if text.isascii() and "+" not in text and "#" not in text:
        return text.encode().translate(_PUNCTUATION).decode().lower().split()
    return [word.casefold() for word in split_cased_words(text)]


def split_identifier(identifier: str) -> str:
    """Convert `getUser_name` to `get User name`."""
    return " ".join(part for word in split_cased_words(identifier) for part in _CAMEL_CASE_BOUNDARY.split(word))


def get_index_terms(text: str) -> str:
    """Return the terms under which `text` is indexed, separated by spaces."""
    return " ".join(map(_INDEX_TERMS.__getitem__, _split_chunks(text)))


def get_content_terms(text: str) -> str:
    """Return the index terms without stop words and repeated chunks, each followed by a space."""
    return "".join(dict.fromkeys(map(_CONTENT_TERMS.__getitem__, _split_chunks(text))))


def get_query_terms(text: str) -> list[str]:
    """Return the distinct terms of a query. Stop words are removed, unless it has no other words."""
    terms: list[str] = []
    for word in remove_stop_words(split_words(split_identifier(text))):
        is_cjk = CJK_RUN.match(word)
        terms += [*get_cjk_terms(word), *map(get_stem, translate_cjk_run(word))] if is_cjk else [get_stem(word)]
    return list(dict.fromkeys(terms))


def remove_stop_words(words: list[str]) -> list[str]:
    return [word for word in words if word not in STOP_WORDS] or words


def get_cjk_terms(run: str) -> list[str]:
    return list(dict.fromkeys(bigram for variant in get_simplified_variants(run) for bigram in split_bigrams(variant)))


@lru_cache(maxsize=50_000)
def get_stem(word: str) -> str:
    return _STEM_OVERRIDES.get(word) or (_STEMMER.analyze(word)[0] if word.isascii() else word)


def get_simplified_variants(run: str) -> list[str]:
    """Return `run` in Simplified Chinese and, if it is Traditional Chinese, also in mainland vocabulary."""
    simplified = _get_converter("t2s").convert(run)
    return [run] if simplified == run else list(dict.fromkeys([simplified, _get_converter("tw2sp").convert(run)]))


def translate_cjk_run(run: str) -> list[str]:
    return zh_en_dictionary.translate_words(get_simplified_variants(run)[-1])


def translate_to_english(text: str) -> str:
    """Replace Chinese text with the words that `zh_en_dictionary` has, for an English-only model."""
    return CJK_RUN.sub(lambda run: f" {' '.join(translate_cjk_run(run[0]))} ", text).strip()


def split_bigrams(run: str) -> list[str]:
    """Overlapping bigrams replace words in languages that are written without spaces."""
    return [run[start : start + 2] for start in range(len(run) - 1)] or [run]


def split_cased_words(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    if "+" in text or "#" in text:
        text = _SYMBOL.sub(lambda match: match[1] + ("pp" if match[2] == "++" else "sharp"), text)
    return _WORD.findall(text)


def _split_chunks(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_PUNCTUATION).split()


def _get_chunk_terms(chunk: bytes) -> str:
    if chunk.isalnum() and (chunk[1:].islower() or chunk.isdigit()) and len(chunk) <= MAX_WORD_LENGTH:
        return get_stem(chunk.decode().lower())
    terms: list[str] = []
    for word in split_cased_words(chunk.decode()):
        if CJK_RUN.match(word):
            variants = get_simplified_variants(word)
            terms += dict.fromkeys(term for variant in variants for term in (*split_bigrams(variant), *variant))
            terms += map(get_stem, translate_cjk_run(word))
        elif len(word) <= MAX_WORD_LENGTH:
            # The query "github" must match `GitHub`, and "user" must match `getUser`.
            parts = _CAMEL_CASE_BOUNDARY.split(word)
            terms += (get_stem(part.casefold()) for part in ([word, *parts] if len(parts) > 1 else parts))
    return " ".join(terms)


class _ChunkCache(dict[bytes, str]):
    """Chunk lookups dominate indexing time, and a plain dict is much faster than `lru_cache`."""

    def __init__(self, compute: Callable[[bytes], str]) -> None:
        self._compute = compute

    def __missing__(self, chunk: bytes) -> str:
        if len(self) >= 120_000:
            self.clear()
        terms = self[chunk] = self._compute(chunk)
        return terms


_INDEX_TERMS = _ChunkCache(_get_chunk_terms)
_CONTENT_TERMS = _ChunkCache(
    lambda chunk: "".join([f"{term} " for term in _get_chunk_terms(chunk).split() if term not in STOP_WORDS])
)


@cache
def _get_converter(name: str) -> opencc.OpenCC:
    return opencc.OpenCC(name)
