"""Validation against the official server.json schema with `jsonschema`, reported as translated `Issue`s."""

import json
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from typing import Any

from django.utils.translation import gettext_lazy as _
from jsonschema import Draft7Validator, FormatChecker, ValidationError, validators

from marketplace.publishing.validation.issues import Issue, join_path
from marketplace.publishing.validation.rules import EXACT_VERSION, NOT_BLANK, SCHEMA_EXTENSIONS, StringRule
from registry.protocol.json_types import Json

OFFICIAL_SCHEMA = json.loads((Path(__file__).parent / "vendor" / "server.schema.json").read_bytes())
SCHEMA_URL = OFFICIAL_SCHEMA["$id"]
MAX_DESCRIPTION_LENGTH = OFFICIAL_SCHEMA["definitions"]["ServerDetail"]["properties"]["description"]["maxLength"]
URI = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:([\w\-.~:/?#\[\]@!$&'()*+,;=]|%[0-9a-fA-F]{2})*", re.ASCII)
# Only the first of these that fails is reported for a value.
VALUE_KEYWORDS = ("enum", "type", "maxLength", "pattern", "minLength", "format", "not", "stringRules")
ANNOTATIONS = ("$comment", "$id", "$schema", "definitions", "title", "description", "default")

TYPE_MESSAGES = {
    "string": _("This must be a string, in double quotes."),
    "boolean": _("This must be true or false, without quotes."),
    "array": _("This must be an array, in square brackets."),
    "object": _("This must be an object, in curly braces."),
}
PATTERN_MESSAGES = {
    "name": _("Use the form namespace/name, such as com.example/weather, with letters, digits, dots and hyphens."),
    "url": _("Use a URL that begins with https:// or http:// and contains no spaces."),
    "fileSha256": _("Use a SHA-256 hash of 64 lowercase hexadecimal digits."),
    "sizes": _("Use a size such as 48x48, or “any”."),
}
KEYWORD_MESSAGES = {
    "minLength": NOT_BLANK.message,
    "not": EXACT_VERSION.message,
    "format": _("Use an absolute URL such as https://example.com/page. Percent-encode spaces and non-ASCII text."),
    "anyOf": _("Add a fixed value, or a valueHint that names the value that users enter."),
}


def _flatten_schema(schema: Json) -> Json:
    """Inline `$ref`, `allOf` and `SCHEMA_EXTENSIONS`, so that one subschema lists all fields of an object.

    An `anyOf` of definitions becomes `variants`, keyed by the `type` field, so errors refer to the intended variant.
    """
    keywords = {key: value for key, value in schema.items() if key not in ANNOTATIONS}
    parts = keywords.pop("allOf", [])
    if name := keywords.pop("$ref", "").rpartition("/")[2]:
        parts = [OFFICIAL_SCHEMA["definitions"][name], SCHEMA_EXTENSIONS.get(name, {})]
    for key, value in list(keywords.items()):
        if key == "properties":
            keywords[key] = {field: _flatten_schema(subschema) for field, subschema in value.items()}
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            keywords[key] = _flatten_schema(value)
        elif key == "pattern":  # In Python, `\d` also matches non-ASCII digits, and `$` before a final newline.
            keywords[key] = value.replace(r"\d", "[0-9]").replace("$", r"\Z")
        elif key == "anyOf" and "$ref" in value[0]:
            variants = {item["properties"]["type"]["enum"][0]: item for item in map(_flatten_schema, keywords.pop(key))}
            keywords |= {"type": "object", "variants": variants}
    return reduce(_merge_schemas, [*map(_flatten_schema, parts), keywords], {})


def _merge_schemas(base: Json, extension: Json) -> Json:
    merged = base | extension
    if "variants" in base:
        variants = {name: _merge_schemas(variant, extension) for name, variant in base["variants"].items()}
        return base | {"variants": variants, "example": merged.get("example")}
    if "required" in base and "required" in extension:
        merged["required"] = base["required"] + extension["required"]
    if "properties" in base and "properties" in extension:
        fields = base["properties"]
        added = {name: _merge_schemas(fields.get(name, {}), field) for name, field in extension["properties"].items()}
        merged["properties"] = fields | added
    return {key: merged[key] for key in (*VALUE_KEYWORDS, "required", *merged) if key in merged}


def _check_properties(validator: Any, fields: Json, instance: Any, schema: Json) -> Iterator[ValidationError]:
    """Like the standard keyword, but in document order, and `additionalProperties` defaults to false."""
    for key, value in instance.items() if isinstance(instance, dict) else ():
        if key in fields:
            yield from validator.descend(value, fields[key], path=key)
        elif "additionalProperties" not in schema:
            suggestions = get_close_matches(key[:50], fields, n=1, cutoff=0.7)
            message = _("Unknown field. Did you mean %(field)s?") if suggestions else _("Unknown field. Remove it.")
            yield ValidationError(
                message % {"field": "".join(suggestions)}, path=[key], validator_value="unknown-field"
            )


def _check_variants(validator: Any, variants: Json, instance: Any, schema: Json) -> Iterator[ValidationError]:
    if isinstance(instance, dict):
        if isinstance(name := instance.get("type"), str) and name in variants:
            yield from validator.descend(instance, variants[name])
        else:
            yield from validator.descend(name, {"enum": list(variants)}, path="type")


def _check_string(validator: Any, rules: list[StringRule], instance: Any, schema: Json) -> Iterator[ValidationError]:
    if isinstance(instance, str) and (rule := next((rule for rule in rules if not rule.is_satisfied(instance)), None)):
        yield ValidationError(str(rule.message), validator_value=rule.name)


def _check_object(validator: Any, find_issues: Any, instance: Any, schema: Json) -> Iterator[ValidationError]:
    for issue in find_issues(instance) if isinstance(instance, dict) else ():
        yield ValidationError(issue.message, path=[issue.path], validator_value=issue.rule)


SERVER_SCHEMA = _flatten_schema(OFFICIAL_SCHEMA)
FORMAT_CHECKER = FormatChecker(formats=())
FORMAT_CHECKER.checks("uri")(lambda value: not isinstance(value, str) or bool(URI.fullmatch(value)))
CUSTOM_KEYWORDS = {
    "properties": _check_properties,
    "variants": _check_variants,
    "stringRules": _check_string,
    "objectRule": _check_object,
}
Validator = validators.extend(Draft7Validator, CUSTOM_KEYWORDS)


def iter_schema_issues(document: Any, schema: Json = SERVER_SCHEMA) -> Iterator[Issue]:
    """Validate lazily, so that the caller can limit the number of issues."""
    reported = set()
    for error in Validator(schema, format_checker=FORMAT_CHECKER).iter_errors(document):
        for issue in _convert_error(error):
            key = issue.path if error.validator in VALUE_KEYWORDS else issue
            if key not in reported:
                reported.add(key)
                yield issue


def _convert_error(error: Any) -> Iterator[Issue]:
    """`error.message` of a standard keyword is not used, because it quotes the value and is not translated."""
    path, keyword, constraint = reduce(join_path, error.path, ""), error.validator, error.validator_value
    if keyword in CUSTOM_KEYWORDS:  # These set `validator_value` to the name of the violated rule.
        yield Issue(path, error.message, rule=constraint)
    elif keyword == "required":
        for key in [key for key in constraint if key not in error.instance]:
            field = error.schema["properties"][key]
            example = json.dumps(field.get("example") or field["examples"][0])
            yield Issue(join_path(path, key), _("This field is required. Example: %(value)s") % {"value": example})
    elif keyword == "enum":
        yield Issue(path, _("Use one of: %(choices)s.") % {"choices": ", ".join(constraint)})
    elif keyword == "maxLength":
        message = _("This has %(length)d characters. The maximum is %(limit)d.")
        yield Issue(path, message % {"length": len(error.instance), "limit": constraint})
    elif keyword == "pattern":
        yield Issue(path, str(PATTERN_MESSAGES[next(key for key in reversed(error.path) if isinstance(key, str))]))
    else:
        yield Issue(path, str(TYPE_MESSAGES[constraint] if keyword == "type" else KEYWORD_MESSAGES[keyword]))
