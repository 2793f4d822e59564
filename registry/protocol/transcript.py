"""Collects the steps and warnings of a probe, and sanitizes the server's text before it enters a `ProbeResult`."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from yarl import URL

from registry.protocol.messages import MessageCode, ProbeMessage
from registry.protocol.redaction import Redactor
from registry.protocol.result import RequestError, TranscriptStep
from registry.text import to_single_line

MAX_STEPS = 30
MAX_WARNINGS = 20
MAX_PARAM_LENGTH = 300
MAX_EXCERPT_LENGTH = 500


class ProbeTranscript:
    def __init__(self, credentials: Mapping[str, str] | None = None) -> None:
        self.started_at = time.perf_counter()
        self.steps: list[TranscriptStep] = []
        self.warnings: list[ProbeMessage] = []
        self.has_credentials = bool(credentials)
        self.redactor = Redactor(credentials or {})

    def get_elapsed_ms(self) -> float:
        return round((time.perf_counter() - self.started_at) * 1000, 1)

    def sanitize_text(self, text: str, max_length: int = 200) -> str:
        text = self.redactor.redact_value(text)
        return to_single_line(text[:max_length]) + ("…" if len(text) > max_length else "")

    def sanitize_message(self, message: ProbeMessage) -> ProbeMessage:
        return message.map_params(lambda value: self.sanitize_text(value, MAX_PARAM_LENGTH))

    def add_warning(self, message: ProbeMessage, ignore_limit: bool = False) -> None:
        is_within_limit = ignore_limit or len(self.warnings) < MAX_WARNINGS
        warning = self.sanitize_message(message) if is_within_limit else MessageCode.WARNINGS_OMITTED()
        if warning not in self.warnings:
            self.warnings.append(warning)

    @contextmanager
    def record_step(self, request: str, url: URL | None = None, sent: bytes = b"") -> Iterator[TranscriptStep]:
        # The query is omitted because it may contain keys and session ids.
        safe_url = self.sanitize_text(f"{url.scheme}://{url.host_port_subcomponent}{url.raw_path}") if url else ""
        step = TranscriptStep(request, safe_url, self.get_elapsed_ms(), sent=self.build_excerpt(sent))
        if len(self.steps) == MAX_STEPS:
            del self.steps[MAX_STEPS // 2]  # Keep the first and the last steps.
        self.steps.append(step)
        try:
            yield step
        except BaseException as error:  # Includes the cancellation by a timeout.
            message = error.message if isinstance(error, RequestError) else MessageCode.NO_RESPONSE()
            step.error = self.sanitize_message(message)
            raise
        finally:
            step.duration_ms = round(self.get_elapsed_ms() - step.started_ms, 1)

    def build_excerpt(self, message: bytes) -> str:
        """Return "" if the probe has credentials: JSON escapes could hide one from the redactor."""
        if self.has_credentials:
            return ""
        return self.sanitize_text(message[: MAX_EXCERPT_LENGTH + 1].decode(errors="ignore"), MAX_EXCERPT_LENGTH)
