"""Plaza's additions to the official server.json schema. docs/publishing.md lists each rule by name."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson
from django.utils.translation import gettext_lazy as _

from marketplace.publishing.validation.issues import Issue, quote_name
from registry.catalog import names, serializers
from registry.monitor.addresses import get_hostname, get_origin
from registry.monitor.allowlist import get_site_allowlist
from registry.protocol.http.ip_allowlist import is_public_address, parse_address
from registry.protocol.json_types import Json
from registry.text import is_single_line

PUBLISHER_META_KEY = "io.modelcontextprotocol.registry/publisher-provided"
MAX_PUBLISHER_META_BYTES = 4096
URL_VARIABLE = re.compile(r"\{([^{}]*)\}")
VERSION_RANGE = re.compile(r"^[\^~<>=]|\|\|| - |^v?(\d+\.){0,2}[xX*](\.[\dxX*]+){0,2}$")


class StringRule(NamedTuple):
    name: str
    is_satisfied: Callable[[str], object]
    message: Any


def _is_http_url(url: str) -> bool:
    try:
        return is_single_line(url) and bool(get_origin(re.sub(r":\{[^{}]*\}", "", url)))  # The port may be a variable.
    except ValueError:
        return False


def _is_allowed_address(url: str) -> bool:
    """Check only IP literals and `localhost`. Other hostnames are checked when a probe connects."""
    hostname = get_hostname(url)
    try:
        address = parse_address("127.0.0.1" if f".{hostname}".endswith(".localhost") else hostname)
    except ValueError:
        return True
    return is_public_address(address) or get_site_allowlist().is_allowed(str(address), 0)


def _has_valid_name_edges(name: str) -> bool:
    has_alphanumeric_edges = all(part[:1].isalnum() and part[-1:].isalnum() for part in name.split("/"))
    return has_alphanumeric_edges and ".." not in names.get_namespace(name)


def _is_path_segment(version: str) -> bool:
    return bool(version.strip(". ")) and version == version.strip() and "/" not in version and is_single_line(version)


def _check_url_variables(remote: Json) -> Iterator[Issue]:
    url, variables = remote.get("url"), remote.get("variables")
    for name in dict.fromkeys(URL_VARIABLE.findall(url)) if isinstance(url, str) else ():
        if not isinstance(variables, dict) or name not in variables:
            message = _("The URL uses the variable {%(name)s}. Declare it here so that users are prompted for it.")
            yield Issue("variables", message % {"name": quote_name(name)}, "undeclared-variable")


def _check_meta(meta: Json) -> Iterator[Issue]:
    for key in meta.keys() & serializers.META_SCHEMA:
        yield Issue(key, str(_("This key is reserved for the registry. Remove it.")), "reserved-meta")
    if len(orjson.dumps(meta.get(PUBLISHER_META_KEY))) > MAX_PUBLISHER_META_BYTES:
        message = _("This value can have at most %(limit)d bytes of JSON.") % {"limit": MAX_PUBLISHER_META_BYTES}
        yield Issue(PUBLISHER_META_KEY, message, "limits")


NOT_BLANK = StringRule("blank", str.strip, _("This field cannot be blank."))
HTTP_URL = StringRule("web-address", _is_http_url, _("Use an https:// or http:// URL with a valid hostname and port."))
ALLOWED_ADDRESS = StringRule(
    "private-address",
    _is_allowed_address,
    _("This is a private network address. Use a public address, or ask an admin of this site to allow it."),
)
EXACT_VERSION = StringRule(
    "exact-version",
    lambda version: version != "latest" and not VERSION_RANGE.search(version),
    _("Use an exact version such as 1.2.0, not “latest” or a range."),
)
NAME_EDGES = StringRule(
    "name-edges",
    _has_valid_name_edges,
    _("The namespace and the name must begin and end with a letter or digit, and the namespace cannot contain “..”."),
)
VERSION_IN_URL = StringRule(
    "version-in-url",
    _is_path_segment,
    _("The version is used in URLs. It cannot contain a slash or a line break, or begin or end with a space."),
)


def _build_string_rules(**rules: list[StringRule]) -> Json:
    return {name: {"stringRules": field_rules} for name, field_rules in rules.items()}


VARIABLES = {"variables": {"type": "object", "additionalProperties": {"$ref": "#/definitions/Input"}}}
# Each entry is merged into the official definition of the same name. `schema.py` implements the two rule keywords.
SCHEMA_EXTENSIONS: dict[str, Json] = {
    "ServerDetail": {
        "properties": _build_string_rules(
            name=[NAME_EDGES],
            title=[NOT_BLANK],
            description=[NOT_BLANK],
            version=[NOT_BLANK, EXACT_VERSION, VERSION_IN_URL],
            websiteUrl=[HTTP_URL],
        )
        | {"_meta": {"additionalProperties": True, "objectRule": _check_meta}}
    },
    "Package": {
        "properties": _build_string_rules(
            registryType=[NOT_BLANK], registryBaseUrl=[HTTP_URL], identifier=[NOT_BLANK], version=[EXACT_VERSION]
        )
        | {"transport": {"example": {"type": "stdio"}}}
    },
    "RemoteTransport": {
        "properties": _build_string_rules(url=[HTTP_URL, ALLOWED_ADDRESS]),
        "objectRule": _check_url_variables,
    },
    "Repository": {"properties": _build_string_rules(url=[HTTP_URL])},
    "Icon": {"properties": _build_string_rules(src=[HTTP_URL])},
    "KeyValueInput": {"properties": _build_string_rules(name=[NOT_BLANK])},
    # `mcp-publisher` serializes all variants of a transport or an argument from one struct, so they share fields.
    "StreamableHttpTransport": {"properties": VARIABLES},
    "SseTransport": {"properties": VARIABLES},
    "Argument": {"properties": {"name": {"type": "string"}, "valueHint": {"type": "string"}}},
}
