"""The syntax of package identifiers, requirements and index URLs."""

import re
from typing import NamedTuple

MAX_IDENTIFIER_LENGTH = 400
# Each begins with a letter, a digit or a scope, so none can be read as a flag, a path or a URL.
_IDENTIFIERS = {
    "npm": r"(?!.*\.(tgz|tar|tar\.gz)$)(@[a-z0-9][\w.-]*/[\w.-]+|[a-z0-9][\w.-]*)",
    "pypi": r"(?!.*\.(whl|zip|tgz|tar\.gz)$)[a-z0-9][\w.-]*(\[[\w.,-]+\])?",
    "oci": r"[a-z0-9][\w.-]*(:\d+)?(/[a-z0-9][\w.-]*)*(:\w[\w.-]*)?(@sha256:[a-f0-9]{64})?",
    "nuget": r"[a-z0-9][\w.-]*",
}
REGISTRY_TYPES = tuple(_IDENTIFIERS)
_REQUIREMENT = re.compile(r"(@?[\w./-]+)(\[[^\]]*\])? *(?:(?:@|==) *([^:/]+)|[<>~!][^:/]*)?", re.ASCII)


class Requirement(NamedTuple):
    name: str
    extras: str = ""  # with the brackets
    version: str = ""  # for an image, its tag or digest


def is_valid_identifier(kind: str, identifier: str) -> bool:
    is_short = len(identifier) <= MAX_IDENTIFIER_LENGTH
    return is_short and bool(re.fullmatch(_IDENTIFIERS[kind], identifier, re.ASCII | re.IGNORECASE))


def parse_requirement(kind: str, text: str) -> Requirement | None:
    """Parse `name@1`, `name[extra]==1` or `image:tag`. Return None for a path, a URL or an alias."""
    if kind == "oci":
        if not is_valid_identifier(kind, text):
            return None
        name = re.sub(r"(:[^:/@]+)?(@.*)?$", "", text, count=1)
        return Requirement(name, version=text[len(name) + 1 :])
    match = len(text) <= 2 * MAX_IDENTIFIER_LENGTH and _REQUIREMENT.fullmatch(text)
    return Requirement(*match.groups("")) if match and is_valid_identifier(kind, match[1]) else None


def normalize_name(kind: str, name: str) -> str:
    """Return the form in which the index compares package names."""
    if kind == "pypi":
        return re.sub(r"[-_.]+", "-", name).lower()
    return name.lower() if kind == "nuget" else name


def is_default_index(kind: str, url: str) -> bool:
    """The runner uses the public index by default. Passing it explicitly would override the user's mirror."""
    return bool(re.fullmatch(rf"https?://((registry|api|www)\.)?{kind}(js)?\.org(/.*)?", url, re.IGNORECASE))


def build_index_url(kind: str, base_url: str) -> str:
    """Return the URL that the runner needs for `registryBaseUrl`, or "" for the public index."""
    base_url = base_url.rstrip("/")
    if not base_url or is_default_index(kind, base_url):
        return ""
    has_path = base_url.count("/") > 2
    return base_url if has_path else base_url + {"pypi": "/simple", "nuget": "/v3/index.json"}.get(kind, "")
