from dataclasses import dataclass

from marketplace.publishing.validation.secrets import redact_secrets
from registry.hosts.messages import format_excerpt

SCHEMA_RULE = "schema"


@dataclass(frozen=True)
class Issue:
    """An error or warning at `path` in a document. `message` never quotes a value, because it may be a secret."""

    path: str
    message: str
    rule: str = SCHEMA_RULE  # Any other value is one of Plaza's rules, listed in docs/publishing.md.
    severity: str = "error"

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


def join_path(path: str, key: str | int) -> str:
    if isinstance(key, int):
        return f"{path}[{key}]"
    return f"{path}.{quote_name(key)}" if path else quote_name(key)


def quote_name(name: str) -> str:
    """Shorten a publisher's key or variable name for a message. The name itself may be a secret."""
    return format_excerpt(redact_secrets(name))
