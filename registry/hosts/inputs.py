"""Parses the inputs and `{variable}` templates of server.json. Any field may have the wrong type."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from registry.hosts.data_files import DATA_DIRECTORY_INPUT
from registry.hosts.launch_specs import ABSOLUTE_PATH, Input
from registry.hosts.messages import ConfigError, format_excerpt
from registry.hosts.names import derive_variable_prefix
from registry.hosts.values import coerce_text
from registry.protocol.json_types import Json
from registry.protocol.messages import gettext_noop
from registry.text import has_control_characters, replace_control_characters

# For all input references of one connection option: a short template can repeat a long default many times.
MAX_CHARACTERS = 500_000
_CHARACTERS_PER_REFERENCE = 100
BEARER_PREFIX = "Bearer "
_BRACES = re.compile(r"(\$?)\{([^{}]{1,100})\}")
_PLAIN_NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
# This includes database URLs, which usually contain the password.
_SECRET_NAME = re.compile(
    r"(^|_)(authorization|(api|app|access|private|secret)key|token|secret|pass(word|wd|phrase)?|pwd|cookie|dsn"
    r"|connection_?string|(database|db|postgres(ql)?|mysql|mongo(db)?|redis)_ur[il])$"
    r"|(?<!public)(?<!publishable)(?<!project)(?<!site)(?<!host)(?<!ssh)_key$"
)
_SHELL_VARIABLE = re.compile(r"\$[{A-Z]")
# Placeholders that publishers write instead of a variable: <api-key>, [YOUR_TOKEN], YOUR_KEY_HERE, {$apiKey}.
_PLACEHOLDER = re.compile(
    r"(?<![^\s=/:])(<[A-Za-z][\w -]{1,60}>|\[[A-Z]+[_ -][A-Z_ -]{1,60}\]|\[(?i:your)[\w -]{1,60}\]"
    r"|YOUR[_-][A-Z0-9_-]{1,60}|(?i:your[_-][\w-]{1,60}[_-]here)|\{\$\w{1,60}\})(?![^\s/&?.:@])",
    re.ASCII,
)
# A value that is only an example.
_EXAMPLE = re.compile(r"(?i:(^|/)path/to/)|(^|[/\\])(your[_-]|Your[A-Z])|\A\$\{\w+\}\Z")


@dataclass(frozen=True)
class InputReference:
    name: str


Template = tuple[str | InputReference, ...]


def split_name(name: str) -> list[str]:
    """Split `X-Api-Key` or `xApiKey` into `["x", "api", "key"]`."""
    return re.sub(r"[.-]|(?<=[a-z])(?=[A-Z])", "_", name).lower().split("_")


def has_secret_suffix(name: str) -> bool:
    return bool(_SECRET_NAME.search("_".join(split_name(name))))


def require_printable(text: str) -> str:
    if has_control_characters(text):
        raise ConfigError(gettext_noop("“%(text)s” contains a control character."), text=format_excerpt(text))
    return text


class InputCollector:
    """Collects the inputs of one connection option while its templates are parsed."""

    def __init__(self, server_name: str, max_characters: int) -> None:
        self.by_name: dict[str, Input] = {}
        self._server_name = server_name
        self._variables: set[str] = set()
        self._duplicate_counts: Counter[str] = Counter()
        self._descriptions: dict[str, str] = {}
        self._max_characters = min(max_characters, MAX_CHARACTERS)
        self.character_count = 0

    @cached_property
    def _prefix(self) -> str:
        return derive_variable_prefix(self._server_name)

    def add_input(self, name: str, spec: Json, prefix: str = "") -> InputReference:
        name = re.sub(r"[^\w.-]+", "_", name.lstrip("-"), flags=re.ASCII)[:100] or "value"
        candidate = _parse_input(name, spec, prefix)
        if name in self.by_name and replace(self.by_name[name], variable="", syntax=candidate.syntax) == candidate:
            return self._create_reference(name)
        unique_name = name
        while (variable := self._prefix + re.sub("[.-]", "_", unique_name).upper()) in self._variables:
            self._duplicate_counts[name] += 1
            unique_name = f"{name}_{self._duplicate_counts[name] + 1}"
        self._variables.add(variable)
        self.by_name[unique_name] = replace(candidate, name=unique_name, variable=variable)
        return self._create_reference(unique_name)

    def add_data_directory(self) -> InputReference:
        return self.add_input(DATA_DIRECTORY_INPUT, {"format": "filepath", "isRequired": True})

    def has_value(self, template: Template | None) -> bool:
        """Return True if `template` is never omitted: each of its inputs is required or has a default."""
        items = [self.by_name[part.name] for part in template or () if isinstance(part, InputReference)]
        return template is not None and all(item.required or item.default for item in items)

    def _add_variable(self, name: str, spec: Json, prefix: str, description: str) -> InputReference:
        """Secrets with the same name are merged into one input, unless their descriptions differ."""
        existing, candidate = self.by_name.get(name), _parse_input(name, spec, prefix)
        first_description = self._descriptions.get(name) or description
        self._descriptions[name] = first_description
        if not existing or not (existing.secret or candidate.secret) or description not in ("", first_description):
            return self.add_input(name, spec, prefix)
        self.by_name[name] = replace(
            existing if existing.secret else candidate,
            variable=existing.variable,
            required=existing.required or candidate.required,
            prefix=existing.prefix or prefix,
        )
        return self._create_reference(name)

    def _create_reference(self, name: str) -> InputReference:
        item = self.by_name[name]
        texts = (item.description, item.default, item.placeholder, *item.choices)
        self.character_count += _CHARACTERS_PER_REFERENCE + len(" ".join(texts))
        if self.character_count > self._max_characters:
            template = gettext_noop("Its inputs exceed %(limit)s characters.")
            raise ConfigError(template, limit=f"{MAX_CHARACTERS:,}")
        return InputReference(name)

    def parse_value(self, name: str, spec: Json, *, undeclared: Json | None = None) -> Template:
        """Parse the publisher's `value` as a template. Without one, return a reference to a new input `name`."""
        if not (text := coerce_text(spec.get("value"))):
            return (self.add_input(name, spec),)
        if not spec.get("variables"):
            # Some publishers describe a single variable on the value itself, and not under `variables`.
            if (match := _BRACES.fullmatch(text)) and (spec.get("default") or spec.get("choices")):
                return (self.add_input(match[2], spec),)
            if _PLACEHOLDER.fullmatch(text) or (undeclared is None and _EXAMPLE.search(text)):
                return (self.add_input(name, {"isRequired": True, "placeholder": text} | spec),)
        return self.parse_template(text, spec, undeclared=undeclared)

    def parse_template(self, text: str, parent: Json, *, undeclared: Json | None = None) -> Template:
        """An undeclared `{name}` stays literal, as the schema specifies, unless `undeclared` gives a spec for it."""
        declared = parent["variables"] if isinstance(parent.get("variables"), dict) else {}
        inherited = {key: parent[key] for key in ("description", "isSecret", "isRequired") if parent.get(key)}
        parts: list[str | InputReference] = []
        position = 0
        for match in _BRACES.finditer(require_printable(text)):
            dollar, name = match.groups()
            prefix = BEARER_PREFIX if text[position : match.start()] == BEARER_PREFIX else ""
            if isinstance(variable_spec := declared.get(name), dict):
                overrides = {key: value for key, value in variable_spec.items() if value is not False}
                description = coerce_text(variable_spec.get("description"))
                reference = self._add_variable(name, inherited | overrides, prefix, description)
            elif name in self.by_name and not dollar:
                reference = self._create_reference(name)
            elif undeclared is not None and _PLAIN_NAME.fullmatch(name):
                reference = self.add_input(name, undeclared | inherited, prefix)
            else:
                continue
            parts += [text[position : match.start()], reference]
            position = match.end()
        parts.append(text[position:])
        spec = {"isRequired": True} | (undeclared or {}) | inherited
        return tuple(piece for part in parts for piece in self._split_placeholders(part, spec) if piece)

    def _split_placeholders(self, part: str | InputReference, spec: Json) -> Iterator[str | InputReference]:
        """Yield the pieces of `part`, with an input reference for each placeholder."""
        if isinstance(part, InputReference):
            yield part
            return
        before, *pieces = _PLACEHOLDER.split(part)
        for placeholder, after in zip(pieces[::2], pieces[1::2], strict=True):
            name = re.sub(r"^your[ _-]?|[ _-]here$", "", placeholder.strip("<>[]{}$"), flags=re.IGNORECASE)
            yield before
            yield self.add_input(name, spec, BEARER_PREFIX if before == BEARER_PREFIX else "")
            before = after
        yield before

    def mark_required(self, template: Template) -> Template:
        for part in template:
            if isinstance(part, InputReference):
                self.by_name[part.name] = replace(self.by_name[part.name], required=True)
        return template


def _parse_input(name: str, spec: Json, prefix: str) -> Input:
    choices = spec["choices"] if isinstance(spec.get("choices"), list) else []
    value_format = spec["format"] if spec.get("format") in ("number", "boolean", "filepath") else "string"
    default, placeholder = coerce_text(spec.get("default")), coerce_text(spec.get("placeholder"))
    # No shell expands a default such as $HOME/data, so that is only an example too.
    is_example = any(pattern.search(default) for pattern in (_SHELL_VARIABLE, _PLACEHOLDER, _EXAMPLE))
    if is_example and default not in choices:
        default, placeholder = "", placeholder or default
    # Publishers often omit isSecret, and the site would then store the key.
    is_free_text = value_format == "string" and not choices and not default
    secret = spec.get("isSecret") is True or (is_free_text and has_secret_suffix(name))
    if default and secret:
        default, placeholder = "", placeholder or default
    return Input(
        name=name,
        description=replace_control_characters(coerce_text(spec.get("description")), " "),
        required=spec.get("isRequired") is True,
        secret=secret,
        default=require_printable(default),
        choices=tuple(require_printable(coerce_text(choice)) for choice in choices if not secret),
        format=value_format,
        placeholder=replace_control_characters(placeholder, " "),
        prefix=prefix,
        syntax=ABSOLUTE_PATH if name == DATA_DIRECTORY_INPUT else None,
    )
