"""Parses YAML into values and their positions in one pass, with limits on depth and on the expansion of aliases.

PyYAML's loader has no such limits, accepts duplicate keys, and reads `no` as a boolean, which hosts do not.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from marketplace.client.exceptions import ConfigFileError

MAX_DEPTH = 50
MAX_EXPANSION_FACTOR = 20
_MIN_EXPANDED_SIZE = 100_000
_CONSTANTS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")


@dataclass(slots=True)
class Node:
    """A value and its position. An omitted value has no position, and its `end` is 0."""

    start: int
    end: int
    value: Any = None
    scalar: str | None = None
    is_flow: bool = False
    children: list["Node"] = field(default_factory=list)
    depth: int = 0  # with aliases expanded
    size: int = 1  # in nodes and characters, with aliases expanded

    def list_pairs(self) -> list[tuple["Node", "Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    def list_scalars(self) -> list["Node"]:
        scalars, pending = [], [self]
        while pending:
            node = pending.pop()
            pending += node.children
            if node.scalar:
                scalars.append(node)
        return scalars


def parse_yaml(text: str) -> tuple[Node, int]:
    """Return the root node and the index at which the document ends. Raise ConfigFileError if it is invalid."""
    try:
        return _compose_document(text)
    except yaml.MarkedYAMLError as error:
        index = error.problem_mark.index if error.problem_mark else 0
        cause = "the line is indented with a tab" if text.startswith("\t", index) else error.problem
        raise _build_error(text, index, cause) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise ConfigFileError(f"line {line}: {error.reason}") from None


def _compose_document(text: str) -> tuple[Node, int]:
    stack, document_end, expanded_size = [Node(0, 0)], len(text), 0
    max_size = max(MAX_EXPANSION_FACTOR * len(text), _MIN_EXPANDED_SIZE)
    anchors: dict[str, Node] = {}
    open_anchors: list[str | None] = []
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        assert event.start_mark and event.end_mark
        start, end, anchor = event.start_mark.index, event.end_mark.index, getattr(event, "anchor", None)
        if isinstance(event, yaml.ScalarEvent):
            scalar = event.value
            value = _resolve_plain_scalar(scalar) if event.implicit[0] else scalar
            node = Node(start, end if end > start else 0, value, scalar, size=len(scalar) + 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > MAX_DEPTH:
                raise _build_error(text, start, f"nested more than {MAX_DEPTH} levels deep")
            stack.append(Node(start, 0, is_flow=bool(event.flow_style)))
            open_anchors.append(anchor)
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            node, anchor = stack.pop(), open_anchors.pop()
            is_mapping = isinstance(event, yaml.MappingEndEvent)
            node.value = _build_mapping(text, node) if is_mapping else [child.value for child in node.children]
            node.end = end if node.is_flow else max(child.end for child in node.children)
        elif isinstance(event, yaml.AliasEvent):
            if (target := anchors.get(event.anchor or "")) is None:
                raise _build_error(text, start, "found an undefined or recursive alias")
            expanded_size += target.size
            if expanded_size > max_size or len(stack) + target.depth > MAX_DEPTH:
                raise _build_error(text, start, "its aliases expand to too much data")
            node, anchor = Node(start, end, target.value, target.scalar, depth=target.depth, size=target.size), None
        else:
            if isinstance(event, yaml.DocumentStartEvent) and stack[0].children:
                raise _build_error(text, start, "found a second document")
            if isinstance(event, yaml.DocumentEndEvent) and event.explicit:
                document_end = start
            continue
        if anchor:
            anchors[anchor] = node
        parent = stack[-1]
        parent.children.append(node)
        parent.size += node.size
        if node.depth >= parent.depth:
            parent.depth = node.depth + 1
    return next(iter(stack[0].children), Node(0, 0)), document_end


def _resolve_plain_scalar(text: str) -> Any:
    """Floats and dates stay text, since sync writes neither."""
    return int(text) if _INTEGER.fullmatch(text) else _CONSTANTS.get(text, text)


def _build_mapping(text: str, node: Node) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, value in node.list_pairs():
        if key.scalar is None:
            raise _build_error(text, key.start, "found a key that is a list or a mapping")
        if key.scalar in mapping:
            raise _build_error(text, key.start, f'found duplicate key "{key.scalar}"')
        if key.scalar != "<<":
            mapping[key.scalar] = value.value
            continue
        for source in reversed(value.value) if isinstance(value.value, list) else [value.value]:
            if not isinstance(source, dict):
                raise _build_error(text, key.start, "expected a mapping to merge")
            merged |= source
    return merged | mapping if merged else mapping


def _build_error(text: str, index: int, cause: str | None) -> ConfigFileError:
    line = text.count("\n", 0, index) + 1
    return ConfigFileError(f"line {line}: {cause}")
