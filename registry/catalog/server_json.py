"""Parses a server.json leniently: any published schema version is converted to the current one, with checked types."""

import re
from typing import Any

from registry.catalog import names
from registry.protocol.json_types import Json
from registry.text import is_single_line, to_single_line

MAX_VERSION_LENGTH = 255

# A schema is a type, a list of one schema, or a dict of schemas in which the key "*" matches any key.
INPUT: Json = {
    **dict.fromkeys(("description", "format", "value", "default", "placeholder"), str),
    "isRequired": bool,
    "isSecret": bool,
    "choices": [str],
}
NAMED_INPUT: Json = {**INPUT, "name": str, "variables": {"*": INPUT}}
ARGUMENT: Json = {**NAMED_INPUT, "type": str, "valueHint": str, "isRepeated": bool}
TRANSPORT: Json = {"type": str, "url": str, "headers": [NAMED_INPUT], "variables": {"*": INPUT}}
PACKAGE: Json = {
    **dict.fromkeys(("registryType", "registryBaseUrl", "identifier", "version", "fileSha256", "runtimeHint"), str),
    "transport": TRANSPORT,
    "runtimeArguments": [ARGUMENT],
    "packageArguments": [ARGUMENT],
    "environmentVariables": [NAMED_INPUT],
}
SERVER: Json = {
    **dict.fromkeys(("$schema", "name", "title", "description", "version", "websiteUrl"), str),
    "repository": dict.fromkeys(("url", "source", "id", "subfolder"), str),
    "icons": [{"src": str, "mimeType": str, "theme": str, "sizes": [str]}],
    "packages": [PACKAGE],
    "remotes": [TRANSPORT],
    "_meta": dict,
}
STRING_NORMALIZERS = {
    **dict.fromkeys(("name", "version", "url", "identifier"), str.strip),
    **dict.fromkeys(("type", "registryType", "format"), lambda keyword: keyword.strip().lower()),
}
TYPE_NAMES = {str: "a string", bool: "true or false", dict: "an object", list: "an array"}


class InvalidRecordError(ValueError):
    """The record cannot be imported."""


def parse_document(raw: Json) -> Json:
    document = coerce_value(raw, SERVER, "")
    _upgrade_schema(document)
    name, version = document.get("name"), document.get("version")
    if not name:
        raise InvalidRecordError("Required field name is missing, so this is not a server.json.")
    if not names.is_valid_name(name):
        raise InvalidRecordError("Field name must look like com.example/weather, and have at most 200 characters.")
    if not version:
        raise InvalidRecordError("Required field version is missing.")
    if version == "latest" or len(version) > MAX_VERSION_LENGTH or not is_single_line(version):
        raise InvalidRecordError("Field version must be one line of at most 255 characters, and not 'latest'.")
    return document


def coerce_value(value: Any, schema: Any, path: str) -> Any:
    """Return `value` without nulls and with camelCase keys. Raises `InvalidRecordError` for a wrong type."""
    expected_type: Any = schema if isinstance(schema, type) else type(schema)
    # An unquoted port or boolean is accepted. A float is not, because version 1.10 would become 1.1.
    if expected_type is str and isinstance(value, int):
        return str(value).lower()
    if not isinstance(value, expected_type):
        raise InvalidRecordError(f"Field {path} must be {TYPE_NAMES[expected_type]}.")
    if isinstance(schema, list):
        return [coerce_value(item, schema[0], f"{path}[{n}]") for n, item in enumerate(value) if item is not None]
    if not isinstance(schema, dict):
        return value
    result = {}
    for key, item in value.items():
        if key not in schema and (camel_key := re.sub(r"(?<=.)_(.)", lambda m: m[1].upper(), key)) in schema:
            key = camel_key
        if item is not None:
            item_schema = schema.get(key, schema.get("*"))
            result[key] = coerce_value(item, item_schema, f"{path}.{key}".lstrip(".")) if item_schema else item
            if item_schema is str and key in STRING_NORMALIZERS:
                result[key] = STRING_NORMALIZERS[key](result[key])
    return result


def _upgrade_schema(document: Json) -> None:
    """Convert the fields that older schema versions named or nested differently."""
    detail = document.pop("version_detail", None) or document.pop("versionDetail", None)
    if isinstance(detail, dict):
        document.setdefault("version", coerce_value(detail.get("version") or "", str, "version_detail.version"))
    document.pop("id", None)
    document.pop("status", None)
    for package in document.get("packages", ()):
        for old_key, new_key in (("registry_name", "registryType"), ("name", "identifier")):
            if new_key not in package and old_key in package:
                package[new_key] = coerce_value(package.pop(old_key) or "", str, f"packages[].{old_key}")
        if package.get("registryType") == "docker":
            package["registryType"] = "oci"
        package.setdefault("transport", {"type": "stdio"})
    for remote in document.get("remotes", ()):
        if isinstance(remote.get("transport_type"), str):
            remote.setdefault("type", remote.pop("transport_type"))
        if remote.get("type") in ("streamable", "http"):
            remote["type"] = "streamable-http"


def get_connection_types(document: Json) -> list[str]:
    """Return the distinct remote transports and package registry types of `document`."""
    remotes = (remote.get("type", "streamable-http") for remote in document.get("remotes", ()) if remote.get("url"))
    packages = (item.get("registryType", "") for item in document.get("packages", ()) if item.get("identifier"))
    return list(dict.fromkeys(to_single_line(name)[:40] for name in (*remotes, *packages) if name))
