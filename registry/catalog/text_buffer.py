"""A sliding window over a file's text, with the line and column of its position."""

import gzip
import io
import json
import zlib
from typing import Any


class TextBuffer:
    """`text[index:]` is the unconsumed part of what has been read. The file may be gzipped."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.text, self.index = "", 0
        self.line, self.column = 1, 1
        self.is_at_line_start = True  # Only whitespace precedes `index` on its line.
        self.text_offset = 0  # Of `text[0]` in the file, in characters.
        self.is_exhausted = False
        self.read_error = ""
        self._bytes: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        self._stream: io.TextIOWrapper | None = None

    @property
    def remaining_length(self) -> int:
        return len(self.text) - self.index

    def advance_to(self, index: int) -> None:
        consumed = self.text[self.index : index]
        _, newline, last_line = consumed.rpartition("\n")
        if newline:
            self.line, self.column, self.is_at_line_start = self.line + consumed.count("\n"), 1, True
        self.column += len(last_line)
        self.is_at_line_start = self.is_at_line_start and not last_line.strip()
        self.index = index

    def read_more(self, min_length: int) -> None:
        """Discard the consumed text, and read at least as much as remains, so that rescanning takes linear time."""
        pieces, missing_length = [self.text[self.index :]], max(min_length, self.remaining_length)
        try:
            # Undecodable bytes become lone surrogates, which invalidate only their own record.
            self._stream = self._stream or io.TextIOWrapper(
                self._bytes, json.detect_encoding(self._bytes.peek(4)[:4]), "surrogateescape"
            )
            # A read that fails discards its text, so each is short.
            while missing_length > 0 and (piece := self._stream.readline(min(missing_length, 4096))):
                pieces.append(piece)
                missing_length -= len(piece)
        except (EOFError, gzip.BadGzipFile, zlib.error, UnicodeError) as error:
            self.read_error = str(error)
        self.is_exhausted = missing_length > 0
        self.text_offset += self.index
        self.text, self.index = "".join(pieces), 0
