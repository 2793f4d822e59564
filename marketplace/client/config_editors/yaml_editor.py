"""Edits YAML in place, line by line in block style and item by item in flow style."""

import re
from functools import cached_property
from typing import Any

from marketplace.client.config_editors.base import (
    Changes,
    ConfigDocument,
    EmptySectionState,
    Span,
    Splice,
    apply_splices,
    build_inline_splice,
    find_line_start,
    find_next_line,
    get_entry_name,
    restore_final_newline,
)
from marketplace.client.config_editors.yaml_parser import Node, parse_yaml
from marketplace.client.exceptions import ConfigFileError
from registry.hosts.formats import format_inline_value, iter_yaml_lines

_COLON = re.compile(r"[ \t]*:")
# The parser ends a line at these, and the editor does not.
_OTHER_LINE_BREAK = re.compile(r"\r(?!\n)|[\x85\u2028\u2029]")
_DASH = re.compile(r"^ *-(?=\s)", re.MULTILINE)


class YamlDocument(ConfigDocument):
    def parse_text(self) -> Any:
        if line_break := _OTHER_LINE_BREAK.search(self.text):
            line_number = self.get_line_number(line_break.start())
            raise ConfigFileError(f"line {line_number}: unsupported line break {line_break[0]!a}")
        self._root, self._document_end = parse_yaml(self._padded_text)
        return {} if self._root.value is None else self._root.value

    def find_commented_entries(self) -> set[str]:
        if not self.section or "#" not in self._masked_text:
            return set()
        return {name for name, start, end in self._spans if name and "#" in self._masked_text[start:end]}

    def count_comment_marks(self) -> int:
        return self._masked_text.count("#")

    def get_empty_state(self) -> EmptySectionState | None:
        if self.section or not self.text.strip():
            return None
        if self._section_pair is None:
            return EmptySectionState(is_absent=True)
        return EmptySectionState(False, self._padded_text[self._after_colon : self._section_pair[1].end])

    def render_changes(self, changes: Changes, empty_state: EmptySectionState | None) -> str:
        text = apply_splices(self._padded_text, self._build_splices(changes, empty_state))
        return restore_final_newline(text, self.text, self.newline)

    def _build_splices(self, changes: Changes, empty_state: EmptySectionState | None) -> list[Splice]:
        text, root = self._padded_text, self._root
        upserts = {name: entry for name, entry in changes.items() if entry is not None}
        is_emptied = not upserts and len(changes) == len(self.section)
        if root.is_flow and (self._section_pair is None or (is_emptied and empty_state and empty_state.is_absent)):
            section = {self.key: list(upserts.values()) if self.is_list else upserts}
            item = None if is_emptied else format_inline_value(section)[1:-1]
            return [build_inline_splice(text, root.start, _list_pair_spans(root), {self.key: item})]
        if self._section_pair is None:
            indent = " " * self._get_column(root.start) if root.children else ""
            blocks = "".join(self._render_block(*pair, indent + self._indent_unit) for pair in upserts.items())
            return [Splice(self._document_end, self._document_end, f"{indent}{self.key}:{self.newline}{blocks}")]
        key, servers = self._section_pair
        value_start = self._after_colon
        if not self.section and not root.is_flow and not (servers.is_flow and "#" in text[value_start : servers.end]):
            indent = " " * self._get_column(key.start) + self._indent_unit
            next_line = find_next_line(text, max(key.end, servers.end))
            blocks = "".join(self._render_block(*pair, indent) for pair in upserts.items())
            return [Splice(value_start, max(servers.end, value_start)), Splice(next_line, next_line, blocks)]
        self.reject_duplicate_names(self._spans, changes)
        if servers.is_flow:
            items: dict[str, str | None] = dict.fromkeys(changes)
            for name, entry in upserts.items():
                items[name] = ("" if self.is_list else f"{format_inline_value(name)}: ") + format_inline_value(entry)
            open_index = text.index("[" if self.is_list else "{", servers.start)
            return [build_inline_splice(text, open_index, self._spans, items)]
        splices = self._build_block_splices(changes)
        return [*splices, self._restore_empty_section(key, empty_state)] if is_emptied else splices

    def _build_block_splices(self, changes: Changes) -> list[Splice]:
        if not self._spans:
            return []
        first_entry = self._padded_text[self._spans[0].start : self._spans[0].end]
        indent = first_entry[: len(first_entry) - len(first_entry.lstrip(" "))]
        blocks = {name: self._render_block(name, entry, indent) for name, entry in changes.items()}
        splices = [Splice(start, end, blocks.pop(name)) for name, start, end in self._spans if name and name in blocks]
        # Comments indented under the last entry belong to it.
        comments = re.compile(rf"(?:{indent} +#.*\n)*").match(self._padded_text, self._spans[-1].end)
        end = comments.end() if comments else self._spans[-1].end
        return [*splices, Splice(end, end, "".join(blocks.values()))]

    def _restore_empty_section(self, key: Node, empty_state: EmptySectionState | None) -> Splice:
        next_line = find_next_line(self._padded_text, key.end)
        if empty_state and empty_state.is_absent and not self._padded_text[self._after_colon : next_line].strip():
            return Splice(find_line_start(self._padded_text, key.start), next_line)
        default_text = " []" if self.is_list else " {}"
        replacement = empty_state.original_text if empty_state and not empty_state.is_absent else default_text
        return Splice(self._after_colon, self._after_colon, replacement)

    def _render_block(self, name: str, entry: dict[str, Any] | None, indent: str) -> str:
        if entry is None:
            return ""
        lines: list[str] = []
        for line in iter_yaml_lines(entry if self.is_list else {name: entry}):
            content = line.lstrip(" ")
            dash = "" if not self.is_list else "  " if lines else "- "
            lines.append(dash + self._indent_unit * ((len(line) - len(content)) // 2) + content)
        return "".join(indent + line + self.newline for line in lines)

    @cached_property
    def _masked_text(self) -> str:
        """The text with each scalar that contains `#` replaced by spaces."""
        scalars = [node for node in self._root.list_scalars() if "#" in (node.scalar or "")] if "#" in self.text else []
        splices = (Splice(node.start, node.end, " " * (node.end - node.start)) for node in scalars)
        return apply_splices(self._padded_text, splices)

    @cached_property
    def _section_pair(self) -> tuple[Node, Node] | None:
        return next((pair for pair in self._root.list_pairs() if pair[0].scalar == self.key), None)

    @cached_property
    def _after_colon(self) -> int:
        key_end = self._section_pair[0].end if self._section_pair else 0
        colon = _COLON.match(self._padded_text, key_end)
        return colon.end() if colon else key_end

    @cached_property
    def _indent_unit(self) -> str:
        """One level of indentation, as in the first nested block."""
        nested = ((key, value) for key, value in self._root.list_pairs() if value.children and not value.is_flow)
        widths = (self._get_column(value.start) - self._get_column(key.start) for key, value in nested)
        return " " * next((width for width in widths if 0 < width <= 8), 2)

    @cached_property
    def _spans(self) -> list[Span]:
        """The span of each entry: its complete lines in block style, and only the item in flow style."""
        if self._section_pair is None or not self._section_pair[1].children:
            return []
        text, servers = self._padded_text, self._section_pair[1]
        if self.is_list:
            items = zip(self.section, servers.children, strict=True)
            spans = [Span(get_entry_name(item), node.start, node.end) for item, node in items]
        else:
            spans = _list_pair_spans(servers)
        if servers.is_flow:
            return spans
        lines, index = [], self._after_colon
        for name, start, end in spans:
            dash = _DASH.search(text, index) if self.is_list else None
            start = dash.start() if dash else find_line_start(text, start)
            index = find_next_line(text, max(end - 1, start))
            lines.append(Span(name, start, index))
        return lines

    def _get_column(self, index: int) -> int:
        return index - find_line_start(self._padded_text, index)


def _list_pair_spans(mapping: Node) -> list[Span]:
    return [Span(key.scalar, key.start, max(key.end, value.end)) for key, value in mapping.list_pairs()]
