"""The connection options of a server: one for each remote and package in its server.json."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from registry.hosts import packages
from registry.hosts.command_check import PackageReference, check_command
from registry.hosts.data_files import DataFile
from registry.hosts.inputs import BEARER_PREFIX, InputCollector, InputReference, Template, has_secret_suffix
from registry.hosts.launch_specs import HTTP, SSE, STDIO, Command, Input, LaunchSpec, Remote
from registry.hosts.messages import ConfigError, Message, create_url_error, format_excerpt
from registry.hosts.names import compute_fingerprint
from registry.hosts.package_names import REGISTRY_TYPES
from registry.hosts.secret_markers import create_secret_marker
from registry.hosts.url_templates import URL, fill_url, set_url_input_syntax
from registry.hosts.values import Values, coerce_objects, coerce_text, split_value
from registry.protocol.json_types import Json
from registry.protocol.messages import gettext_noop

MAX_OPTIONS = 100  # of remotes, and of packages
MAX_DOCUMENT_CHARACTERS = 1_000_000  # of the inputs of all options
# A placeholder in the record of a self-hosted server.
_EXAMPLE_HOSTNAME = re.compile(r"https?://your-[\w.-]+\.example\.(com|org|net)(?![^/:])", re.IGNORECASE)
_INVALID_CHARACTERS = re.compile("[\0\ud800-\udfff]")
# Remotes need no installation. Packages that the user must start manually are not listed, and sort last.
_PREFERENCE_ORDER = [("remote", HTTP), ("remote", SSE), *((kind, STDIO) for kind in REGISTRY_TYPES)]


@dataclass(frozen=True)
class _RemoteTemplate:
    url: Template
    headers: dict[str, Template]


@dataclass(frozen=True)
class ConnectionOption:
    id: str  # streamable-http, sse, npm, pypi, oci, nuget, mcpb, npm-sse…; duplicates get a suffix
    kind: str  # remote, or the package's registry type
    transport: str
    target: str  # the URL or package name as published
    inputs: tuple[Input, ...] = ()
    error_message: Message | None = None  # set if no host can use this option
    download_url: str = ""  # of an MCPB bundle
    sha256: str = ""
    command_template: packages.CommandTemplate | None = field(default=None, repr=False)
    remote_template: _RemoteTemplate | None = field(default=None, repr=False)

    @property
    def package(self) -> PackageReference | None:
        """`build_partial_launch_spec` guarantees that the command installs nothing else."""
        return self.command_template.package if self.command_template else None

    @property
    def data_files(self) -> tuple[DataFile, ...]:
        return self.command_template.data_files if self.command_template else ()

    def find_missing_inputs(self, values: Values) -> list[Input]:
        """Return the required inputs without a value, except the data directory, which the CLI supplies."""
        return [item for item in self._find_empty_inputs(values) if not item.is_data_directory]

    def _find_empty_inputs(self, values: Values) -> list[Input]:
        required = (item for item in self.inputs if item.required and not item.default)
        return [item for item in required if not split_value(values.get(item.name))]

    def find_missing_settings(self, values: Values) -> list[str]:
        """Return the names of the missing inputs that are not secrets. An entry cannot be written without them."""
        return [item.name for item in self.find_missing_inputs(values) if not item.secret]

    def validate_values(self, values: Values) -> None:
        """Raise `ConfigError` for a value that its input does not accept. Unknown names are ignored."""
        for item in self.inputs:
            if item.choices and not set(split_value(values.get(item.name))) <= set(item.choices):
                template = gettext_noop("%(name)s must be one of: %(choices)s.")
                raise ConfigError(template, name=item.name, choices=", ".join(map(format_excerpt, item.choices[:20])))
            for text in split_value(values.get(item.name)):
                _resolve_value(item, text)

    def build_launch_spec(self, values: Values) -> LaunchSpec:
        """Return a runnable spec. `values` must cover every required input, including secrets."""
        if names := [item.name for item in self._find_empty_inputs(values)]:
            raise ConfigError(gettext_noop("It needs a value for %(names)s."), names=", ".join(names))
        self.validate_values(values)
        return self.build_partial_launch_spec(values)

    def build_partial_launch_spec(self, values: Values) -> LaunchSpec:
        """Use a marker for each required secret without a value, and a placeholder for other missing inputs."""
        if self.error_message:
            raise ConfigError(self.error_message.template, **self.error_message.parameters)
        value_lists = {item.name: _resolve_values(item, values.get(item.name)) for item in self.inputs}
        first_values = {name: items[0] for name, items in value_lists.items()}
        user_inputs = {item.name for item in self.inputs if values.get(item.name)}
        command = None
        if self.command_template:
            command = _build_command(self.command_template, first_values, value_lists)
            free_inputs = (item for item in self.inputs if item.name in user_inputs or not item.default)
            user_values = {text for item in free_inputs if not item.choices for text in value_lists[item.name]}
            check_command(command, self.command_template.package, user_values)
        if not self.remote_template:
            assert command
            return command
        headers = _fill_templates(self.remote_template.headers, first_values)
        for name, value in headers.items():
            if "\n" in value or "\r" in value:
                raise ConfigError(gettext_noop("The header %(name)s cannot contain a line break."), name=name)
        return Remote(self.transport, fill_url(self.remote_template.url, first_values, user_inputs), headers, command)


def _resolve_values(item: Input, value: object) -> list[str]:
    """Return at least one string for `item`. An empty string omits whatever uses it."""
    items = split_value(value) or [""]
    if len(items) > 1 and not item.is_repeated:
        template = gettext_noop("%(name)s takes one value, but %(count)s were given.")
        raise ConfigError(template, name=item.name, count=str(len(items)))
    # The placeholder replaces a value that must not be shown, so `item.syntax` does not apply to it.
    return [text if text == item.placeholder_token else _resolve_value(item, text) for text in items]


def _resolve_value(item: Input, value: str) -> str:
    if _INVALID_CHARACTERS.search(value):
        raise ConfigError(gettext_noop("The value of %(name)s contains an invalid character."), name=item.name)
    if item.prefix and value.lower().startswith(item.prefix.lower()):
        value = value[len(item.prefix) :]
    if item.syntax and (text := value or item.default):
        extracted = item.syntax.extract_value(text)
        if extracted is None and text not in (item.default, *item.choices):
            raise item.syntax.create_error(item.name)
        # URL schemes ignore case, but hosts compare them as text.
        return re.sub("(?i)^https?:", lambda match: match[0].lower(), extracted or text)
    if value or item.default or not item.required:
        return value or item.default
    return create_secret_marker(item.variable) if item.secret else item.placeholder_token


def _fill_template(template: Template, values: Mapping[str, str]) -> str | None:
    if any(isinstance(part, InputReference) and not values[part.name] for part in template):
        return None
    return "".join(values[part.name] if isinstance(part, InputReference) else part for part in template)


def _fill_templates(templates: dict[str, Template], values: Mapping[str, str]) -> dict[str, str]:
    texts = {name: _fill_template(template, values) for name, template in templates.items()}
    return {name: text for name, text in texts.items() if text is not None}


def _expand_template(template: Template, value_lists: Mapping[str, list[str]]) -> list[str]:
    """Fill `template` once for each value of its repeated inputs. An input with one value is used each time."""
    used = {part.name: value_lists[part.name] for part in template if isinstance(part, InputReference)}
    repeated = {name: len(items) for name, items in used.items() if len(items) > 1}
    if len(set(repeated.values())) > 1:
        raise ConfigError(gettext_noop("%(names)s must have the same number of values."), names=", ".join(repeated))
    rows = (
        {name: items[index % len(items)] for name, items in used.items()}
        for index in range(max(repeated.values(), default=1))
    )
    return [text for row in rows if (text := _fill_template(template, row)) is not None]


def _build_command(
    template: packages.CommandTemplate, first_values: Mapping[str, str], value_lists: Mapping[str, list[str]]
) -> Command:
    env = _fill_templates(template.default_env, first_values) | _fill_templates(template.env, first_values)
    args: list[str] = []
    for argument in template.arguments:
        if argument.required_variable and argument.required_variable not in env:
            continue
        packages.check_argument_count(len(args) // 2)  # an argument is a flag and a value at most
        for value in _expand_template(argument.value or (), value_lists):
            if argument.is_switch or argument.value is None:
                args += [] if value.lower() == "false" else [argument.flag]
            elif argument.flag.endswith("="):
                args.append(argument.flag + value)
            else:
                args += [argument.flag, value] if argument.flag else [value]
    return Command(template.command, tuple(args), env)


def _mark_repeated_inputs(option: ConnectionOption, inputs: InputCollector) -> tuple[Input, ...]:
    """An input accepts a list if it is not a secret and is used only in repeated arguments."""
    arguments = option.command_template.arguments if option.command_template else []
    repeated = {part for argument in arguments if argument.is_repeated for part in argument.value or ()}
    single = [argument.value or () for argument in arguments if not argument.is_repeated]
    single += option.command_template.env.values() if option.command_template else []
    single += [option.remote_template.url, *option.remote_template.headers.values()] if option.remote_template else []
    repeated.difference_update(*single)
    names = {part.name for part in repeated if isinstance(part, InputReference)}
    items = inputs.by_name.values()
    return tuple(replace(item, is_repeated=True) if item.name in names and not item.secret else item for item in items)


def _parse_remote_template(spec: Json, inputs: InputCollector) -> _RemoteTemplate:
    url = coerce_text(spec.get("url"))
    if not URL.fullmatch(re.sub(r"^\{\w+\}", "https://host", url)):
        raise create_url_error(url)
    if _EXAMPLE_HOSTNAME.match(url):
        url, spec = "{url}", spec | {"variables": {"url": {"placeholder": url}}}

    def parse_header(name: str, item: Json) -> Template:
        schemes = set(re.findall(r"\b(bearer|basic)\b", coerce_text(item.get("description")).lower()))
        if name.lower() == "authorization" and not item.get("value") and schemes == {"bearer"}:
            return (BEARER_PREFIX, inputs.add_input(name, item, prefix=BEARER_PREFIX))
        return inputs.parse_value(name, item, undeclared={"isRequired": True, "isSecret": has_secret_suffix(name)})

    template = inputs.mark_required(inputs.parse_template(url, spec, undeclared={}))
    headers = packages.parse_named_values(spec.get("headers"), parse_header)
    set_url_input_syntax(template, inputs)
    return _RemoteTemplate(template, headers)


def _parse_option(option: ConnectionOption, spec: Json, inputs: InputCollector, is_remote: bool) -> ConnectionOption:
    if option.kind == "mcpb":
        if not (URL.fullmatch(url := option.target) and url.isprintable()):
            raise create_url_error(url)
        template = gettext_noop("This is a bundle, not a config entry. Download %(url)s and open it in the host.")
        sha256 = format_excerpt(coerce_text(spec.get("fileSha256")), 64)
        return replace(option, error_message=Message(template, url=url), download_url=url, sha256=sha256)
    if not is_remote and option.kind not in REGISTRY_TYPES:
        raise ConfigError(gettext_noop("The package type “%(kind)s” is not supported."), kind=option.kind)
    if option.transport not in ((HTTP, SSE) if is_remote else (STDIO, HTTP, SSE)):
        raise ConfigError(gettext_noop("The transport “%(transport)s” is not supported."), transport=option.transport)
    if is_remote:
        return replace(option, remote_template=_parse_remote_template(spec, inputs))
    is_stdio = option.transport == STDIO
    option = replace(option, command_template=packages.build_command_template(spec, inputs, is_stdio=is_stdio))
    return option if is_stdio else replace(option, remote_template=_parse_remote_template(spec["transport"], inputs))


def _to_slug(value: object, default: str) -> str:
    return re.sub("[^a-z0-9]+", "-", coerce_text(value).lower())[:20] or default


def _iter_declared_options(document: Json) -> Iterator[tuple[ConnectionOption, Json, bool]]:
    """Yield `(option, spec, is_remote)`. The option's `kind` is not enough: a package may claim the type `remote`."""
    for spec in islice(coerce_objects(document.get("remotes")), MAX_OPTIONS):
        transport = _to_slug(spec.get("type"), HTTP)
        yield ConnectionOption(transport, "remote", transport, coerce_text(spec.get("url"))), spec, True
    for spec in islice(coerce_objects(document.get("packages")), MAX_OPTIONS):
        kind = _to_slug(spec.get("registryType"), "unknown")
        transport = _to_slug(spec["transport"].get("type"), STDIO) if isinstance(spec.get("transport"), dict) else STDIO
        option_id = kind if transport == STDIO else f"{kind}-{transport}"
        option = ConnectionOption(option_id, kind, transport, coerce_text(spec.get("identifier")))
        yield option, spec | {"registryType": kind}, False


def _get_sort_key(option: ConnectionOption) -> tuple[bool, int]:
    pair = (option.kind, option.transport)
    return option.error_message is not None, [*_PREFERENCE_ORDER, pair].index(pair)


def list_connection_options(document: Json) -> list[ConnectionOption]:
    """Return the options in order of preference. An unusable option is included, with its `error_message`."""
    options: dict[str, ConnectionOption] = {}
    remaining_characters = MAX_DOCUMENT_CHARACTERS
    for option, spec, is_remote in _iter_declared_options(document):
        if option.id in options:
            option = replace(option, id=f"{option.id}-{compute_fingerprint(option.target, 4)}")
        if option.id in options:
            option = replace(option, id=f"{option.id}-{len(options)}")
        inputs = InputCollector(coerce_text(document.get("name")), remaining_characters)
        try:
            option = _parse_option(option, spec, inputs, is_remote)
            options[option.id] = replace(option, inputs=_mark_repeated_inputs(option, inputs))
        except ConfigError as error:
            options[option.id] = replace(option, error_message=error.message)
        remaining_characters -= inputs.character_count
    # Checked after sorting: a pin with an empty id means the first option, and must not move to another.
    return [_check_default_command(option) for option in sorted(options.values(), key=_get_sort_key)]


def _check_default_command(option: ConnectionOption) -> ConnectionOption:
    """Set `error_message` if the command fails its check without any user values."""
    if option.command_template:
        try:
            replace(option, remote_template=None).build_partial_launch_spec({})
        except ConfigError as error:
            return replace(option, error_message=error.message)
    return option


def find_connection_option(document: Json, connection_id: str = "") -> ConnectionOption:
    """Return the option `connection_id`, or by default the preferred one. It may have an `error_message`."""
    return select_connection_option(list_connection_options(document), connection_id)


def select_connection_option(options: list[ConnectionOption], connection_id: str = "") -> ConnectionOption:
    if not options:
        raise ConfigError(gettext_noop("This server has no remote URL and no package, so there is nothing to run."))
    for option in options:
        if option.id == connection_id or not connection_id:
            return option
    template = gettext_noop("There is no connection option “%(id)s”. Available options: %(available)s.")
    raise ConfigError(template, id=format_excerpt(connection_id), available=", ".join(option.id for option in options))
