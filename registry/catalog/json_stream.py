"""Streams the records of a file: a document, an array, an API page or JSON Lines, optionally gzipped.

Every part of the file is either yielded as a value or covered by a yielded error.
"""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from registry.catalog import names
from registry.catalog.json_syntax import COMMENT, SCALAR, SPACE, STRING_CONTENT, ScanResult, scan_container
from registry.catalog.text_buffer import TextBuffer
from registry.hosts import jsonc

CHUNK_LENGTH = 2**18
MAX_RECORD_BYTES = 16 * 2**20
LOOKAHEAD_LENGTH = 1000
ERROR_CONTEXT_LENGTH = 50
# These two keep the recovery from syntax errors linear in time.
MAX_OVERLAPPING_SCANS = 4
MIN_REPORTED_LENGTH = 20

_SEPARATORS = re.compile(rf"(?:[\s,\ufeff]++|#[^\n]*+|{COMMENT}|```\w*+)*+")
_KEY = re.compile(rf'"([^"\\\n]*+)"{SPACE}:')
_PAGE_START = re.compile(
    rf'\{{{SPACE}(?:"(?!name")\w++"\s*+:\s*+(?:{SCALAR})\s*+,{SPACE})*?"(?:servers|metadata)"{SPACE}:'
)
_SERVER_NAME = re.compile(r'"name"\s*+:\s*+"\w++\.[\w.-]++/')
_RECORD_START = re.compile(rf'\{{\s*+(?:"server"\s*+:\s*+\{{|"\$schema"\s*+:\s*+"[^"]*server\.|{_SERVER_NAME.pattern})')
_OBJECT_BOUNDARY = re.compile(r"\}[\s,]*+\{")
_SCALAR = re.compile(rf"(?:{SCALAR})(?=[\s,\]}}/]|\Z)")
_RECOVERY_POINT = re.compile(
    r"""(?P<colon>:\s*+)?(?P<brace>\{)(?=\s*+(?:["'][^"'\n]{0,100}+["']\s*+[:/]|/[/*]))|\n[ \t]*+(?=#|//|/\*)"""
)
_STRING_CONTENT = re.compile(STRING_CONTENT)
_UNTIL_DELIMITER = re.compile(r'(?:[^"{}\[\]/]++|//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)|/)*+')
_DECODER = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class ParsedRecord:
    """A JSON value and the line where it starts, or an error for the text at that line."""

    line: int
    value: Any = None
    error: str = ""


def read_records(file: io.BufferedReader) -> Iterator[ParsedRecord]:
    return RecordReader(file).read_records()


def describe_size_limit() -> str:
    return f"The record is larger than {MAX_RECORD_BYTES // 2**20} MiB."


def _is_record(value: Any) -> bool:
    """Distinguish a record from a page, and from an object within a record, such as a package or a tool."""
    document = value.get("server", value) if isinstance(value, dict) else None
    if not isinstance(document, dict) or "registry_name" in document:
        return False
    name = document.get("name")
    has_version = not document.keys().isdisjoint(("version", "version_detail", "versionDetail"))
    return has_version and isinstance(name, str) and names.is_valid_name(name.strip())


def _is_page(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("servers", 0), list | None) and not _is_record(value)


def _has_commented_record(text: str) -> bool:
    """A misplaced quote can turn the `//` of a URL into a comment that contains the following records."""
    return any(
        (boundary := _OBJECT_BOUNDARY.search(comment)) and _SERVER_NAME.search(comment, boundary.end())
        for comment in jsonc.find_comments(text)
    )


class RecordReader:
    """Steps into arrays and API pages, so that only one record is in memory at a time."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.last_page: dict[str, Any] | None = None  # The fields of the last complete API page.
        self._buffer = TextBuffer(file)
        self._expected_brackets: list[str] = []
        self._failed_scan_ends: list[int] = []
        self._slow_text_offset = -1

    def read_records(self) -> Iterator[ParsedRecord]:
        buffer, brackets = self._buffer, self._expected_brackets
        page = ParsedRecord(1, {})
        while character := self._skip_separators():
            if brackets and character == brackets[-1]:
                buffer.advance_to(buffer.index + 1)
                if brackets.pop() == "}":
                    yield from self._expand_page(page)
            elif brackets == ["}"] and (key := self._match_ahead(_KEY)):
                buffer.advance_to(key.end())
                if self._skip_separators() == "[" and key[1] == "servers":
                    page.value["servers"] = []
                    self._enter_container("]")
                elif (field := self._read_value()).error or _is_record(field.value):
                    yield field
                else:
                    page.value[key[1]] = field.value
            elif not brackets and character == "[":
                self._enter_container("]")
            elif not brackets and self._match_ahead(_PAGE_START):
                page = ParsedRecord(buffer.line, {})
                self._enter_container("}")
            else:
                yield from self._expand_page(self._read_value())
        if buffer.read_error:
            yield ParsedRecord(buffer.line, error=f"The rest of the file is corrupt or truncated: {buffer.read_error}")
        elif brackets:
            yield ParsedRecord(buffer.line, error=f"The file ends before its closing {brackets[-1]}.")

    def _enter_container(self, closing_bracket: str) -> None:
        self._expected_brackets.append(closing_bracket)
        self._buffer.advance_to(self._buffer.index + 1)

    def _expand_page(self, parsed: ParsedRecord) -> list[ParsedRecord]:
        if not _is_page(parsed.value):
            return [parsed]
        self.last_page = parsed.value
        return [ParsedRecord(parsed.line, record) for record in parsed.value["servers"] or ()]

    def _match_ahead(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self._buffer.text, self._buffer.index, self._buffer.index + LOOKAHEAD_LENGTH)

    def _skip_separators(self) -> str:
        """Skip whitespace, commas and comments. Return the next character, or "" at the end of the file."""
        buffer = self._buffer
        while True:
            end = _SEPARATORS.match(buffer.text, buffer.index).end()  # type: ignore[union-attr]
            has_lookahead = len(buffer.text) - end > LOOKAHEAD_LENGTH and not buffer.text.startswith("/*", end)
            if has_lookahead or buffer.is_exhausted or buffer.remaining_length > MAX_RECORD_BYTES:
                buffer.advance_to(end)
                if buffer.is_exhausted or end < len(buffer.text):
                    return buffer.text[end : end + 1]
            buffer.read_more(CHUNK_LENGTH)

    def _read_value(self) -> ParsedRecord:
        buffer, line = self._buffer, self._buffer.line
        if buffer.text.startswith("/*", buffer.index):
            return self._skip_invalid_text("Unterminated comment", len(buffer.text))
        # A `JSONDecodeError` counts the lines of the whole buffer, so each buffer may raise only one.
        if self._slow_text_offset != buffer.text_offset and buffer.text.startswith("{", buffer.index):
            with suppress(ValueError, RecursionError):
                value, end = _DECODER.raw_decode(buffer.text, buffer.index)
                if end - buffer.index <= MAX_RECORD_BYTES:
                    buffer.advance_to(end)
                    return ParsedRecord(line, value)
            self._slow_text_offset = buffer.text_offset

        result, end = self._scan_value()
        if end - buffer.index > MAX_RECORD_BYTES:
            if self._register_failed_scan(end) >= MAX_OVERLAPPING_SCANS:
                return self._skip_invalid_text("Unclosed bracket", end)
            column = buffer.column
            skipped_range = "" if self._skip_oversized_value() else f" {self._describe_skipped_range(column)}"
            return ParsedRecord(line, error=describe_size_limit() + skipped_range)
        is_balanced, message = result is ScanResult.BALANCED, "Expecting an object"
        record = None
        try:
            text = buffer.text[buffer.index : end if is_balanced else self._find_context_end(end)]
            record = ParsedRecord(line, jsonc.parse_jsonc(text))
        except json.JSONDecodeError as error:
            message = f"{error.msg.removesuffix(' at')} at {self._locate_error(error)}"
            if isinstance(error.__context__, RecursionError):
                record = ParsedRecord(line, error="The record is nested too deeply.")
        except ValueError:
            record = ParsedRecord(line, error="The record contains a number with too many digits.")
        if not (is_balanced and record):
            return self._skip_invalid_text(message, end)
        if not _is_page(record.value) and _has_commented_record(buffer.text[buffer.index : end]):
            return self._skip_invalid_text("A comment extends into another record; a quote may be misplaced", end)
        # A well-formed value is skipped exactly, so that an object within it is never taken for a record.
        buffer.advance_to(end)
        return record

    def _scan_value(self) -> tuple[ScanResult, int]:
        """Read, without consuming, until the value at the buffer's position ends or exceeds `MAX_RECORD_BYTES`."""
        buffer = self._buffer
        if not buffer.text.startswith(("{", "["), buffer.index):
            scalar = self._match_ahead(_SCALAR)
            return (ScanResult.BALANCED, scalar.end()) if scalar else (ScanResult.INVALID, buffer.index)
        while True:
            result, end = scan_container(buffer.text, buffer.index)
            if result is not ScanResult.INCOMPLETE or buffer.is_exhausted or buffer.remaining_length > MAX_RECORD_BYTES:
                return result, end
            buffer.read_more(CHUNK_LENGTH)

    def _find_context_end(self, error_index: int) -> int:
        """Return an index past the token at `error_index`, which the decoder needs to describe the error."""
        token = _STRING_CONTENT.match(self._buffer.text, error_index + 1, error_index + LOOKAHEAD_LENGTH)
        return (token.end() if token else error_index) + ERROR_CONTEXT_LENGTH

    def _locate_error(self, error: json.JSONDecodeError) -> str:
        column = error.colno + (self._buffer.column - 1 if error.lineno == 1 else 0)
        return f"line {self._buffer.line + error.lineno - 1}, column {column}"

    def _skip_oversized_value(self) -> bool:
        """Consume an object or array in constant memory. If it is unbalanced, stop at the next record's line.

        Return True if it was balanced.
        """
        buffer, start_column = self._buffer, self._buffer.column
        depth, is_in_string = 0, False
        while True:
            pattern = _STRING_CONTENT if is_in_string else _UNTIL_DELIMITER
            buffer.advance_to(pattern.match(buffer.text, buffer.index).end())  # type: ignore[union-attr]
            if buffer.remaining_length < 2 and not buffer.is_exhausted:
                buffer.read_more(CHUNK_LENGTH)
                continue
            character = buffer.text[buffer.index : buffer.index + 1]
            if not character or (depth and character == "{" and self._is_unindented(start_column)):
                return False
            buffer.advance_to(buffer.index + 1)
            if is_in_string or character == '"':
                is_in_string = not is_in_string
            elif not (depth := depth + (1 if character in "{[" else -1)):
                return True

    def _is_unindented(self, max_column: int) -> bool:
        return self._buffer.is_at_line_start and self._buffer.column <= max_column

    def _skip_invalid_text(self, message: str, scan_end: int) -> ParsedRecord:
        """Consume text up to the next record, and return an error that names the skipped range."""
        buffer = self._buffer
        line, column = buffer.line, buffer.column
        record_column = column if buffer.is_at_line_start else 1
        min_end_offset = buffer.text_offset + buffer.index + MIN_REPORTED_LENGTH
        self._skip_failed_scan(scan_end)
        while match := self._find_object_start():
            starts_line = self._is_unindented(record_column)
            if match["colon"] and not starts_line:
                buffer.advance_to(buffer.index + 1)
                continue
            is_reportable = buffer.text_offset + buffer.index >= min_end_offset
            if is_reportable and self._match_ahead(_PAGE_START):
                self._expected_brackets.clear()
                break
            if (is_reportable and (starts_line or self._match_ahead(_RECORD_START))) or self._try_record_candidate():
                break
        if not match:
            self._expected_brackets.clear()
        return ParsedRecord(line, error=f"Invalid JSON: {message}. {self._describe_skipped_range(column)}")

    def _describe_skipped_range(self, start_column: int) -> str:
        buffer = self._buffer
        end = f"line {buffer.line}, column {buffer.column}" if buffer.remaining_length else "the end of the file"
        return f"Skipped from column {start_column} up to {end}"

    def _find_object_start(self) -> re.Match[str] | None:
        """Consume text up to the next `{` that may start an object, except in a comment that starts a line."""
        buffer = self._buffer
        while True:
            match = _RECOVERY_POINT.search(buffer.text, buffer.index)
            safe_end = len(buffer.text) - (0 if buffer.is_exhausted else LOOKAHEAD_LENGTH)
            if match and match.end() <= safe_end:
                if match["brace"]:
                    buffer.advance_to(match.start("brace"))
                    return match
                buffer.advance_to(match.end())
                if self._skip_separators() == "/":  # An unterminated comment, which a later search need not rescan.
                    self._skip_failed_scan(len(buffer.text))
            elif buffer.is_exhausted:
                buffer.advance_to(len(buffer.text))
                return None
            else:
                buffer.advance_to(max(buffer.index, safe_end - LOOKAHEAD_LENGTH))
                buffer.read_more(CHUNK_LENGTH)

    def _try_record_candidate(self) -> bool:
        """Return True if a valid record or page starts at the buffer's position. Otherwise consume some text."""
        buffer = self._buffer
        result, end = self._scan_value()
        if result is ScanResult.BALANCED:
            text = buffer.text[buffer.index : end]
            with suppress(ValueError):
                if '"name"' in text and (_is_record(value := jsonc.parse_jsonc(text)) or _is_page(value)):
                    return True
                buffer.advance_to(end)
                return False
        self._skip_failed_scan(end)
        return False

    def _skip_failed_scan(self, scan_end: int) -> None:
        """Consume one character, or all of the text that `MAX_OVERLAPPING_SCANS` failed scans have covered."""
        buffer = self._buffer
        if self._register_failed_scan(scan_end) >= MAX_OVERLAPPING_SCANS:
            buffer.advance_to(min(self._failed_scan_ends) - buffer.text_offset)
        else:
            buffer.advance_to(min(buffer.index + 1, len(buffer.text)))

    def _register_failed_scan(self, scan_end: int) -> int:
        """Return the number of failed scans that extend beyond the buffer's position."""
        buffer = self._buffer
        ends = (*self._failed_scan_ends, buffer.text_offset + scan_end)
        self._failed_scan_ends = [end for end in ends if end > buffer.text_offset + buffer.index + 1]
        return len(self._failed_scan_ends)
