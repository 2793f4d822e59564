"""Flattens a tool's JSON Schema into rows. The schema is untrusted, so any value may have any type."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from registry.analysis.items import get_object, get_objects, get_string

Schema = dict[str, Any]

MAX_DEPTH = 4
MAX_BRANCHES = 8
MAX_CHOICES = 40
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}

_format_literal = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str  # A path for nested properties: "filter.tags[].name".
    type: str
    required: bool = False
    description: str = ""
    default: str = ""
    choices: tuple[str, ...] = ()
    bounds: str = ""

    @property
    def length(self) -> int:
        return sum(map(len, (self.name, self.type, self.description, self.default, *self.choices)))


def iter_parameters(schema: Schema) -> Iterator[Parameter]:
    """A generator, because with `$ref` a small schema can describe millions of properties."""
    return _iter_properties(schema, schema, "", ())


def _iter_properties(schema: Schema, root: Schema, prefix: str, parents: tuple[int, ...]) -> Iterator[Parameter]:
    if len(parents) >= MAX_DEPTH:
        return
    for variant in _expand_schema(schema, root):
        if id(variant) in parents:
            continue
        ancestors = (*parents, id(variant))
        if items := get_object(variant, "items"):
            yield from _iter_properties(items, root, f"{prefix.removesuffix('.')}[].", ancestors)
        required = {name for name in _get_array(variant, "required") if isinstance(name, str)}
        properties = get_object(variant, "properties")
        for name in properties:
            field = get_object(properties, name)
            yield _build_parameter(prefix + name, field, root, name in required)
            yield from _iter_properties(field, root, f"{prefix}{name}.", ancestors)


def _build_parameter(name: str, field: Schema, root: Schema, required: bool) -> Parameter:
    variants = _expand_schema(field, root)
    item_variants = [member for variant in variants for member in _expand_schema(get_object(variant, "items"), root)]
    choices = [_format_literal(choice) for choice in islice(_iter_choices(variants + item_variants), MAX_CHOICES + 1)]
    default = next((variant["default"] for variant in variants if variant.get("default") is not None), None)
    bounds = ((sign, variant.get(key)) for variant in variants for key, sign in BOUNDS.items())
    return Parameter(
        name=name,
        type=_format_type(variants, item_variants),
        required=required,
        description=next(filter(None, (get_string(variant, "description") for variant in variants)), ""),
        default="" if default is None else _format_literal(default),
        choices=(*choices[:MAX_CHOICES], "…") if len(choices) > MAX_CHOICES else tuple(choices),
        bounds=", ".join(f"{sign} {value}" for sign, value in bounds if _is_displayed_bound(value)),
    )


def _expand_schema(schema: Schema, root: Schema) -> list[Schema]:
    """Return `schema` and the subschemas in its `$ref`, `anyOf`, `oneOf` and `allOf`."""
    variants = [schema]
    for variant in variants:
        target = _resolve_reference(get_string(variant, "$ref"), root)
        branches = (branch for key in ("anyOf", "oneOf", "allOf") for branch in get_objects(variant, key))
        for candidate in (target, *islice(branches, MAX_BRANCHES)):
            if candidate and len(variants) <= MAX_BRANCHES and not any(candidate is other for other in variants):
                variants.append(candidate)
    return variants


def _resolve_reference(reference: str, root: Schema) -> Schema:
    start, *segments = reference.split("/")
    target = root if start == "#" else {}
    for segment in segments:
        target = get_object(target, segment.replace("~1", "/").replace("~0", "~"))
    return target


def _format_type(variants: list[Schema], item_variants: list[Schema]) -> str:
    array = f"{item_types[0]}[]" if len(item_types := _list_type_names(item_variants)) == 1 else "array"
    return " | ".join(array if name == "array" else name for name in _list_type_names(variants)) or "any"


def _list_type_names(variants: list[Schema]) -> list[str]:
    names = (name for schema in variants for name in _get_array(schema, "type")[:MAX_BRANCHES] or [schema.get("type")])
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _iter_choices(variants: list[Schema]) -> Iterator[Any]:
    for variant in variants:
        yield from [variant["const"]] if "const" in variant else _get_array(variant, "enum")


def _get_array(schema: Schema, key: str) -> list[Any]:
    return value if isinstance(value := schema.get(key), list) else []


def _is_displayed_bound(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**53 - 1  # Zod emits this bound for every integer.
