"""Renders Markdown within a budget that is proportional to its size.

Work is counted, so that a README gives the same result on a slow or busy machine. One unit of cost is about a
microsecond. A CPU timeout covers the work that the counts miss.
"""

import re
import time
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from markdown_it import MarkdownIt, helpers
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

MAX_COST_PER_BYTE = 6
MIN_CHARGED_BYTES = 10_000
TIMEOUT_SECONDS_PER_BYTE = 0.7 / 100_000
MIN_TIMEOUT_SECONDS = 0.5  # Longer than a pause for garbage collection.
MAX_TAG_ATTRIBUTES = 200

LINE_COST = 2
BLOCK_RULE_COST = 8
BLOCK_TOKEN_COST = 4
INLINE_RULE_COST = 5
INLINE_TOKEN_COST = 4
LINK_COST = 20
SCANNED_CHARACTER_COST = 0.5
COPIED_CHARACTER_COST = 0.04
ELEMENT_COST = 0.5
OPEN_ELEMENT_COST = 0.006

_SPACE = r"\t\n\f\r "
_ATTRIBUTE = rf"""[^{_SPACE}/>][^{_SPACE}/>=]*+(?:[{_SPACE}]*+=[{_SPACE}]*+(?:"[^"]*+"?|'[^']*+'?|[^{_SPACE}>]*+))?+"""
_ATTRIBUTES = rf"(?:[{_SPACE}/]*+{_ATTRIBUTE}){{0,{MAX_TAG_ATTRIBUTES}}}+[{_SPACE}/]*+"
# A tag as the HTML standard tokenizes it, and its end tag if only text or an image precedes that.
# The lookahead also finds a tag inside text that only resembles another.
_TAG = re.compile(
    rf"<(?=(?P<tag>(?P<name>/?[A-Za-z][^{_SPACE}/>]*+){_ATTRIBUTES})"
    rf"(?:(?P<excess_attribute>[^>])|(?P<content>>[^<]*+(?:<img {_ATTRIBUTES}>[^<]*+)?+)(?P<end_tag></(?P=name)>)?)?)"
)
_FORMATTING_TAGS = {"b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u"}
_MAX_EQUAL_FORMATTING_ELEMENTS = 3
_LINK_DESTINATION = re.compile(r"<[^<>\n]*|[^\x00-\x20]*")


class RenderLimitError(Exception):
    pass


class BoundedMarkdown(MarkdownIt):
    """Renders one `source`. Its methods raise `RenderLimitError` when the budget is exhausted."""

    def __init__(self, source: str) -> None:
        super().__init__("commonmark")
        self.enable(["table", "strikethrough"])
        self._source = source
        charged_bytes = max(len(source.encode()), MIN_CHARGED_BYTES)
        self._remaining_cost: float = MAX_COST_PER_BYTE * charged_bytes
        timeout_seconds = max(TIMEOUT_SECONDS_PER_BYTE * charged_bytes, MIN_TIMEOUT_SECONDS)
        self._wall_deadline = time.monotonic() + timeout_seconds
        self._cpu_deadline = time.thread_time() + timeout_seconds
        self._charged_token_count = 0
        self._has_raw_html = False
        self._raw_start_tag_count = 0

        # The first rule of each chain runs before every attempt to match the others, and never matches.
        interruptible_rules = ["paragraph", "reference", "blockquote", "list"]
        self.block.ruler.before("table", "budget", self._count_block_rules, {"alt": interruptible_rules})
        self.core.ruler.after("block", "budget", self._check_block_tokens)
        self.inline.ruler.before("text", "budget", self._count_inline_rules)
        self.inline.ruler2.before("balance_pairs", "budget", self._count_inline_tokens)
        self.helpers = SimpleNamespace(  # type: ignore[assignment]
            parseLinkDestination=self._parse_link_destination,
            parseLinkLabel=self._parse_link_label,
            parseLinkTitle=helpers.parseLinkTitle,
        )

    def parse_source(self) -> list[Token]:
        self._add_cost(LINE_COST * (self._source.count("\n") + self._source.count("\r")))
        return self.parse(self._source)

    def render_tokens(self, tokens: Sequence[Token]) -> str:
        """Return unsanitized HTML, which an HTML parser can process within the remaining budget."""
        html = self.renderer.render(tokens, self.options, {})
        if self._has_raw_html:
            self._add_html_parsing_cost(html)
        return html

    def normalizeLink(self, url: str) -> str:
        self._add_cost(LINK_COST + SCANNED_CHARACTER_COST * len(url.encode()))
        return super().normalizeLink(url)

    def _add_cost(self, cost: float) -> None:
        self._remaining_cost -= cost
        # Reading the CPU clock is a system call, and it cannot be ahead of the wall clock.
        is_timed_out = time.monotonic() > self._wall_deadline and time.thread_time() > self._cpu_deadline
        if self._remaining_cost < 0 or is_timed_out:
            raise RenderLimitError

    def _count_block_tokens(self, tokens: list[Token]) -> None:
        self._add_cost(BLOCK_TOKEN_COST * (len(tokens) - self._charged_token_count))
        self._charged_token_count = len(tokens)

    def _count_block_rules(self, state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
        self._remaining_cost -= BLOCK_RULE_COST
        self._count_block_tokens(state.tokens)
        return False

    def _check_block_tokens(self, state: StateCore) -> None:
        self._count_block_tokens(state.tokens)
        # The parser silently discards the content of a container at `maxNesting`.
        max_level = self.options["maxNesting"] - 1
        if any(token.level >= max_level and token.tag in ("li", "blockquote") for token in state.tokens):
            raise RenderLimitError
        self._count_raw_tags(state.tokens)

    def _count_inline_rules(self, state: StateInline, silent: bool) -> bool:
        self._add_cost(INLINE_RULE_COST)
        return False

    def _count_inline_tokens(self, state: StateInline) -> None:
        # Each use of a reference copies its URL and title.
        attribute_length = sum(len(str(value)) for token in state.tokens for value in token.attrs.values())
        self._add_cost(INLINE_TOKEN_COST * len(state.tokens) + SCANNED_CHARACTER_COST * attribute_length)
        self._count_raw_tags(state.tokens)

    def _count_raw_tags(self, tokens: list[Token]) -> None:
        for token in tokens:
            if token.type in ("html_block", "html_inline"):
                self._has_raw_html = True
                self._raw_start_tag_count += token.content.count("<") - token.content.count("</")

    def _parse_link_destination(self, text: str, start: int, end: int) -> Any:
        result = helpers.parseLinkDestination(text, start, end)
        if not result.ok and (scanned := _LINK_DESTINATION.match(text, start, end)):
            self._add_cost(SCANNED_CHARACTER_COST * len(scanned[0]))
        return result

    def _parse_link_label(self, state: StateInline, start: int, disable_nested: bool = False) -> int:
        label_end = helpers.parseLinkLabel(state, start, disable_nested)
        scanned_length = (state.posMax if label_end < 0 else label_end) - start
        self._add_cost(INLINE_RULE_COST + SCANNED_CHARACTER_COST * scanned_length)
        return label_end

    def _add_html_parsing_cost(self, html: str) -> None:
        """Charge an upper bound in advance, because the sanitizer cannot be interrupted.

        For each tag, an HTML parser may scan all open elements, and may copy all unclosed formatting elements.
        """
        tag_count = longest_link_length = 0
        formatting_counts: dict[str, int] = {}
        for match in _TAG.finditer(html):
            if match["excess_attribute"]:
                raise RenderLimitError
            tag, name = match["tag"], match["name"].lower()
            self._add_cost(ELEMENT_COST + COPIED_CHARACTER_COST * (len(tag) + len(match["content"] or "")))
            tag_count += 1
            if match["end_tag"]:
                continue
            if name == "a":
                longest_link_length = max(longest_link_length, len(tag))
            elif name in _FORMATTING_TAGS:
                formatting_counts[tag] = min(formatting_counts.get(tag, 0) + 1, _MAX_EQUAL_FORMATTING_ELEMENTS)
        copied_length = longest_link_length + sum(len(tag) * count for tag, count in formatting_counts.items())
        copy_cost = ELEMENT_COST * sum(formatting_counts.values()) + COPIED_CHARACTER_COST * copied_length
        self._add_cost(tag_count * (copy_cost + OPEN_ELEMENT_COST * self._raw_start_tag_count))
