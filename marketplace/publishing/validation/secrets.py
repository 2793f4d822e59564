"""Detection of live credentials. A release is public and immutable, so it must contain none."""

import re
from collections.abc import Iterator

from registry.hosts.inputs import has_secret_suffix

REDACTION_MARKER = "[removed]"
# Credentials with an issuer-specific format.
VENDOR_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{40,} | glpat-[\w-]{20,} | (?:npm|hf|plaza)_[A-Za-z0-9]{30,}
      | pypi-AgE[\w-]{40,} | sk-(?:ant|proj|svcacct|or)-[\w-]{24,} | sk-[A-Za-z0-9]{32,} | [sr]k_live_[A-Za-z0-9]{16,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35} | xox[abeprs]-[0-9][\w-]{18,} | SG\.[\w-]{22}\.[\w-]{43}
      | hooks\.slack\.com/services/T\w{6,20}/B\w{6,20}/\w{20,} | (?<![\w-])eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{16,}
      | -----BEGIN[A-Z\ ]{0,20}PRIVATE\ KEY-----(?:\s|\\n)*+[A-Za-z0-9+/](?:[A-Za-z0-9+/=\s]|\\n){60,}
    )""",
    re.VERBOSE | re.ASCII,
)
PASSWORD_IN_URL = re.compile(r"://([^\s/:@\"]{0,200}):([^\s/@\"]{1,200})@([\w.-]{0,253})")
EXAMPLE_HOST = re.compile(r"localhost|127(\.\d+){3}|host\.docker\.internal|(.*\.)?example(\.(com|org|net))?")
# `api_key=…` in a query or an argument, and `Bearer …`.
KEY_VALUE = re.compile(r"(?a)(?<![\w.-])([\w.-]{1,60})=([\w.~+/%-]{16,}+)|\b(?:Bearer|Basic) ([\w.~+/=-]{16,}+)")
FILLER_TEXT = re.compile(r"x{5}|0{8}|123456789|abcdefgh|your|placeholder|redacted|example", re.IGNORECASE)
EXAMPLE_JWT_PAYLOAD = ".eyJzdWIiOiIxMjM0NTY3ODkw"  # {"sub":"1234567890"
PLACEHOLDER_SYNTAX = re.compile(r"(?i)[{}<>$*\[…]|\.\.\.|change.?me|^(my|db)?.?(pass(word|wd)?|pwd|secret)\d*$")


def is_secret_name(name: str) -> bool:
    return has_secret_suffix(name) or bool(re.search(r"(^|[_.-])(key|pat|auth|sig|credentials?)$", name, re.IGNORECASE))


def is_random_looking(value: str) -> bool:
    """Return True if `value` has a long word, and alternates between letters and digits or between cases."""
    if _is_placeholder(value) or "://" in value:
        return False
    transition_count = len(re.findall(r"(?=[a-zA-Z][0-9]|[0-9][a-zA-Z]|[a-z][A-Z][a-z]?[A-Z])", value))
    return transition_count >= 4 and any(len(word) >= 12 for word in value.split())


def _is_placeholder(value: str) -> bool:
    return bool(FILLER_TEXT.search(value) or PLACEHOLDER_SYNTAX.search(value))


def find_secrets_in_text(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offsets of each suspected secret, in no particular order."""
    for match in VENDOR_TOKEN.finditer(text):
        if not FILLER_TEXT.search(match[0]) and EXAMPLE_JWT_PAYLOAD not in match[0]:
            yield match.span()
    for match in PASSWORD_IN_URL.finditer(text):
        username, password, host = match.groups()
        is_example = password == username or _is_placeholder(password) or EXAMPLE_HOST.fullmatch(host.rstrip("."))
        if not is_example and not re.fullmatch(r"[a-z_-]{1,12}|[A-Z_]+", password):
            yield match.span(2)
    for match in KEY_VALUE.finditer(text):
        name, value, bearer = match.groups()
        if (bearer or is_secret_name(name)) and is_random_looking(value or bearer):
            yield match.span(3 if bearer else 2)


def contains_secret(text: str) -> bool:
    return any(find_secrets_in_text(text))


def find_secrets_with_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the line number and the text of each suspected secret, in order."""
    line_number, offset = 1, 0
    for start, end in sorted(find_secrets_in_text(text)):
        line_number += text.count("\n", offset, start)
        offset = start
        yield line_number, text[start:end]


def redact_secrets(text: str) -> str:
    """For quoting `text` in a message. Never apply it to text that is stored or returned in a form field."""
    parts, offset = [], 0
    for start, end in sorted(find_secrets_in_text(text)):
        if start >= offset:
            parts += [text[offset:start], REDACTION_MARKER]
        offset = max(offset, end)
    return "".join(parts) + text[offset:]
