"""Formats log records as JSON or text, and redacts secrets from them, including from libraries' records."""

import json
import logging
import re
from datetime import UTC, datetime

from registry.text import replace_control_characters

SECRET_PATTERN = re.compile(
    r"""
      (?<=plaza_)[\w-]{20,}                                 # Plaza tokens
    | (?<=/r/)[\w-]+ | (?<=/shared/)[\w-]+ | (?<=/invitations/)[\w-]+ | (?<=/feeds/)[\w-]{20,}
    | (?<=/reset/key/)[\w-]+ | (?<=/confirm-email/)[\w:-]+  # paths that hold a secret
    | (?<=://)[^/\s@]+(?=@)                                 # a URL's user and password
    | (?<=\?)[\w.-]+=[^\s'"]+                               # a query string
    | (?<=[Bb]earer\ )[^\s'"]+
    """,
    re.VERBOSE,
)


def redact_secrets(text: str) -> str:
    return SECRET_PATTERN.sub("[redacted]", text)


def rewrite_disallowed_host_record(record: logging.LogRecord) -> bool:
    """Drop Django's traceback and its advice about ALLOWED_HOSTS, which operators do not set."""
    hint = "If this is the site's hostname, set PLAZA_PUBLIC_URL to it."
    record.msg = re.sub(r"You may need to add .*", hint, record.getMessage())
    record.args, record.exc_info = (), None
    return True


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return replace_control_characters(redact_secrets(super().format(record)), "?")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": redact_secrets(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = redact_secrets(self.formatException(record.exc_info))
        return json.dumps(line)
