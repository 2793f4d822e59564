"""The base of the config editors. They splice the text, and verify the result by parsing it again."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

from marketplace.client.exceptions import ConfigFileError

EntryFields = dict[str, Any]
# The new entry for each name; None removes it.
Changes = Mapping[str, EntryFields | None]
_SYNTAX_HINTS = {
    "^```": "the line is a Markdown code fence",
    "\xa0": "the line has a no-break space",
    "\r(?!$)": "the line has a carriage return with no line feed",
}


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


class Span(NamedTuple):
    name: str | None
    start: int
    end: int


class EmptySectionState(NamedTuple):
    """The text of a section without entries, which is restored when the last entry is removed."""

    is_absent: bool
    original_text: str = ""


class ConfigDocument(ABC):
    """A config file whose top-level `key` contains the servers: a mapping by name, or a list if `is_list`."""

    def __init__(self, text: str, key: str, is_list: bool = False) -> None:
        self.text, self.key, self.is_list = text, key, is_list
        first_newline = re.search(r"\r?\n", text)
        self.newline = first_newline[0] if first_newline else "\n"
        try:
            self.data = self.parse_text()
        except ConfigFileError as error:
            raise ConfigFileError(error.message + _format_syntax_hint(text, error.message)) from None
        if not isinstance(self.data, dict):
            raise ConfigFileError("line 1: the top-level value must be a mapping")
        section = self.data.get(key)
        if section is not None and not isinstance(section, list if is_list else dict):
            line_number = self.get_line_number(max(text.find(key), 0))
            raise ConfigFileError(f"line {line_number}: {key} must be a {'list' if is_list else 'mapping'} of servers")
        self.section: Any = section or ([] if is_list else {})

    @abstractmethod
    def parse_text(self) -> Any:
        """Raise ConfigFileError with the line number if `text` is invalid."""

    @abstractmethod
    def render_changes(self, changes: Changes, empty_state: EmptySectionState | None) -> str:
        """Return `text` with `changes` applied, without verifying the result."""

    @abstractmethod
    def find_commented_entries(self) -> set[str]:
        """Return the names of the entries that contain a comment, which replacing them would delete."""

    @abstractmethod
    def count_comment_marks(self) -> int:
        """Count the characters that can start a comment and are outside strings."""

    def get_empty_state(self) -> EmptySectionState | None:
        """Return None if the section has entries, or if the format can restore it without stored state."""
        return None

    @property
    def entries(self) -> dict[str, Any]:
        if self.is_list:
            return {name: item for item in self.section if (name := get_entry_name(item)) is not None}
        return {str(name): entry for name, entry in self.section.items()}

    def apply_changes(self, changes: Changes, empty_state: EmptySectionState | None = None) -> Self:
        """Return a document with `changes` applied. Raise ConfigFileError if anything else would change."""
        existing = self.entries
        changes = {name: entry for name, entry in changes.items() if entry is not None or name in existing}
        if not changes:
            return self
        expected = {name: entry for name, entry in {**existing, **changes}.items() if changes.get(name, 1) is not None}
        text = self.render_changes(changes, empty_state)
        try:
            result = self.with_text(text)
            is_exact = result.entries == expected and result._get_other_data(changes) == self._get_other_data(changes)
        except ConfigFileError:
            is_exact = False
        if not is_exact:
            raise ConfigFileError(f"{self.key} cannot be edited without changing something else in the file")
        if result.count_comment_marks() < self.count_comment_marks():
            raise ConfigFileError(f"the edit would delete a comment inside {self.key}; move the comment above it")
        return result

    def with_text(self, text: str) -> Self:
        return self if text == self.text else type(self)(text, self.key, self.is_list)

    def get_line_number(self, index: int) -> int:
        return self.text.count("\n", 0, index) + 1

    def reject_duplicate_names(self, spans: Iterable[Span], changes: Changes) -> None:
        """If two entries have the same name, it is unknown which one sync wrote."""
        seen_names = set()
        for span in spans:
            if span.name in changes and span.name in seen_names:
                raise ConfigFileError(f"line {self.get_line_number(span.start)}: {span.name} appears twice")
            seen_names.add(span.name)

    @cached_property
    def _padded_text(self) -> str:
        return add_final_newline(self.text, self.newline)

    def _get_other_data(self, changes: Changes) -> tuple[Any, Any]:
        other_items = [item for item in self.section if get_entry_name(item) not in changes] if self.is_list else None
        return {key: value for key, value in self.data.items() if key != self.key}, other_items


def _format_syntax_hint(text: str, message: str) -> str:
    """Return a likely cause that the parser's `message` omits, or ""."""
    match = re.match(r"line (\d+)", message)
    line = "".join(text.split("\n", int(match[1]))[int(match[1]) - 1 :][:1]) if match else ""
    return next((f" ({hint})" for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, line)), "")


def get_entry_name(item: Any) -> str | None:
    return item["name"] if isinstance(item, dict) and isinstance(item.get("name"), str) else None


def apply_splices(text: str, splices: Iterable[Splice]) -> str:
    parts, index = [], 0
    for start, end, replacement in sorted(splices, key=lambda splice: splice[:2]):
        parts += [text[index:start], replacement]
        index = max(index, end)
    return "".join(parts) + text[index:]


def build_inline_splice(text: str, open_index: int, spans: Sequence[Span], items: Mapping[str, str | None]) -> Splice:
    """Replace, remove and add `items` in the comma-separated collection whose bracket is at `open_index`."""
    start, end = (spans[0].start, spans[-1].end) if spans else (open_index + 1, open_index + 1)
    parts, index = [], start
    for name, item_start, item_end in spans:
        item = items[name] if name is not None and name in items else text[item_start:item_end]
        if item is not None:
            parts += [text[index:item_start], item]
        index = item_end
    existing = {span.name for span in spans}
    for name, item in items.items():
        if item is not None and name not in existing:
            parts += [", ", item]
    return Splice(start, end, "".join(parts[1:]))


def find_line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1


def find_next_line(text: str, index: int) -> int:
    return text.find("\n", index) + 1 or len(text)


def add_final_newline(text: str, newline: str) -> str:
    """Line-based editors require complete lines. `restore_final_newline` removes the added newline."""
    return text + newline if text and not text.endswith("\n") else text


def restore_final_newline(edited_text: str, original: str, newline: str) -> str:
    return edited_text.removesuffix(newline) if original and not original.endswith("\n") else edited_text
