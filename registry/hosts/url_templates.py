"""Fills URL templates. The position of an input in the template decides its syntax and its encoding."""

import re
from collections.abc import Container, Mapping
from dataclasses import replace
from urllib.parse import quote

from registry.hosts.inputs import InputCollector, InputReference, Template
from registry.hosts.launch_specs import ValueSyntax
from registry.hosts.messages import ConfigError, format_excerpt
from registry.protocol.messages import gettext_noop

URL = re.compile(r"https?://[^\s/?#\\]\S*", re.IGNORECASE)
MAX_URL_PARTS = 100
_MAX_HOST_PARTS = 10  # each input among them costs a regular expression
_URL_ERROR = gettext_noop("%(name)s must be a URL that starts with http:// or https://, for %(url)s.")
_HOST_ERROR = gettext_noop("%(name)s must be a host name or URL that matches %(url)s.")
_PORT_ERROR = gettext_noop("%(name)s must be a port number, for %(url)s.")
_PORT = r"(?:[0-9]{1,4}|[0-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"
# Represents an input in the text of a template, which contains no control characters.
_INPUT_MARKER = "\0"


def _join_parts(template: Template) -> str:
    return "".join(_INPUT_MARKER if isinstance(part, InputReference) else part for part in template)


def _is_encoded(before: str, after: str) -> bool:
    """Return True for an input in the path, query or user information, given the template's text around it."""
    return bool(re.search("[/?#]", re.sub("^[^/]*://", "", before)) or (before and re.match("[^/?#]*@", after)))


def set_url_input_syntax(template: Template, inputs: InputCollector) -> None:
    """Give a syntax to each input that stands for the scheme, the base URL, a part of the host or the port."""
    if len(template) > MAX_URL_PARTS:
        raise ConfigError(gettext_noop("Its URL has more than %(limit)s parts."), limit=str(MAX_URL_PARTS))
    url = "".join(f"<{part.name}>" if isinstance(part, InputReference) else part for part in template)
    for index, part in enumerate(template[:_MAX_HOST_PARTS]):
        if not isinstance(part, InputReference) or (item := inputs.by_name[part.name]).syntax:
            continue
        before, after = _join_parts(template[:index]), _join_parts(template[index + 1 :])
        if not before and after.startswith("://"):
            inputs.by_name[part.name] = replace(item, choices=item.choices or ("https", "http"))
        elif not _is_encoded(before, after) and not before.endswith(_INPUT_MARKER):
            error_template = _PORT_ERROR if before.endswith(":") else _HOST_ERROR if before else _URL_ERROR
            syntax = ValueSyntax(_build_pattern(before, after), error_template, format_excerpt(url, 200), not before)
            inputs.by_name[part.name] = replace(item, syntax=syntax)


def _escape_text(text: str) -> str:
    # A wildcard ends at the next delimiter, so that matching cannot backtrack between wildcards.
    return "[^/?#.:&]{0,63}(?![^/?#.:&])".join(map(re.escape, text[:200].split(_INPUT_MARKER)))


def _build_pattern(before: str, after: str) -> str:
    """Match a value that may repeat the text of the template around it, as a pasted URL does."""
    host_suffix, path = re.findall("([^/?#]*)(.*)", after, re.DOTALL)[0]
    if not after or after.startswith(_INPUT_MARKER):
        value, suffix = r"[^\s/?#\\]\S*", ""
    else:
        if host_suffix.startswith(":"):
            value = r"(?:[^\s/?#\\:]+?|\[[\da-f:]+\])"
        elif host_suffix and before:
            value = r"[^\s/?#\\]+?"
        else:
            value = r"[^\s/?#\\][^\s?#]*?"
        # `{base}mcp` needs the trailing slash of its value.
        keeps_slash = not before and host_suffix and not host_suffix.startswith((":", "."))
        known_paths = "|".join(_escape_text(text.rstrip("/")) for text in (path, path.partition("?")[0]))
        suffix = "" if keeps_slash else f"(?:{_escape_text(host_suffix)})?(?:{known_paths})?/?"
    if before.endswith(":"):
        # If the template has no path, the value may supply one.
        value = _PORT if path else rf"{_PORT}(?:[/?]\S*)?"
    if not before:
        return f"(https?://{value}){suffix}"
    # A pasted URL must be in the template's domain.
    domain = f"(?=[^/?#]*{_escape_text(host_suffix.partition(':')[0])})"
    return rf"(?:{_escape_text(before)}{domain})?(?![a-z]+:/)({value}){suffix}"


def fill_url(template: Template, resolved_values: Mapping[str, str], user_inputs: Container[str]) -> str:
    """Percent-encode the values of `user_inputs` where their position requires it. A default is used as written."""
    texts = [resolved_values[part.name] if isinstance(part, InputReference) else part for part in template]
    for index, part in enumerate(template):
        is_user_value = isinstance(part, InputReference) and part.name in user_inputs
        if is_user_value and _is_encoded(_join_parts(template[:index]), _join_parts(template[index + 1 :])):
            texts[index] = quote(texts[index], safe="")
    url = "".join(texts)
    if not URL.fullmatch(url) and not url.startswith(("<", "\0")):
        # The URL may contain a secret, so the message does not quote it.
        raise ConfigError(gettext_noop("These values do not form a valid URL."))
    return url
