"""Distinguishes, by its stderr, a broken server from one that requires something the sandbox does not provide."""

import re

from registry.protocol.messages import NO_MESSAGE, MessageCode, ProbeMessage
from registry.sandbox.packages import PLACEHOLDER

_SECRET = r"(?:api[ _-]?key|(?<!unexpected )token|secret|credential|password|[a-z]_key\b|access key|private key)"
_MISSING = (
    r"(?:missing|required|requires|not set|must be|invalid|not provided|not found|not configured|please|\bset\b|\bno\b"
    r"|keyerror)"
)
# The first match applies.
_FAILURE_PATTERNS = [
    (
        r"locate the bindings file|Cannot find module .{0,200}\.node\b|postinstall|install script",
        MessageCode.REQUIRES_SCRIPTS(),
    ),
    (r"\.so[.\d]*: cannot open shared object", MessageCode.REQUIRES_PROGRAM()),
    # A bug in the package, regardless of earlier warnings and of the missing module's name.
    (
        r"(?m)^(?:ModuleNotFound|Import|Syntax|Name|Reference)Error: |ERR_MODULE_NOT_FOUND|Cannot find module '",
        NO_MESSAGE,
    ),
    (
        r"\b(?:ENOTFOUND|EAI_AGAIN|ENETUNREACH|ECONNREFUSED)\b|getaddrinfo|name resolution|Name or service not known"
        r"|Network is unreachable|Connection refused|fetch failed|ConnectError",
        MessageCode.REQUIRES_NETWORK(),
    ),
    (
        rf"{_MISSING}.{{0,80}}{_SECRET}|{_SECRET}.{{0,80}}{_MISSING}|{_MISSING}.{{0,40}}environment variable"
        rf"|environment variable.{{0,80}}{_MISSING}|{PLACEHOLDER}|unauthori[sz]ed|authentication failed"
        r"|(?-i:KeyError: '[A-Z]+_[A-Z_]+')|validation errors? for \w*(?:settings|config)"
        r"|(?:缺少|未设置|未配置|请设置|请配置|请提供).{0,40}(?:环境变量|密钥|令牌|key|token)"
        r"|(?:环境变量|密钥|令牌|key|token).{0,40}(?:缺失|未设置|未配置|不能为空)",
        MessageCode.REQUIRES_CREDENTIAL(),
    ),
    (r"\bEROFS\b|Read-only file system", MessageCode.REQUIRES_WRITE_ACCESS()),
    (r"\b(?:EMFILE|ENOSPC)\b|Too many open files|No space left", MessageCode.FILE_LIMIT()),
    (r"spawn(?:Sync)? \S+ ENOENT|command not found|env: .{1,40}No such file", MessageCode.REQUIRES_PROGRAM()),
]


def classify_failure(stderr_tail: str) -> ProbeMessage:
    """Return the requirement that the sandbox did not meet, or an empty message if `stderr_tail` shows none."""
    messages = (message for pattern, message in _FAILURE_PATTERNS if re.search(pattern, stderr_tail, re.IGNORECASE))
    return next(messages, NO_MESSAGE)
