"""Edits TOML in place: one table for each server, or one item each where the section is an inline table."""

import re
import tomllib
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from marketplace.client.config_editors.base import (
    Changes,
    ConfigDocument,
    EmptySectionState,
    EntryFields,
    Span,
    Splice,
    apply_splices,
    build_inline_splice,
    find_line_start,
    find_next_line,
    restore_final_newline,
)
from marketplace.client.exceptions import ConfigFileError
from registry.hosts.formats import format_toml_pair, render_document

_TOKEN = re.compile(
    r'''"""(?:[^"\\]|\\(?s:.)|"(?!""))*+"{3,5}'''
    r"""|'''(?:[^']|'(?!''))*+'{3,5}"""
    r"""|"(?:[^"\\]|\\.)*+"|'[^']*'|#[^\r\n]*|[\[\]{},=\n]|[^\s"'#\[\]{},=]+"""
)
# tomllib takes quadratic time in the number of parts of a dotted key.
MAX_KEY_PARTS = 8
# An unclosed string runs to the end of its line or of the text, so that no position is scanned twice.
_STRING_OR_COMMENT = re.compile(
    r"""'{3}(?:[^']|'(?!''))*+'{0,5}|"{3}(?:[^"\\]|\\(?s:.)|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|#.*"""
)
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{MAX_KEY_PARTS}}}")
_BARE_KEY = re.compile(r"[\w.\t -]+")


class TomlStatement(NamedTuple):
    """A table's header or a `key = value`, with its full key path."""

    path: tuple[str, ...]
    is_header: bool
    start: int
    value_start: int
    end: int


class TomlDocument(ConfigDocument):
    def parse_text(self) -> Any:
        masked = _STRING_OR_COMMENT.sub(lambda match: "_" + "\n" * match[0].count("\n"), self.text)
        if long_key := _LONG_KEY.search(masked):
            line_number = masked.count("\n", 0, long_key.start()) + 1
            raise ConfigFileError(f"line {line_number}: a key has more than {MAX_KEY_PARTS} parts")
        try:
            # NaN stays a string, because NaN != NaN would fail the verification of an edit.
            return tomllib.loads(self.text, parse_float=lambda text: text if "nan" in text else float(text))
        except tomllib.TOMLDecodeError as error:
            cause, _, location = str(error).rpartition(" (at ")
            match = re.match(r"line (\d+)", location)
            line_number = int(match[1]) if match else self.get_line_number(len(self.text))
            raise ConfigFileError(f"line {line_number}: {cause}") from None
        except RecursionError:
            raise ConfigFileError("line 1: nested too deeply") from None
        except ValueError:
            raise ConfigFileError("an integer has too many digits") from None

    def find_commented_entries(self) -> set[str]:
        spans = self._inline_spans if self._inline_table else self._blocks
        return {name for name, start, end in spans if name and self._count_comments(start, end)}

    def count_comment_marks(self) -> int:
        return self._count_comments(0, len(self.text))

    def _count_comments(self, start: int, end: int) -> int:
        return sum(match[0][0] == "#" for match in _STRING_OR_COMMENT.finditer(self.text, start, end))

    def render_changes(self, changes: Changes, empty_state: EmptySectionState | None) -> str:
        return restore_final_newline(self._render_tables(changes), self.text, self.newline)

    def _render_tables(self, changes: Changes) -> str:
        text = self._padded_text
        if table := self._inline_table:
            items = {name: None if entry is None else format_toml_pair(name, entry) for name, entry in changes.items()}
            return apply_splices(text, [build_inline_splice(text, table.value_start, self._inline_spans, items)])
        new_tables = {name: self._render_table(name, entry) for name, entry in changes.items() if entry is not None}
        splices = []
        for name, start, end in self._blocks:
            if name not in changes:
                continue
            is_table = text[start:end].lstrip().startswith("[")
            if is_table and name in new_tables:
                splices.append(Splice(start, end, new_tables.pop(name)))
            else:
                previous_start = find_line_start(text, max(start - 1, 0))
                follows_blank_line = is_table and not text[previous_start:start].strip("\r\n")
                splices.append(Splice(previous_start if follows_blank_line else start, end))
        text = apply_splices(text, splices)
        return self.newline.join([text, *new_tables.values()] if text else new_tables.values())

    def _render_table(self, name: str, entry: EntryFields) -> str:
        return render_document({self.key: {name: entry}}, "toml").replace("\n", self.newline)

    @cached_property
    def _statements(self) -> list[TomlStatement]:
        statements = []
        table: tuple[str, ...] = ()
        for statement in self._iter_statements(0, len(self._padded_text), "\n"):
            table = statement.path if statement.is_header else table
            statements.append(statement if statement.is_header else statement._replace(path=table + statement.path))
        return statements

    @cached_property
    def _inline_table(self) -> TomlStatement | None:
        """The section's statement, if it is an inline table."""
        return next((item for item in self._statements if item.path == (self.key,) and not item.is_header), None)

    @cached_property
    def _inline_spans(self) -> list[Span]:
        table = self._inline_table
        items = self._iter_statements(table.value_start + 1, table.end - 1, ",") if table else ()
        return [Span(item.path[0], item.start, item.end) for item in items]

    @cached_property
    def _blocks(self) -> list[Span]:
        """The lines of each server: one block for each of its tables, and for each line outside them."""
        blocks: list[Span] = []
        text, is_in_server_table = self._padded_text, False
        for path, is_header, start, _, end in self._statements:
            is_server = len(path) > 1 and path[0] == self.key
            if is_in_server_table and not is_header:
                blocks[-1] = blocks[-1]._replace(end=find_next_line(text, end))
            elif is_server:
                blocks.append(Span(path[1], find_line_start(text, start), find_next_line(text, end)))
            is_in_server_table = is_server if is_header else is_in_server_table
        return blocks

    def _iter_statements(self, start: int, end: int, separator: str) -> Iterator[TomlStatement]:
        tokens: list[re.Match[str]] = []
        depth = 0
        for token in _TOKEN.finditer(self._padded_text, start, end):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if token[0] == separator and depth == 0:
                if tokens:
                    yield self._parse_statement(tokens)
                tokens = []
            elif token[0][0] not in "#\n":
                tokens.append(token)
        if tokens:
            yield self._parse_statement(tokens)

    def _parse_statement(self, tokens: list[re.Match[str]]) -> TomlStatement:
        start, end = tokens[0].start(), tokens[-1].end()
        if tokens[0][0] == "[":
            return TomlStatement(_parse_key(self._padded_text[start:end].strip("[]")), True, start, end, end)
        equals_index = next(index for index, token in enumerate(tokens) if token[0] == "=")
        path = _parse_key(self._padded_text[start : tokens[equals_index].start()])
        return TomlStatement(path, False, start, tokens[equals_index + 1].start(), end)


def _parse_key(dotted_key: str) -> tuple[str, ...]:
    if _BARE_KEY.fullmatch(dotted_key):
        return tuple(part.strip() for part in dotted_key.split("."))
    path, value = [], tomllib.loads(f"{dotted_key} = 0")
    while value:
        name, value = value.popitem()
        path.append(name)
    return tuple(path)
