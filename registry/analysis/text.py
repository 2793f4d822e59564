"""Single-line excerpts and word-level diffs of untrusted text."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from registry.text import escape_invisible

# A version, such as 1.0.0 or v2.0-rc.1, is one word.
_WORDS = re.compile(r"v?[0-9]++\.[0-9](?:[.+-]?[A-Za-z0-9]++)*+\s?|[A-Za-z0-9]+\s?|\s+|.", re.DOTALL)
# Matching words takes more than linear time, so a longer changed range is reported as one replacement.
MAX_MATCHED_WORDS = 300
MAX_EQUAL_PAIRS = 2000
MAX_TOKENIZED_LENGTH = 10_000
CONTEXT_LENGTH = 200  # Of a common prefix or suffix. It may contain the start or end of a changed word.


def format_single_line(text: str, max_length: int = 400) -> str:
    line = escape_invisible(text[:max_length]).replace("\r", "\\r").replace("\n", "\\n").replace("\t", " ")
    return line if len(text) <= max_length else f"{line}… (+{len(text) - max_length})"


def measure_common_affixes(before: Sequence[str], after: Sequence[str]) -> tuple[int, int]:
    """Return the lengths of the common prefix and of the common suffix that does not overlap it."""
    start = _measure_common_prefix(before, after)
    return start, _measure_common_prefix(before[start:][::-1], after[start:][::-1])


def _measure_common_prefix(first: Sequence[str], second: Sequence[str]) -> int:
    low, high = 0, min(len(first), len(second))
    while low < high:  # A binary search, because comparing slices is far faster than comparing their elements.
        middle = (low + high + 1) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle - 1)
    return low


def diff_words(before: str, after: str) -> list[tuple[str, str]]:
    """Return the word-level diff as spans of ("same" | "removed" | "added", text)."""
    prefix_length, suffix_length = (max(length - CONTEXT_LENGTH, 0) for length in measure_common_affixes(before, after))
    prefix, suffix = before[:prefix_length], before[len(before) - suffix_length :]
    old, new = (_split_words(text[prefix_length : len(text) - suffix_length]) for text in (before, after))
    start, end = measure_common_affixes(old, new)
    head, tail = [prefix, *old[:start]], [*old[len(old) - end :], suffix]
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    middle = _match_words(old, new) or [("removed", old), ("added", new)]
    return [(kind, text) for kind, words in [("same", head), *middle, ("same", tail)] if (text := "".join(words))]


def _split_words(text: str) -> list[str]:
    """The middle of a text over `MAX_TOKENIZED_LENGTH` is a single token."""
    if len(text) <= MAX_TOKENIZED_LENGTH:
        return _WORDS.findall(text)
    margin = 2 * CONTEXT_LENGTH
    return [*_WORDS.findall(text[:margin]), text[margin:-margin], *_WORDS.findall(text[-margin:])]


def _match_words(old: list[str], new: list[str]) -> list[tuple[str, list[str]]]:
    """Return [] if matching would be slow, or if fewer than half of the words match."""
    old_counts = Counter(old)
    if max(len(old), len(new)) > MAX_MATCHED_WORDS or sum(old_counts[word] for word in new) > MAX_EQUAL_PAIRS:
        return []
    matcher = SequenceMatcher(None, old, new)
    if sum(block.size for block in matcher.get_matching_blocks()) < min(len(old), len(new)) / 2:
        return []
    parts = []
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old_words, new_words = old[old_start:old_end], new[new_start:new_end]
        parts += [("same", old_words)] if tag == "equal" else [("removed", old_words), ("added", new_words)]
    return parts
