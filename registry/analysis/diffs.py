"""Diffs of capabilities and of server.json documents. A reordering is a difference only if it has an effect."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from registry.analysis.digests import MAX_DEPTH, normalize_item
from registry.analysis.items import encode_canonical_json, get_object, get_objects, get_string
from registry.analysis.text import format_single_line, measure_common_affixes
from registry.protocol.messages import gettext_noop


@dataclass(frozen=True, slots=True)
class Difference:
    kind: str  # One of `_KINDS`.
    name: str
    change: str  # added, removed or changed
    part: str = ""  # One of `_PARTS`, or empty if the difference applies to the whole object.
    item: str = ""  # The name of that part, such as a parameter's path.
    field: str = ""  # The JSON key that differs, such as `description` or `type`.
    before: str = ""
    after: str = ""
    breaking: bool = False  # A call or a configuration that worked before may now fail.


Differences = Iterator[Difference]
Factory = Callable[..., Difference]  # `Difference` with its location fields bound.
Predicate = Callable[[str, Any, Any], bool]  # Takes a key, its old value and its new value.

MAX_NAME_LENGTH = 500

_CAPABILITY_LISTS = [
    (gettext_noop("tool"), "tools", "name"),
    (gettext_noop("prompt"), "prompts", "name"),
    (gettext_noop("resource"), "resources", "uri"),
    (gettext_noop("template"), "resourceTemplates", "uriTemplate"),
]
_OPTION_KINDS = (gettext_noop("package"), gettext_noop("remote"))
_DEFINITIONS = {"$defs", "definitions"}
_UPPER_BOUNDS = {"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"}
_LOWER_BOUNDS = {"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"}
_LAUNCH_FIELDS = {"identifier", "url", "type", "transport", "runtimeHint", "registryBaseUrl"}
# `_format_argument` shows these keys, or they have no effect on the command.
_FORMATTED_KEYS = {"type", "name", "value", "valueHint", "variables", "description"}

_KINDS = [row[0] for row in _CAPABILITY_LISTS] + [gettext_noop("instructions"), gettext_noop("server"), *_OPTION_KINDS]
_PARTS = [
    *(gettext_noop("parameter"), gettext_noop("output"), gettext_noop("argument")),
    *(gettext_noop("variable"), gettext_noop("header"), gettext_noop("command")),
]
_SIGNS = {gettext_noop("added"): "+", gettext_noop("removed"): "-", gettext_noop("changed"): "~"}
_BREAKING = gettext_noop("breaking")
_OMITTED_LINE = gettext_noop("… and %(count)s more")
_LINE_PATTERN = re.compile(
    rf"[-+~] (?P<kind>{'|'.join(_KINDS)})\b.*?(?:, (?P<part>{'|'.join(_PARTS)})\b.*?)?"
    rf" (?P<change>{'|'.join(_SIGNS)})(?: \((?P<breaking>{_BREAKING})\))?(?=: |$)"
)


def diff_capabilities(old: dict | None, new: dict | None) -> list[Difference]:
    differences: list[Difference] = []
    for kind, key, name_key in _CAPABILITY_LISTS:
        changed_items = _exclude_identical_items(get_objects(old, key), get_objects(new, key), name_key)
        old_items, new_items = (_index_by_name(_sort_items(items), name_key) for items in changed_items)
        for name, before, after in _iter_changes(old_items, new_items):
            differences += _diff_item(partial(Difference, kind, name), before, after)
    before, after = get_string(old, "instructions") or None, get_string(new, "instructions") or None
    if before != after:
        differences.append(_create_difference(partial(Difference, "instructions", ""), before, after))
    return differences


def diff_releases(old: dict | None, new: dict | None) -> list[Difference]:
    """Return the differences in packages and remotes, followed by those in the descriptive fields."""
    differences: list[Difference] = []
    for kind, key, name_key in [("package", "packages", "identifier"), ("remote", "remotes", "url")]:
        old_options, new_options = (_index_by_name(get_objects(side, key), name_key) for side in (old, new))
        removed, added = old_options.keys() - new_options.keys(), new_options.keys() - old_options.keys()
        if len(removed) == len(added) == 1:  # Report a new URL or image tag as a change of one option.
            old_options = {(added.pop() if name in removed else name): option for name, option in old_options.items()}
        differences += _diff_order(partial(Difference, kind, ""), list(old_options), list(new_options))
        for name, before, after in _iter_changes(old_options, new_options):
            differences += _diff_connection_option(partial(Difference, kind, name), before, after)
    excluded_keys = {"packages", "remotes", "$schema"}
    return [*differences, *_diff_fields(partial(Difference, "server", ""), old or {}, new or {}, excluded_keys)]


def select_most_severe(differences: list[Difference], limit: int) -> list[Difference]:
    """Return at most `limit` differences in their original order. Packages, remotes and breaking ones have priority."""
    ranked = sorted(enumerate(differences), key=lambda pair: (pair[1].kind not in _OPTION_KINDS, not pair[1].breaking))
    return [difference for _, difference in sorted(ranked[:limit])]


def format_differences(differences: list[Difference], limit: int = 50) -> list[str]:
    """Return one line of English for each difference, safe to print in a terminal or an email."""
    lines = [_format_difference(difference) for difference in select_most_severe(differences, limit)]
    return lines + ([_OMITTED_LINE % {"count": len(differences) - limit}] if len(differences) > limit else [])


def _format_difference(difference: Difference) -> str:
    segments = [f"{difference.kind} {difference.name}", f"{difference.part} {difference.item}", difference.field]
    location = ", ".join(format_single_line(segment.strip(), 200) for segment in segments if segment.strip())
    line = f"{_SIGNS[difference.change]} {location} {difference.change}" + f" ({_BREAKING})" * difference.breaking
    before, after = texts = difference.before, difference.after
    if difference.change != "changed":
        return f"{line}: {format_single_line(before or after)}" if before or after else line
    if max(len(before), len(after)) > 200:  # Without this, truncation could remove the changed part.
        start, end = (max(0, length - 40) for length in measure_common_affixes(before, after))
        before, after = ("…" * bool(start) + text[start : len(text) - end] + "…" * bool(end) for text in texts)
    return f'{line}: "{format_single_line(before)}" -> "{format_single_line(after)}"'


def translate_difference_lines(text: str, gettext: Callable[[str], str]) -> str:
    """Translate the keywords in stored output of `format_differences`. Names and quoted text are unchanged."""
    return "\n".join(_translate_line(line, gettext) for line in text.split("\n"))


def _translate_line(line: str, gettext: Callable[[str], str]) -> str:
    if match := re.fullmatch(_OMITTED_LINE % {"count": r"(\d+)"}, line):
        return gettext(_OMITTED_LINE) % {"count": match[1]}
    if match := _LINE_PATTERN.match(line):
        for group in filter(match.group, ("breaking", "change", "part", "kind")):  # In reverse, to keep offsets valid.
            line = line[: match.start(group)] + gettext(match[group]) + line[match.end(group) :]
    return line


def truncate_name(name: str) -> str:
    """Every difference within a tool or a schema repeats its name, so a long name would multiply the output."""
    half = MAX_NAME_LENGTH // 2
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[:half]}…{name[1 - half :]}"


def _exclude_identical_items(old: list[dict], new: list[dict], name_key: str) -> list[list[dict]]:
    """Drop the names whose items are equal on both sides, which is much faster than normalizing them."""
    old_json: dict[str, list[bytes]] = defaultdict(list)
    new_json: dict[str, list[bytes]] = defaultdict(list)
    for items, json_by_name in ((old, old_json), (new, new_json)):
        for item in items:
            json_by_name[get_string(item, name_key)].append(encode_canonical_json(item))
    identical_names = {name for name, encoded in old_json.items() if encoded == new_json.get(name)}
    return [[item for item in items if get_string(item, name_key) not in identical_names] for items in (old, new)]


def _sort_items(items: list[dict]) -> list[dict]:
    return sorted(map(normalize_item, items), key=encode_canonical_json)


def _index_by_name(items: list[dict], key: str) -> dict[str, dict]:
    """Duplicate names get a numeric suffix, so that one item cannot mask another."""
    items_by_name: dict[str, dict] = {}
    duplicate_counts: Counter[str] = Counter()
    for item in items:
        name = label = get_string(item, key)
        while label in items_by_name:
            duplicate_counts[name] += 1
            label = f"{name} ({duplicate_counts[name] + 1})"
        items_by_name[label] = item
    return items_by_name


def _iter_changes(old: dict, new: dict) -> Iterator[tuple[str, Any, Any]]:
    """Yield `(key, before, after)` for each key whose value differs. A missing value is None."""
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key), new.get(key)
        is_unequal = (key in old) != (key in new) or before != after
        if is_unequal or encode_canonical_json(before) != encode_canonical_json(after):  # `!=` treats 1 as True.
            yield key, before, after


def _create_difference(factory: Factory, before: Any, after: Any, **fields: Any) -> Difference:
    change = "changed" if (before is None) == (after is None) else "added" if before is None else "removed"
    return factory(change, before=_format_value(before), after=_format_value(after), **fields)


def _format_value(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else encode_canonical_json(value).decode()


def _drop_keys(mapping: dict, keys: set[str]) -> dict:
    return {key: value for key, value in mapping.items() if key not in keys}


def _diff_fields(
    factory: Factory, old: dict, new: dict, excluded_keys: set[str], is_breaking: Predicate = lambda *_: False
) -> Differences:
    for key, before, after in _iter_changes(_drop_keys(old, excluded_keys), _drop_keys(new, excluded_keys)):
        yield _create_difference(factory, before, after, field=key, breaking=is_breaking(key, before, after))


def _diff_item(factory: Factory, old: dict | None, new: dict | None) -> list[Difference]:
    if old is None or new is None:
        descriptions = (None if side is None else get_string(side, "description") for side in (old, new))
        return [_create_difference(factory, *descriptions, breaking=new is None)]
    differences = list(_diff_fields(factory, old, new, {"inputSchema", "outputSchema", "arguments"}))
    for key, part in [("inputSchema", "parameter"), ("outputSchema", "output")]:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            differences += _diff_schema(factory, part, "", before, after)
        else:  # Imported tools have no schemas, so an added schema is not breaking.
            differences += _diff_fields(factory, {key: before}, {key: after}, set())
    old_arguments, new_arguments = (_sort_items(get_objects(side, "arguments")) for side in (old, new))
    differences += _diff_inputs(factory, "argument", old_arguments, new_arguments, "required")
    # A change in a malformed value matches none of the cases above, and must still be reported.
    return differences or [_create_difference(factory, old, new)]


def _diff_schema(factory: Factory, part: str, path: str, old: dict, new: dict, depth: int = 0) -> Differences:
    is_input, path = part == "parameter", truncate_name(path)
    # A key is compared recursively only if both values have the expected type. The others are compared as a whole.
    nested_keys = set()
    if depth < MAX_DEPTH:
        nested_keys |= {key for key in ("items", *_DEFINITIONS) if _are_objects(old.get(key), new.get(key))}
        nested_keys |= {"properties", "required"} if _is_object_schema(old) and _is_object_schema(new) else set()
    is_narrowed = _is_narrowed if not _is_kept_as_alternative(old, new) else lambda *_: False
    is_breaking = is_narrowed if is_input else lambda key, *_: key == "type"
    yield from _diff_fields(partial(factory, part=part, item=path), old, new, nested_keys, is_breaking)
    if "items" in nested_keys:
        yield from _diff_schema(factory, part, f"{path}[]", old["items"], new["items"], depth + 1)
    for key in sorted(nested_keys & _DEFINITIONS):
        for name, before, after in _iter_changes(old[key], new[key]):
            if _are_objects(before, after):
                yield from _diff_schema(factory, part, f"{path}#{name}", before, after, depth + 1)
            else:
                yield _create_difference(factory, before, after, part=part, item=f"{path}#{name}")
    if "properties" not in nested_keys:
        return
    old_properties, new_properties = get_object(old, "properties"), get_object(new, "properties")
    old_required, new_required = set(old.get("required", [])), set(new.get("required", []))
    prefix = f"{path}." if path else ""
    for name, before, after in _iter_changes(old_properties, new_properties):
        if _are_objects(before, after):
            yield from _diff_schema(factory, part, prefix + name, before, after, depth + 1)
        else:
            breaking = after is None or (is_input and name in new_required)
            yield _create_difference(factory, before, after, part=part, item=prefix + name, breaking=breaking)
    for name in sorted((old_required ^ new_required) - (old_properties.keys() ^ new_properties.keys())):
        fields = {"part": part, "item": prefix + name, "field": "required"}
        is_required = name in new_required
        yield _create_difference(factory, not is_required, is_required, breaking=is_required == is_input, **fields)


def _are_objects(*values: Any) -> bool:
    return all(isinstance(value, dict) for value in values)


def _is_object_schema(schema: dict) -> bool:
    properties, required = schema.get("properties", {}), schema.get("required", [])
    is_name_list = isinstance(required, list) and all(isinstance(name, str) for name in required)
    return is_name_list and isinstance(properties, dict) and _are_objects(*properties.values())


def _is_kept_as_alternative(old: dict, new: dict) -> bool:
    """Return True if `new` is an `anyOf` that includes `old`, which is how generators make a value nullable."""
    annotations = {"description", "title", "default"}
    if _drop_keys(new, annotations).keys() != {"anyOf"}:
        return False
    return _encode_alternatives(_drop_keys(old, annotations)) <= _encode_alternatives(new["anyOf"])


def _is_narrowed(keyword: str, before: Any, after: Any) -> bool:
    """Return True if the schema may reject a value that it accepted before `keyword` changed."""
    if after is None:
        return False
    if keyword in ("type", "enum", "anyOf", "oneOf"):
        new_alternatives = _encode_alternatives(after)
        if keyword == "type" and b'"number"' in new_alternatives:
            new_alternatives.add(b'"integer"')
        return before is None or not _encode_alternatives(before) <= new_alternatives
    if keyword in _UPPER_BOUNDS | _LOWER_BOUNDS:
        if not (isinstance(before, int | float) and isinstance(after, int | float)):
            return True
        return after < before if keyword in _UPPER_BOUNDS else after > before
    return keyword in ("pattern", "const", "multipleOf") or (keyword == "additionalProperties" and after is False)


def _encode_alternatives(value: Any) -> set[bytes]:
    return {
        encode_canonical_json(_drop_keys(choice, {"description", "title"}) if isinstance(choice, dict) else choice)
        for choice in (value if isinstance(value, list) else [value])
    }


def _diff_inputs(factory: Factory, part: str, old: list[dict], new: list[dict], required_key: str) -> Differences:
    """Compare a prompt's arguments, a package's environment variables or a remote's headers."""
    for name, before, after in _iter_changes(_index_by_name(old, "name"), _index_by_name(new, "name")):
        input_factory = partial(factory, part=part, item=truncate_name(name))
        details = _format_value(_drop_keys(before or after or {}, {"name"}) or None)
        if after is None:
            yield input_factory("removed", before=details, breaking=part == "argument")
        elif before is None:
            yield input_factory("added", after=details, breaking=after.get(required_key) is True)
        else:
            yield from _diff_fields(
                input_factory, before, after, set(), lambda key, _, value: key == required_key and value is True
            )


def _diff_order(factory: Factory, old_names: list[str], new_names: list[str]) -> Differences:
    """Yield one difference if a name in both lists has moved, or an added name precedes it."""
    retained_names = set(new_names).intersection(old_names)
    if [name for name in old_names if name in retained_names] != new_names[: len(retained_names)]:
        yield factory("changed", field="order", before=", ".join(old_names), after=", ".join(new_names), breaking=True)


def _diff_connection_option(factory: Factory, old: dict | None, new: dict | None) -> list[Difference]:
    if old is None or new is None:
        return [_create_difference(factory, old, new, breaking=new is None)]
    differences: list[Difference] = []
    compared_keys = set()
    for key, part in [("environmentVariables", "variable"), ("headers", "header")]:
        old_inputs, new_inputs = get_objects(old, key), get_objects(new, key)
        if old_inputs == (old.get(key) or []) and new_inputs == (new.get(key) or []):
            compared_keys.add(key)
            differences += _diff_inputs(factory, part, old_inputs, new_inputs, "isRequired")
            old_names, new_names = _list_case_variants(old_inputs), _list_case_variants(new_inputs)
            differences += _diff_order(partial(factory, part=part), old_names, new_names)
    for key in ("runtimeArguments", "packageArguments"):  # Compared as a command line, because their order matters.
        before, after = (" ".join(map(_format_argument, get_objects(side, key))) or None for side in (old, new))
        if before != after:
            differences.append(_create_difference(factory, before, after, part="command", field=key, breaking=True))
            if _list_argument_attributes(old, key) == _list_argument_attributes(new, key):
                compared_keys.add(key)  # Otherwise the JSON is shown in addition to the command line.
    return [*_diff_fields(factory, old, new, compared_keys, lambda key, *_: key in _LAUNCH_FIELDS), *differences]


def _list_case_variants(inputs: list[dict]) -> list[str]:
    """Return the names that equal another name except for case. Their order decides which value is used."""
    names = list(dict.fromkeys(get_string(item, "name") for item in inputs))
    variant_counts = Counter(name.lower() for name in names)
    return [name for name in names if variant_counts[name.lower()] > 1]


def _list_argument_attributes(package: dict, key: str) -> list[tuple[str, dict]]:
    """Return the attributes of the arguments in `package[key]` that `_format_argument` omits, such as `isSecret`."""
    attributes = ((_format_argument(item), _drop_keys(item, _FORMATTED_KEYS)) for item in get_objects(package, key))
    return [pair for pair in attributes if pair[1]]


def _format_argument(argument: dict) -> str:
    name = "" if argument.get("type") == "positional" else get_string(argument, "name")
    value = get_string(argument, "value") or get_string(argument, "default")
    hint = get_string(argument, "valueHint")
    variables = _format_value(get_object(argument, "variables") or None)  # Their values are part of the command.
    tokens = [name and shlex.quote(name), shlex.quote(value) if value else hint and f"<{hint}>", variables]
    return " ".join(filter(None, tokens))
