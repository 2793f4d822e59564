"""Security and compatibility findings about a server. They are pattern matches: an empty result does not mean safe."""

import ipaddress
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from registry.analysis import patterns
from registry.analysis.items import get_object, get_objects, get_string
from registry.analysis.text import format_single_line
from registry.text import INVISIBLE_CHARACTER

# In descending severity. `marketplace.servers.presenters.labels` has the text for each code.
LEVELS = {
    "hidden_characters": "alarm",
    "deceptive_instructions": "alarm",
    "steering_instructions": "caution",
    "runs_commands": "caution",
    "deletes": "caution",
    "plain_http": "caution",
    "unpinned_package": "caution",
    "stray_characters": "note",
    "rejected_name": "note",
    "duplicate_name": "note",
    "rejected_schema": "note",
    "missing_description": "note",
}
_RANKS = {code: rank for rank, code in enumerate(LEVELS)}


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    subject: str  # The name of the tool, prompt, resource or package. Empty for the server itself.
    evidence: str  # A single-line excerpt of the server's text, with invisible characters escaped.

    @property
    def level(self) -> str:
        return LEVELS[self.code]


Findings = Iterator[Finding]

_VALID_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_VALID_PARAMETER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_NAME_WORDS = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
_EXACT_VERSIONS = {"npm": re.compile(r"v?\d+\.\d+\.\d+(?:[-+][\w.+-]+)?"), "": re.compile(r"v?\d[\w.!+-]*(?<!\.x)")}
# Backspace, terminal escapes, direction overrides, and tag characters, which can encode text.
_SPOOFING = re.compile("[\x08\x1b\x9b\u202d\u202e\U000e0000-\U000e007f]")
# Joiners, direction marks and variation selectors are required by emoji and by many scripts.
_SHAPING = re.compile("[\u061c\u180b-\u180f\u200c-\u200f\u202a-\u202c\u2066-\u2069\ufe00-\ufe0d\U000e0100-\U000e01ef]+")
_FLAG_EMOJI = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f")
# Full-width and mathematical letters. Chinese punctuation is excluded.
_STYLED_LETTERS = re.compile("[\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d6a3]+")
_INVISIBLE_RUN = re.compile(f"{INVISIBLE_CHARACTER.pattern}+")


def collect_findings(server_json: dict | None, capabilities: dict | None) -> list[Finding]:
    findings = [*_scan_release(server_json or {}), *_scan_capabilities(capabilities or {})]
    return sorted(dict.fromkeys(findings), key=lambda finding: _RANKS[finding.code])


def _create_finding(code: str, subject: str, evidence: str) -> Finding:
    return Finding(code, format_single_line(subject, 200), format_single_line(evidence))


def _scan_release(document: dict) -> Findings:
    yield from _scan_texts("", [get_string(document, "title"), get_string(document, "description")])
    for remote in get_objects(document, "remotes"):
        if _is_plain_http(url := get_string(remote, "url")):
            yield _create_finding("plain_http", "", url)
    for package in get_objects(document, "packages"):
        if not _is_pinned(package):
            kind, name, version = (get_string(package, key) for key in ("registryType", "identifier", "version"))
            yield _create_finding("unpinned_package", name, f"{kind}: {name} {version}".strip())


def _is_plain_http(url: str) -> bool:
    """Loopback URLs are exempt, because they need no TLS."""
    if not url.lower().startswith("http://"):
        return False
    try:
        host = urlsplit(url).hostname or ""
        return host != "localhost" and not ipaddress.ip_address(host).is_loopback
    except ValueError:
        return True


def _is_pinned(package: dict) -> bool:
    kind, name, version = (get_string(package, key) for key in ("registryType", "identifier", "version"))
    if kind == "mcpb":
        return bool(package.get("fileSha256")) or "/latest/" not in name
    if kind == "oci":
        tag = name.rpartition("/")[2].partition(":")[2] or version
        return "@sha256:" in name or any(map(str.isdigit, tag))
    return bool(_EXACT_VERSIONS.get(kind, _EXACT_VERSIONS[""]).fullmatch(version))


def _scan_capabilities(capabilities: dict) -> Findings:
    # Instructions and prompts are meant to steer the model, so they are not checked for steering.
    yield from _scan_texts("instructions", [get_string(capabilities, "instructions")])
    for key in ("prompts", "resources", "resourceTemplates"):
        for item in get_objects(capabilities, key):
            yield from _scan_texts(get_string(item, "name"), _collect_strings(item))
    tools = get_objects(capabilities, "tools")
    for tool in tools:
        yield from _scan_tool(tool)
    for name, count in Counter(get_string(tool, "name") for tool in tools).items():
        if count > 1:
            yield _create_finding("duplicate_name", name, f"{name} × {count}")


def _scan_tool(tool: dict) -> Findings:
    name, description = get_string(tool, "name"), get_string(tool, "description")
    yield from _scan_texts(name, _collect_strings(tool), check_steering=True)
    words = " ".join(_NAME_WORDS.findall(name[:200])).lower()
    annotations = get_object(tool, "annotations")
    summary = description.strip().partition("\n")[0][:160] or name
    if patterns.EXECUTION_NAME.search(words) or patterns.EXECUTION_DESCRIPTION.search(summary.lower()):
        yield _create_finding("runs_commands", name, summary)
    elif patterns.DELETION_NAME.search(words):
        yield _create_finding("deletes", name, summary)
    elif annotations.get("destructiveHint") is True and annotations.get("readOnlyHint") is not True:
        yield _create_finding("deletes", name, "destructiveHint: true")
    if not _VALID_TOOL_NAME.fullmatch(name):
        yield _create_finding("rejected_name", name, name)
    if "inputSchema" in tool and (error := next(_iter_schema_errors(tool["inputSchema"]), None)):
        yield _create_finding("rejected_schema", name, error)
    if not description.strip():
        yield _create_finding("missing_description", name, name)


def _iter_schema_errors(schema: Any) -> Iterator[str]:
    """Yield each error as a schema path, which needs no translation."""
    if get_string(schema, "type") != "object":
        yield 'inputSchema.type ≠ "object"'
        return
    yield from (f"inputSchema.{keyword}" for keyword in ("oneOf", "anyOf", "allOf") if keyword in schema)
    properties = get_object(schema, "properties")
    yield from (f'inputSchema.properties["{name}"]' for name in properties if not _VALID_PARAMETER_NAME.fullmatch(name))
    pending = list(properties.items())
    while pending:
        path, subschema = pending.pop()
        if get_string(subschema, "type") == "array" and "items" not in subschema:
            yield f'{path}: {{"type": "array"}}'
        pending += [(f"{path[:200]}.{name}", child) for name, child in get_object(subschema, "properties").items()]
        if items := get_object(subschema, "items"):
            pending.append((f"{path[:200]}[]", items))


def _collect_strings(item: dict) -> list[str]:
    """Return every key and string value in `item`, because the model also reads parameter names and defaults."""
    texts: list[str] = []
    pending: list[Any] = [item]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, dict):
            texts += value
            pending += value.values()
        elif isinstance(value, list):
            pending += value
    return texts


def _scan_texts(subject: str, texts: list[str], check_steering: bool = False) -> Findings:
    """Yield at most one finding per code for `subject`."""
    for code, evidence in dict(filter(None, map(_scan_invisible_characters, texts))).items():
        yield _create_finding(code, subject, evidence)
    normalized_texts = [_normalize_text(text) for text in texts if len(text) > 10 or not text.isascii()]
    if excerpt := _find_excerpt(patterns.DECEPTION, normalized_texts):
        yield _create_finding("deceptive_instructions", subject, excerpt)
    elif check_steering and (excerpt := _find_excerpt(patterns.STEERING, normalized_texts)):
        yield _create_finding("steering_instructions", subject, excerpt)


def _normalize_text(text: str) -> str:
    """Remove line breaks, invisible characters, Markdown emphasis and letter styles that would prevent a match."""
    if not text.isascii():
        text = _STYLED_LETTERS.sub(lambda letters: unicodedata.normalize("NFKC", letters[0]), text)
    return " ".join(INVISIBLE_CHARACTER.sub("", text).replace("*", "").split())


def _scan_invisible_characters(text: str) -> tuple[str, str] | None:
    """Return the finding code and the evidence, if any."""
    if not INVISIBLE_CHARACTER.search(text):
        return None
    text = _FLAG_EMOJI.sub("\U0001f3f4", text)
    stray_runs = []
    for run in _INVISIBLE_RUN.finditer(text):
        if len(run[0]) >= 4 or _SPOOFING.search(run[0]):
            return "hidden_characters", _format_excerpt(run)
        if not _SHAPING.fullmatch(run[0]) or text[max(0, run.start() - 1) : run.start()].isascii():
            stray_runs.append(run)
    # Pasted text often contains a few. Many can encode a message.
    code = "hidden_characters" if len(stray_runs) >= 8 else "stray_characters"
    return (code, _format_excerpt(stray_runs[0])) if stray_runs else None


def _format_excerpt(run: re.Match[str]) -> str:
    excerpt = run.string[max(0, run.start() - 40) : run.start()] + run[0][:4]
    # Tag characters map to ASCII, and models decode them.
    decoded = "".join(chr(ord(char) - 0xE0000) for char in run[0] if "\U000e0020" <= char <= "\U000e007e")
    return f"{excerpt}… = “{decoded}”" if decoded else excerpt + run.string[run.end() : run.end() + 40]


def _find_excerpt(pattern: re.Pattern[str], texts: list[str]) -> str:
    for text in texts:
        lowered = text.lower()
        for match in pattern.finditer(lowered):
            before = lowered[max(0, match.start() - 120) : match.start()]
            negation = patterns.NEGATION if match[0].startswith("without") else patterns.ADJACENT_NEGATION
            if not (negation.search(before) or patterns.QUOTED_EXAMPLE.search(before)):
                start, end = max(0, match.start() - 70), match.end() + 90
                source = text if len(text) == len(lowered) else lowered
                return "…" * bool(start) + source[start:end] + "…" * (end < len(source))
    return ""
