"""Validation of a complete server.json. Errors block a release, and warnings do not."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import orjson
from django.utils.translation import gettext as _

from marketplace.publishing.validation.issues import Issue, join_path
from marketplace.publishing.validation.schema import SCHEMA_URL, iter_schema_issues
from marketplace.publishing.validation.secrets import contains_secret, is_random_looking, is_secret_name
from registry.catalog.models import Lifecycle
from registry.hosts.connection_options import list_connection_options
from registry.hosts.inputs import has_secret_suffix
from registry.hosts.values import coerce_text
from registry.protocol.decoding import is_nested_too_deeply
from registry.protocol.json_types import Json

MAX_BYTES = 128 * 1024
MAX_TEXT_BYTES = 4 * MAX_BYTES  # Allows for indentation and comments.
MAX_DEPTH = 32
MAX_ISSUES = 100
MAX_STATUS_MESSAGE_LENGTH = 500
STATUS_FIELDS = {
    "status": {"enum": Lifecycle.values, "example": "deprecated"},
    "statusMessage": {"type": "string", "maxLength": MAX_STATUS_MESSAGE_LENGTH},
}


def collect_errors(document: Any) -> list[Issue]:
    if not isinstance(document, dict):
        return [Issue("", _("A server.json must be an object, in curly braces."))]
    if message := get_limit_error(document):
        return [Issue("", message, "limits")]
    if isinstance(document.get("server"), dict) and "name" not in document:
        return [Issue("server", _("This is a registry API record. Send only the object under “server”."))]
    return list(islice(chain(_find_secret_issues(document), iter_schema_issues(document)), MAX_ISSUES))


def collect_status_errors(change: Any) -> list[Issue]:
    schema = {"type": "object", "required": ["status"], "properties": STATUS_FIELDS}
    return list(islice(iter_schema_issues(change, schema), MAX_ISSUES)) or _find_secret_issues(change)


def _find_secret_issues(value: Any) -> list[Issue]:
    paths = dict.fromkeys(islice(_find_secret_paths(value, "", is_secret=False), MAX_ISSUES))
    return [Issue(path, format_secret_error(), "secret") for path in paths]


def _find_secret_paths(value: Any, path: str, is_secret: bool) -> Iterator[str]:
    if isinstance(value, str):
        if (is_secret and is_random_looking(value)) or contains_secret(value):
            yield path
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _find_secret_paths(item, join_path(path, index), is_secret=False)
    elif isinstance(value, dict):
        is_secret = is_secret or value.get("isSecret") is True or is_secret_name(coerce_text(value.get("name")))
        for key, item in value.items():
            if contains_secret(key):
                yield path
            is_secret_value = is_secret and key in ("value", "default")
            yield from _find_secret_paths(item, join_path(path, key), is_secret_value or has_secret_suffix(key))


def get_limit_error(document: Json) -> str:
    if is_nested_too_deeply(document, MAX_DEPTH + 1):  # The check counts a scalar as a level.
        return _("The document is nested more than %(limit)d levels deep.") % {"limit": MAX_DEPTH}
    try:
        size = len(orjson.dumps(document))
    except orjson.JSONEncodeError:
        return _("The document contains an unpaired surrogate or an integer larger than 64 bits.")
    return format_size_error() if size > MAX_BYTES else ""


def format_size_error() -> str:
    return _("The document exceeds %(limit)d KiB. Move long text to the README.") % {"limit": MAX_BYTES // 1024}


def format_secret_error() -> str:
    return _(
        "This looks like a live secret, and releases are public. Remove it and revoke it. "
        "To prompt each user for their own, declare an input with isSecret and no value."
    )


def collect_warnings(document: Json) -> list[Issue]:
    """`document` must have no errors."""
    warnings = islice(_iter_warnings(document), MAX_ISSUES)
    return [Issue(path, message, "advice", "warning") for path, message in warnings]


def _iter_warnings(document: Json) -> Iterator[tuple[str, str]]:
    if document.get("$schema") != SCHEMA_URL:
        yield "$schema", _("Use the current schema, %(url)s.") % {"url": SCHEMA_URL}
    if not document.get("remotes") and not document.get("packages"):
        yield "", _("The server has no remote and no package, so users cannot install it.")
    for index, remote in enumerate(document.get("remotes", ())):
        if remote["url"].startswith("http:"):
            yield f"remotes[{index}].url", _("HTTP traffic is not encrypted. Use an https:// URL.")
    for index, package in enumerate(document.get("packages", ())):
        if package["registryType"] in ("npm", "pypi", "nuget") and "version" not in package:
            message = _("Add a package version. Without one, users install the latest version without review.")
            yield f"packages[{index}].version", message
    for option in list_connection_options(document):
        if option.error_message:
            yield option.id, option.error_message.translate(_)
