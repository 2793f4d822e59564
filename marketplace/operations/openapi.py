"""Generates the OpenAPI document of /api/v1, and converts it to the operations and examples of the reference page."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urlencode

from django.conf import settings

from registry.protocol.json_types import Json

FIRST_TAGS = ("servers", "tools", "profiles")
# Examples include only these optional parameters. They use a profile other than the default one, which they delete.
EXAMPLE_PARAMETERS = {"q": "browser", "limit": "3", "host": "cursor"}
EXAMPLE_PROFILE = "work"


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    component: str  # The name of the referenced schema, or "".
    choices: list[str]
    description: str
    is_required: bool


@dataclass(frozen=True)
class Operation:
    id: str
    method: str
    path: str
    summary: str
    description: str
    scopes: list[str]
    parameters: list[Field]
    body: list[Field]
    responses: list[Field]  # The `name` of each is its list of status codes.
    example: str


def select_v1_endpoints(endpoints: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Exclude the registry API, which the official OpenAPI document describes."""
    return [endpoint for endpoint in endpoints if endpoint[0].startswith("/api/v1/")]


@cache
def generate_document() -> Json:
    from drf_spectacular.generators import SchemaGenerator

    return SchemaGenerator().get_schema(public=True)


def group_operations(document: Json, site_url: str, server_name: str) -> dict[str, list[Operation]]:
    operations_by_tag: dict[str, list[Operation]] = {tag: [] for tag in FIRST_TAGS}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            example_url = site_url + path.format(name=server_name, profile=EXAMPLE_PROFILE)
            parsed_operation = _parse_operation(document, method.upper(), path, operation, example_url)
            operations_by_tag.setdefault(operation["tags"][0], []).append(parsed_operation)
    return operations_by_tag


def list_components(document: Json) -> dict[str, list[Field]]:
    schemas = document["components"]["schemas"]
    return {name: _parse_fields(document, schema) for name, schema in schemas.items() if "properties" in schema}


def _parse_operation(document: Json, method: str, path: str, operation: Json, example_url: str) -> Operation:
    parameters = [
        _parse_field(document, definition["name"], definition["schema"] | definition, definition.get("required", False))
        for definition in operation.get("parameters", ())
        if definition["in"] == "query"
    ]
    _name, body_schema = _resolve_reference(document, _get_content_schema(operation.get("requestBody", {})))
    body = _parse_fields(document, body_schema)
    statuses: dict[str, list[str]] = {}
    for status, response in sorted(operation["responses"].items()):
        statuses.setdefault(json.dumps(_get_content_schema(response)), []).append(status)
    scopes = operation.get("x-token-scopes", [])
    return Operation(
        id=operation["operationId"],
        method=method,
        path=path,
        summary=operation.get("summary", ""),
        description=operation.get("description", ""),
        scopes=scopes,
        parameters=parameters,
        body=body,
        responses=[_parse_field(document, ", ".join(codes), json.loads(schema)) for schema, codes in statuses.items()],
        example=_build_curl_example(method, example_url, parameters, body, bool(scopes) or settings.PLAZA_PRIVATE),
    )


def _get_content_schema(message: Json) -> Json:
    return next((content["schema"] for content in message.get("content", {}).values()), {})


def _resolve_reference(document: Json, schema: Json) -> tuple[str, Json]:
    """A `$ref` is wrapped in `allOf` if it has its own description."""
    name = schema.get("allOf", [schema])[0].get("$ref", "").rpartition("/")[2]
    return name, document["components"]["schemas"].get(name, schema)


def _parse_fields(document: Json, schema: Json) -> list[Field]:
    properties, required = schema.get("properties", {}), schema.get("required", ())
    return [_parse_field(document, name, definition, name in required) for name, definition in properties.items()]


def _parse_field(document: Json, name: str, schema: Json, is_required: bool = False) -> Field:
    component, item_schema = _resolve_reference(document, schema.get("items", schema))
    component = component if "properties" in item_schema else ""
    type_name = component or item_schema.get("format") or item_schema.get("type", "")
    return Field(
        name=name,
        type=type_name + "[]" * ("items" in schema) + " | null" * schema.get("nullable", False),
        component=component,
        choices=item_schema.get("enum", []),
        # drf-spectacular appends a list of the choices.
        description=schema.get("description", "").partition("* `")[0].strip(),
        is_required=is_required,
    )


def _build_curl_example(method: str, url: str, parameters: list[Field], body: list[Field], with_token: bool) -> str:
    names = [field.name for field in parameters if field.name in EXAMPLE_PARAMETERS]
    query = urlencode({name: EXAMPLE_PARAMETERS[name] for name in names})
    lines = [shlex.join(["curl", *(("-X", method) if method != "GET" else ()), url + (query and f"?{query}")])]
    if with_token:
        lines.append('-H "Authorization: Bearer $PLAZA_TOKEN"')
    if values := {field.name: EXAMPLE_PROFILE if field.name == "name" else "…" for field in body if field.is_required}:
        lines.append(shlex.join(["--json", json.dumps(values, ensure_ascii=False)]))
    return " \\\n  ".join(lines)
