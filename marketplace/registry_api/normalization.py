"""Imports are lenient and hosts are strict, so common schema violations are corrected in responses."""

from marketplace.publishing.validation.schema import MAX_DESCRIPTION_LENGTH
from registry.catalog.names import derive_title
from registry.protocol.json_types import Json

INPUT_FORMATS = ("string", "number", "boolean", "filepath")


def normalize_document(document: Json) -> Json:
    document["description"] = document.get("description") or derive_title(document["name"])
    for key in ("title", "description"):
        if len(document.get(key, "")) > MAX_DESCRIPTION_LENGTH:
            document[key] = document[key][: MAX_DESCRIPTION_LENGTH - 1] + "…"
    for key in ("$schema", "title", "websiteUrl"):
        if document.get(key) == "":
            del document[key]
    if repository := document.get("repository", {}).get("url"):
        document["repository"].setdefault("source", "gitlab" if "gitlab" in repository else "github")
    else:
        document.pop("repository", None)
    for package in document.get("packages", ()):
        _normalize_package(package)
    for remote in document.get("remotes", ()):
        remote.setdefault("type", "streamable-http")
        _normalize_inputs(remote.get("headers", []))
    return document


def _normalize_package(package: Json) -> None:
    if package.get("version") in ("", "latest"):
        del package["version"]
    _normalize_inputs(package.get("environmentVariables", []))
    for key in ("runtimeArguments", "packageArguments"):
        _normalize_inputs(package.get(key, []))
        for argument in package.get(key, ()):
            if argument.get("type") != "positional":
                argument["type"] = "named" if argument.get("name") else "positional"
            if argument["type"] == "positional" and "value" not in argument:
                argument.setdefault("valueHint", argument.get("name") or "value")


def _normalize_inputs(inputs: list[Json]) -> None:
    for input_spec in inputs:
        if input_spec.get("format", "string") not in INPUT_FORMATS:
            del input_spec["format"]
        if "variables" in input_spec:
            _normalize_inputs(list(input_spec["variables"].values()))
