"""A server-sent events parser that does not buffer long lines in memory."""

from collections import deque
from dataclasses import dataclass

from registry.protocol.http.session import BodyReader
from registry.protocol.messages import MessageCode
from registry.protocol.result import ErrorCode, RequestError
from registry.protocol.spool import Spool

MAX_FIELD_BYTES = 2048
MAX_LINES = 500_000
MAX_EVENTS = 2000


@dataclass(slots=True)
class Event:
    name: bytes
    data: Spool


class EventStream:
    def __init__(self, body: BodyReader, prefix: bytes = b"") -> None:
        self.body = body
        self.last_id = ""
        self.retry_seconds = 1.0  # The delay before resuming.
        self._event_queue: deque[Event] = deque()
        self._event = Event(b"", Spool())
        self._line = b""
        self._is_in_data_field = self._is_after_cr = False
        self._line_count = self._event_count = 0
        self._parse_chunk(prefix)

    def resume_with(self, body: BodyReader) -> "EventStream":
        stream = EventStream(body)
        stream.last_id, stream.retry_seconds = self.last_id, self.retry_seconds
        return stream

    async def read_event(self) -> Event | None:
        """Return the next event that has data, or None at the end of the stream."""
        while not self._event_queue:
            if chunk := await anext(self.body, b""):
                self._parse_chunk(chunk)
                continue
            self._parse_chunk(b"\n\n")  # Some servers omit the final blank line.
            if not self._event_queue:
                return None
        return self._event_queue.popleft()

    def _parse_chunk(self, chunk: bytes) -> None:
        if self._is_after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._is_after_cr = chunk.endswith(b"\r")
        *lines, partial_line = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        self._line_count += len(lines)
        for line in lines:
            self._extend_line(line)
            self._finish_line()
        self._extend_line(partial_line)
        if self._line_count > MAX_LINES or self._event_count > MAX_EVENTS:
            raise RequestError(ErrorCode.TOO_LARGE, MessageCode.STREAM_TOO_LONG())

    def _extend_line(self, part: bytes) -> None:
        if not self._is_in_data_field:
            part = self._line + part
            if not part.startswith(b"data:") or part == b"data:":
                self._line = part[:MAX_FIELD_BYTES]
                return
            self._is_in_data_field, self._line = True, b""
            part = (b"\n" if self._event.data.size else b"") + part[5:].removeprefix(b" ")
        self._event.data.write(part)

    def _finish_line(self) -> None:
        if self._is_in_data_field:
            self._is_in_data_field = False
        elif self._line:
            name, _, value = self._line.partition(b":")
            self._line = b""
            self._set_field(name, value.strip())
        elif self._event.data.size:
            self._event_queue.append(self._event)
            self._event = Event(b"", Spool())
            self._event_count += 1
        else:
            self._event.name = b""

    def _set_field(self, name: bytes, value: bytes) -> None:
        if name == b"event":
            self._event.name = value
        elif name == b"id" and value.isascii() and value.decode().isprintable():
            self.last_id = value.decode()
        elif name == b"retry" and value.isdigit():
            self.retry_seconds = int(value[:9]) / 1000
