"""Edits JSON and JSONC in place, preserving the file's indentation, line endings and comma style."""

import json
import re
from functools import cached_property
from typing import Any, NamedTuple

from marketplace.client.config_editors.base import (
    Changes,
    ConfigDocument,
    EmptySectionState,
    Span,
    Splice,
    add_final_newline,
    apply_splices,
    find_line_start,
)
from marketplace.client.exceptions import ConfigFileError
from registry.hosts import jsonc
from registry.hosts.jsonc import Member

_INDENT = re.compile(r"[ \t]*")
_REST_OF_LINE = re.compile(r"[ \t]*(?=\r?\n)")


class JsonObject(NamedTuple):
    open_index: int
    close_index: int
    members: list[Member]


class JsonDocument(ConfigDocument):
    def parse_text(self) -> Any:
        try:
            return jsonc.parse_jsonc(self.text)
        except json.JSONDecodeError as error:
            if error.pos == len(self.text) and not self._masked_text.strip():
                return {}
            raise ConfigFileError(f"line {error.lineno}: {error.msg.removesuffix(' at')}") from None
        except ValueError as error:
            raise ConfigFileError(str(error)) from None

    def find_commented_entries(self) -> set[str]:
        members = self._servers.members if self._servers else []
        return {member.key for member in members if self._has_comment(member)}

    def count_comment_marks(self) -> int:
        return self.text.count("/") - self._masked_text.count("/")

    def get_empty_state(self) -> EmptySectionState | None:
        if self.section or not self._masked_text.strip():
            return None
        if self._section_member is None:
            return EmptySectionState(True, self._get_inner_text(self._root) if self._is_blank(self._root) else "")
        value = self.text[self._section_member.value_start : self._section_member.end]
        return EmptySectionState(False, value) if self._servers is None or self._is_blank(self._servers) else None

    def render_changes(self, changes: Changes, empty_state: EmptySectionState | None) -> str:
        if not self._masked_text.strip():
            document = self.with_text(add_final_newline(self.text, self.newline) + "{}" + self.newline)
            return document.render_changes(changes, empty_state)
        if (member := self._section_member) is None:
            return self._set_members(self._root, {self.key: changes})
        if self._servers is None:
            value = self._render_value(changes, self._get_indent(member.start))
            return apply_splices(self.text, [Splice(member.value_start, member.end, value)])
        self.reject_duplicate_names((Span(item.key, item.start, item.end) for item in self._servers.members), changes)
        document = self
        # Entries are added first, so that a section whose entries are all replaced keeps its formatting.
        if upserts := {name: entry for name, entry in changes.items() if entry is not None}:
            document = self.with_text(self._set_members(self._servers, upserts))
        if (removed_names := changes.keys() - upserts.keys()) and document._servers:
            document = document.with_text(document._remove_members(document._servers, removed_names))
            return document._restore_empty_section(empty_state)
        return document.text

    @cached_property
    def _masked_text(self) -> str:
        return jsonc.mask_comments(self.text)

    @cached_property
    def _strict_text(self) -> str:
        return jsonc.mask_trailing_commas(self._masked_text)

    @cached_property
    def _root(self) -> JsonObject:
        return self._parse_object(jsonc.skip_whitespace(self._masked_text, 0), self._masked_text.rindex("}"))

    @cached_property
    def _section_member(self) -> Member | None:
        """If `key` is duplicated, hosts read the last occurrence."""
        if self.key not in self.data:
            return None
        return next(member for member in reversed(self._root.members) if member.key == self.key)

    @cached_property
    def _servers(self) -> JsonObject | None:
        if self._section_member is None or self.data[self.key] is None:
            return None
        return self._parse_object(self._section_member.value_start, self._section_member.end - 1)

    @cached_property
    def _indent_unit(self) -> str:
        """The first member's indentation, relative to the root object."""
        indent = (self._get_indent(self._root.members[0].start) if self._root.members else None) or ""
        return indent.removeprefix(self._get_line_indent(self._root.open_index)) or indent or "  "

    def _get_line_indent(self, index: int) -> str:
        match = _INDENT.match(self.text, find_line_start(self.text, index))
        return match[0] if match else ""

    def _parse_object(self, open_index: int, close_index: int) -> JsonObject:
        members = jsonc.iter_members(self._masked_text, self._strict_text, open_index)
        return JsonObject(open_index, close_index, list(members))

    def _has_comment(self, member: Member) -> bool:
        return self.text[member.start : member.end] != self._masked_text[member.start : member.end]

    def _get_inner_text(self, json_object: JsonObject) -> str:
        return self.text[json_object.open_index + 1 : json_object.close_index]

    def _is_blank(self, json_object: JsonObject) -> bool:
        return not self._get_inner_text(json_object).strip()

    def _skip_spaces_backward(self, index: int) -> int:
        while index and self.text[index - 1] in " \t":
            index -= 1
        return index

    def _get_indent(self, index: int) -> str | None:
        """Return None if the token at `index` does not start a line."""
        start = self._skip_spaces_backward(index)
        return self.text[start:index] if start == 0 or self.text[start - 1] == "\n" else None

    def _render_value(self, value: Any, indent: str | None) -> str:
        text = json.dumps(value, ensure_ascii=False, indent=None if indent is None else self._indent_unit)
        return text.replace("\n", self.newline + (indent or ""))

    def _set_members(self, json_object: JsonObject, values: dict[str, Any]) -> str:
        existing = {member.key: member for member in json_object.members}
        splices = [
            Splice(member.value_start, member.end, self._render_value(values[name], self._get_indent(member.start)))
            for name, member in existing.items()
            if name in values
        ]
        if added := {name: value for name, value in values.items() if name not in existing}:
            splices += self._append_members(json_object, added)
        return apply_splices(self.text, splices)

    def _append_members(self, json_object: JsonObject, values: dict[str, Any]) -> list[Splice]:
        outer_indent = self._get_line_indent(json_object.open_index)
        last = json_object.members[-1] if json_object.members else None
        index = json_object.open_index + 1 + len(self._get_inner_text(json_object).rstrip())
        last_indent = last and self._get_indent(last.start)
        indent: str | None = outer_indent + self._indent_unit if last_indent is None else last_indent
        end, suffix = index, ""
        is_root = json_object is self._root
        if self._is_blank(json_object) and (is_root or self._get_indent(self._root.members[-1].start)):
            end, suffix = json_object.close_index, self.newline + outer_indent
        elif rest := _REST_OF_LINE.match(self.text, index):
            index = end = rest.end()
        else:
            indent = None
        prefix = " " if indent is None else self.newline + indent
        pairs = ((self._render_value(name, None), self._render_value(value, indent)) for name, value in values.items())
        text = ",".join(f"{prefix}{name}: {value}" for name, value in pairs)
        if last and last.comma is None:
            return [Splice(last.end, last.end, ","), Splice(index, end, text)]
        return [Splice(index, end, text + ("," if last else suffix))]

    def _remove_members(self, json_object: JsonObject, names: set[str]) -> str:
        splices = []
        for member in json_object.members:
            if member.key not in names:
                continue
            start, end = self._skip_spaces_backward(member.start), member.end
            if member.comma is not None:
                splices.append(Splice(member.comma, member.comma + 1))
                end += member.comma == end
            if self._get_indent(member.start) is not None:
                if _REST_OF_LINE.match(self.text, end):
                    start -= 2 if self.text.endswith("\r\n", 0, start) else 1
                else:
                    start = member.start
            splices.append(Splice(start, end))
        remaining = [member for member in json_object.members if member.key not in names]
        if remaining and remaining[-1].comma is not None and json_object.members[-1].comma is None:
            splices.append(Splice(remaining[-1].comma, remaining[-1].comma + 1))
        return apply_splices(self.text, splices)

    def _restore_empty_section(self, empty_state: EmptySectionState | None) -> str:
        member, section = self._section_member, self._servers
        if member is None or section is None or not self._is_blank(section):
            return self.text
        if empty_state is None or not empty_state.is_absent or self._has_comment(member):
            replacement = empty_state.original_text if empty_state and not empty_state.is_absent else "{}"
            return apply_splices(self.text, [Splice(member.value_start, member.end, replacement)])
        document = self.with_text(self._remove_members(self._root, {self.key}))
        if not document._is_blank(root := document._root):
            return document.text
        return apply_splices(document.text, [Splice(root.open_index + 1, root.close_index, empty_state.original_text)])
