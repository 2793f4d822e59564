"""Input values, each a string or a list of strings, and the coercion of untrusted JSON."""

from collections.abc import Mapping, Sequence

from registry.protocol.json_types import Json

Value = str | list[str]
Values = Mapping[str, Value]


def split_value(value: object) -> list[str]:
    """Return the non-empty strings in `value`, which may come from untrusted JSON."""
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, str) and item]


def join_values(items: Sequence[str]) -> Value:
    """Return the stored form of `items`: a list only if there are several, so a single value is always a string."""
    items = split_value(items)
    return list(items) if len(items) > 1 else "".join(items)


def coerce_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else ""


def coerce_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
