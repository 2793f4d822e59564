"""Removes an echoed credential from a server's responses without changing their structure.

A random token cannot occur by coincidence, so it is redacted everywhere. A value that may be an ordinary word is
redacted only as a whole word, and never in object keys or identifiers.
"""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

REPLACEMENT = "[hidden]"
MIN_SECRET_LENGTH = 6
MIN_RANDOM_LENGTH = 22  # Longer than every JSON Schema keyword.
CREDENTIAL_HEADER = re.compile("auth|key|token|secret|pass|cookie|cred|session|sign", re.IGNORECASE)
AUTH_SCHEME = re.compile(r"^(bearer|basic|token|apikey)\s+", re.IGNORECASE)
PARAMETER_NAME = re.compile(r"^[\w.-]+=(?=[^=])")
LETTER_DIGIT_BOUNDARY = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])")
# Fields whose string values a client interprets or sends back.
IDENTIFIER_FIELDS = frozenset(
    ("name", "uri", "uriTemplate", "mimeType", "type", "format", "required", "enum", "const", "pattern", "$ref")
)


class Redactor:
    def __init__(self, headers: Mapping[str, str]) -> None:
        random_tokens, words = set(), set()
        for name, value in headers.items():
            is_credential = bool(CREDENTIAL_HEADER.search(name))
            for token in _split_header_value(value):
                if _is_random_token(token, is_credential):
                    random_tokens |= {token, quote(token, safe="")}
                elif _is_possible_secret(token, is_credential):
                    words.add(token)
        anywhere = [re.escape(token) for token in sorted(random_tokens, key=len, reverse=True)]
        whole_words = [rf"(?<!\w){re.escape(word)}(?!\w)" for word in sorted(words, key=len, reverse=True)]
        self._identifier_pattern = _compile_alternatives(anywhere)
        self._text_pattern = _compile_alternatives(anywhere + whole_words)

    @property
    def has_secrets(self) -> bool:
        return self._text_pattern is not None

    def redact_value(self, value: Any, is_identifier: bool = False) -> Any:
        """Return a redacted copy of the JSON value `value`."""
        if isinstance(value, str):
            pattern = self._identifier_pattern if is_identifier else self._text_pattern
            return pattern.sub(REPLACEMENT, value) if pattern else value
        if isinstance(value, list):
            return [self.redact_value(item, is_identifier) for item in value]
        if isinstance(value, dict):
            return {
                self.redact_value(key, is_identifier=True): self.redact_value(item, key in IDENTIFIER_FIELDS)
                for key, item in value.items()
            }
        return value


def _split_header_value(value: str) -> Iterator[str]:
    """Yield each part of `value` that a server might echo, including the password of Basic credentials."""
    credentials = AUTH_SCHEME.sub("", value)
    if not PARAMETER_NAME.match(credentials):
        yield credentials.rstrip("=")
    for part in re.split(r"[\s;,]+", credentials):
        yield PARAMETER_NAME.sub("", part).strip('"').rstrip("=")
    if value.lower().startswith("basic "):
        with suppress(ValueError):
            username, _, password = base64.b64decode(credentials).decode().partition(":")
            yield password or username


def _is_random_token(token: str, is_credential: bool) -> bool:
    if is_credential:
        return len(token) >= MIN_RANDOM_LENGTH or (len(token) >= 8 and _has_digit(token))
    has_long_run = re.search(rf"[A-Za-z0-9]{{{MIN_RANDOM_LENGTH}}}", token)
    return bool(has_long_run) or (len(token) >= 12 and len(LETTER_DIGIT_BOUNDARY.findall(token)) >= 4)


def _is_possible_secret(token: str, is_credential: bool) -> bool:
    """Return False for a short `token`, and for a setting such as the value of `X-Toolsets: issues`."""
    return len(token) >= MIN_SECRET_LENGTH and (is_credential or _has_digit(token) or len(token) >= 16)


def _has_digit(token: str) -> bool:
    return any(map(str.isdigit, token))


def _compile_alternatives(patterns: list[str]) -> re.Pattern[str] | None:
    # With re.ASCII, a word between Chinese characters is a whole word.
    return re.compile("|".join(patterns), re.ASCII) if patterns else None
