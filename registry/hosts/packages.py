"""Builds the command line for a package in server.json. `command_check.py` verifies the result."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from registry.hosts.command_check import PackageReference, is_docker_client_variable, is_own_executable
from registry.hosts.data_files import DataFile, get_data_files
from registry.hosts.inputs import InputCollector, InputReference, Template, require_printable
from registry.hosts.launch_specs import ABSOLUTE_PATH
from registry.hosts.messages import ConfigError, create_url_error, create_version_error, format_excerpt
from registry.hosts.package_names import (
    MAX_IDENTIFIER_LENGTH,
    Requirement,
    build_index_url,
    is_valid_identifier,
    normalize_name,
    parse_requirement,
)
from registry.hosts.runner_options import INDEX_OPTIONS, PACKAGE_OPTIONS, SWITCHES, VALUE_OPTIONS, Option, split_options
from registry.hosts.values import coerce_objects, coerce_text
from registry.protocol.json_types import Json
from registry.protocol.messages import gettext_noop

MAX_ARGUMENTS = 10_000
_INPUT_LISTS = ("runtimeArguments", "packageArguments", "environmentVariables")
_VERSION = re.compile(r"(?!.*\.(tgz|tar|tar\.gz)$)[A-Za-z0-9][\w.+!-]{0,254}", re.ASCII)
_INDEX = re.compile(r"https?://[\w.:-]+(/[\w./~%@+-]*)?", re.ASCII)
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)

# The runtime arguments that are passed to the runner. Publishers often list program arguments in runtimeArguments,
# where the runner would install one as another package, so all others are placed after the package.
RUNNER_OPTIONS = {
    "npm": {"-p", "--package", "--registry", "--node-options", "--cache", "--loglevel"}
    | {"-q", "--quiet", "--silent", "--prefer-online", "--prefer-offline", "--ignore-scripts"},
    "pypi": {"--from", "--with", "-w", "--python", "-p", "--index", "--default-index", "--index-url"}
    | {"--extra-index-url", "--prerelease", "--with-requirements", "--index-strategy", "--constraints"}
    | {"-q", "--quiet", "--isolated", "--refresh", "--no-cache", "--native-tls"},
    "nuget": {"--source", "--add-source", "--configfile", "--verbosity", "--prerelease", "--allow-roll-forward"},
    "oci": VALUE_OPTIONS["oci"] | SWITCHES["oci"],
}
# Plaza adds these itself, or they break stdio.
_DROPPED_FLAGS = {"-y", "--yes", "-i", "--interactive", "--rm", "-t", "--tty", "-it", "-ti", "-d", "--detach"}
_LOCAL_PORT = re.compile(r"https?://(?:localhost|127\.0\.0\.1|\{\w+\}):(\d+|\{\w+\})(?:/|\Z)", re.ASCII)
_NETWORK_OPTIONS = {"-p", "-P", "--publish", "--publish-all", "--net", "--network"}


@dataclass(frozen=True)
class Argument:
    """A flag, a value or both. The whole argument is omitted if an input in its value is empty."""

    flag: str = ""
    value: Template | None = None
    is_switch: bool = False  # the value only decides whether the flag is passed
    required_variable: str = ""  # omitted unless this environment variable is set
    is_repeated: bool = False  # emitted once for each value of its inputs

    @property
    def literal(self) -> str:
        return "".join(part if isinstance(part, str) else "\0" for part in self.value or ())


@dataclass
class CommandTemplate:
    package: PackageReference
    command: str
    arguments: list[Argument]
    env: dict[str, Template] = field(default_factory=dict)
    default_env: dict[str, Template] = field(default_factory=dict)  # applies where `env` yields no value
    data_files: tuple[DataFile, ...] = ()


@dataclass
class _PackageArguments:
    reference: PackageReference
    extras: str
    is_stdio: bool
    inputs: InputCollector
    env: dict[str, Template]
    has_package_option: bool = False  # the record uses --from or --package, so it names an executable
    is_package_implied: bool = False  # that option has no value, so the package itself follows it
    runner_options: list[Argument] = field(default_factory=list)
    misplaced: list[Argument] = field(default_factory=list)  # program arguments listed in runtimeArguments
    program_arguments: list[Argument] = field(default_factory=list)

    def is_named_by(self, text: str) -> bool:
        """Return True if `text` names this package, at any version."""
        kind, name = self.reference.kind, self.reference.name
        # The version may contain a variable, so it is not parsed.
        requirement = parse_requirement(kind, re.sub(r"(?<=.)(@|==|:)[^/]*\Z", "", text[:MAX_IDENTIFIER_LENGTH]))
        if requirement is None:
            return False
        if kind == "oci":
            return f"/{name}".endswith(f"/{requirement.name}")
        return normalize_name(kind, requirement.name) == normalize_name(kind, name)

    def merge_requirement(self, text: str) -> bool:
        """Return `is_named_by(text)`, and if it is True, adopt the extras that `text` lists."""
        is_same = self.is_named_by(text)
        if is_same and self.reference.kind == "pypi" and (extras := re.search(r"\[[\w.,-]+\]", text, re.ASCII)):
            self.extras = extras[0]
        return is_same


def _to_arguments(*texts: str) -> list[Argument]:
    return [Argument(value=(text,)) for text in texts]


def parse_named_values(specs: object, parse_value: Callable[[str, Json], Template]) -> dict[str, Template]:
    """Parse environment variables or headers. One with an invalid name is skipped, unless it is required."""
    values = {}
    # Among duplicates only the last takes effect, so the others must not create inputs.
    for name, spec in {coerce_text(spec.get("name")): spec for spec in coerce_objects(specs)}.items():
        if _NAME.fullmatch(name):
            values[name] = parse_value(name, spec)
        elif name and spec.get("isRequired"):
            template = gettext_noop("“%(name)s” is not a valid variable or header name.")
            raise ConfigError(template, name=format_excerpt(name))
    return values


def check_argument_count(count: int) -> None:
    if count > MAX_ARGUMENTS:
        template = gettext_noop("Its command has more than %(limit)s arguments and variables.")
        raise ConfigError(template, limit=f"{MAX_ARGUMENTS:,}")


def build_command_template(spec: Json, inputs: InputCollector, *, is_stdio: bool) -> CommandTemplate:
    reference, extras = _read_reference(spec)
    kind = reference.kind
    check_argument_count(sum(len(coerce_objects(spec.get(key))) for key in _INPUT_LISTS))
    env = parse_named_values(spec.get("environmentVariables"), inputs.parse_value)
    package = _PackageArguments(reference, extras, is_stdio, inputs, env)
    _partition_runtime_arguments(package, coerce_objects(spec.get("runtimeArguments")))
    package.program_arguments = [_parse_argument(item, inputs) for item in coerce_objects(spec.get("packageArguments"))]
    if kind == "oci" and not is_stdio:
        _publish_port(package, spec["transport"])
    command, arguments = _COMMAND_BUILDERS[kind](package)
    if program_arguments := package.misplaced + package.program_arguments:
        arguments += (_to_arguments("--") if kind == "nuget" else []) + program_arguments
    all_files = get_data_files(kind, reference.name)
    for file in all_files:
        # The package resolves a relative path against its own directory.
        if isinstance(first_part := env.get(file.variable, ("",))[0], InputReference):
            inputs.by_name[first_part.name] = replace(inputs.by_name[first_part.name], syntax=ABSOLUTE_PATH)
    files = tuple(file for file in all_files if not inputs.has_value(env.get(file.variable)))
    default_env: dict[str, Template] = {file.variable: (inputs.add_data_directory(), f"/{file.name}") for file in files}
    return CommandTemplate(reference, command, arguments, env, default_env, files)


def _read_reference(spec: Json) -> tuple[PackageReference, str]:
    """Return the package that `spec` declares, and its extras."""
    kind = spec["registryType"]
    identifier, version = coerce_text(spec.get("identifier")), coerce_text(spec.get("version"))
    base_url = coerce_text(spec.get("registryBaseUrl")).rstrip("/")
    requirement = parse_requirement(kind, identifier)
    if requirement is None or not is_valid_identifier(kind, identifier):
        raise ConfigError(gettext_noop("“%(name)s” is not a valid package name."), name=format_excerpt(identifier))
    if version and not _VERSION.fullmatch(version):
        raise create_version_error(version)
    if base_url and not _INDEX.fullmatch(base_url):
        raise create_url_error(base_url)
    version, index_url = "" if version == "latest" else version, build_index_url(kind, base_url)
    if kind == "oci":
        return _create_image_reference(requirement, version, index_url), ""
    return PackageReference(kind, requirement.name, version, index_url), requirement.extras


def _create_image_reference(image: Requirement, version: str, registry_url: str) -> PackageReference:
    name, tag = image.name, image.version
    if registry_url and not re.match(r"([^/]*[.:][^/]*|localhost)/", name):
        name = f"{registry_url.partition('://')[2]}/{name}"
    if version and tag in ("", "latest"):
        tag = version.replace("+", "_")
    return PackageReference("oci", name, tag, declared_version=version)


def _get_flag(spec: Json) -> str:
    name = require_printable(coerce_text(spec.get("name")).strip())
    if spec.get("type") == "positional" or not name:
        return ""
    return name if name.startswith("-") else f"--{name}"


def _parse_argument(spec: Json, inputs: InputCollector) -> Argument:
    flag = _get_flag(spec)
    input_name = flag or coerce_text(spec.get("valueHint")) or coerce_text(spec.get("name")) or "argument"
    value = inputs.parse_value(input_name, spec)
    is_switch = bool(flag) and spec.get("format") == "boolean" and not spec.get("value")
    return Argument(flag, value, is_switch=is_switch, is_repeated=spec.get("isRepeated") is True and not is_switch)


def _partition_runtime_arguments(package: _PackageArguments, specs: list[Json]) -> None:
    """Divide `specs` between the runner and the program."""
    kind = package.reference.kind
    is_past_package = False
    pending = specs[::-1]
    while pending:
        spec = pending.pop()
        flag, text = _get_flag(spec), coerce_text(spec.get("value"))
        if not flag and kind == "oci" and text == "run" and not is_past_package:
            continue
        if not flag and not (is_past_package and package.misplaced) and package.merge_requirement(text):
            is_past_package = True
        elif not is_past_package and (options := _match_runner_options(package, spec)):
            for option in options:
                _add_runner_option(package, option, spec, pending)
        elif _is_bare_flag(spec) and _is_followed_by_value(package, flag or text, pending):
            package.misplaced.append(replace(_parse_argument(pending.pop(), package.inputs), flag=flag or text))
        else:
            package.misplaced.append(_parse_argument(spec, package.inputs))


def _match_runner_options(package: _PackageArguments, spec: Json) -> list[Option]:
    """Return the options in `spec` if all of them are meant for the runner."""
    kind, flag = package.reference.kind, _get_flag(spec)
    text, value = (flag, _get_text(spec)) if flag else (coerce_text(spec.get("value")), "")
    name = text.partition("=")[0]
    options = [Option(name)] if name in _DROPPED_FLAGS else split_options(kind, text) or []
    if not all(option.flag in RUNNER_OPTIONS[kind] or option.flag in _DROPPED_FLAGS for option in options):
        return []
    # A runner's switch takes no value, so `-t stdio` belongs to the program.
    is_switch = all(option.flag in SWITCHES[kind] or option.flag in _DROPPED_FLAGS for option in options)
    has_value = value.lower() not in ("", "true", "false") and not package.is_named_by(value)
    return [] if is_switch and has_value else options


def _get_text(spec: Json) -> str:
    return coerce_text(spec.get("value")) or coerce_text(spec.get("default"))


def _is_bare_flag(spec: Json) -> bool:
    """Return True for a flag without its value, whether it is declared as named or as positional."""
    if _get_flag(spec):
        return not _get_text(spec)
    return bool(re.fullmatch(r"--?[\w-]+", coerce_text(spec.get("value")), re.ASCII))


def _is_followed_by_value(package: _PackageArguments, flag: str, pending: list[Json]) -> bool:
    """Return True if the next argument in `pending` is the value of `flag`."""
    if not pending or _get_flag(pending[-1]) or coerce_text(pending[-1].get("value")).startswith("-"):
        return False
    accepts_package = flag == "-m" or flag in PACKAGE_OPTIONS[package.reference.kind]
    return accepts_package or not package.is_named_by(_get_text(pending[-1]))


def _add_runner_option(package: _PackageArguments, option: Option, spec: Json, pending: list[Json]) -> None:
    kind, flag = package.reference.kind, option.flag
    if flag in _DROPPED_FLAGS:
        return
    if flag in SWITCHES[kind]:
        if (option.value or _get_text(spec)).lower() != "false":
            package.runner_options.append(Argument(flag))
        return
    # Normalize `--flag=value`, `--flag` + positional and `--flag` + `value` to one named argument.
    if option.value:
        spec = spec | {"value": option.value}
    elif not _get_flag(spec) or not _get_text(spec):
        if _is_followed_by_value(package, flag, pending):
            spec = pending.pop()
        elif not _get_flag(spec):
            spec = {}
    text = _get_text(spec)
    if flag in PACKAGE_OPTIONS[kind] and (not text or package.merge_requirement(text)):
        package.has_package_option, package.is_package_implied = True, not text
    elif flag in INDEX_OPTIONS[kind] and text and build_index_url(kind, text) == package.reference.index_url:
        return
    elif spec:
        package.runner_options.append(replace(_parse_argument(spec, package.inputs), flag=flag, is_switch=False))


def _pop_executable(package: _PackageArguments) -> list[Argument]:
    """Remove and return the first program argument if it names one of the package's executables."""
    arguments = package.misplaced or (package.program_arguments if package.has_package_option else [])
    if not arguments or arguments[0].flag or (name := arguments[0].literal).startswith("-"):
        return []
    # In these positions the runner reads any argument as the executable, so `check_command` decides.
    if package.has_package_option and (package.misplaced or package.is_package_implied):
        return [arguments.pop(0)]
    if not is_own_executable(name, package.reference.name):
        return []
    # `mcp` and `server` alone are usually subcommands, and so is any name that does not start like the package.
    stems = set(re.findall("[a-z0-9]+", package.reference.name.lower())) - {"mcp", "server"}
    parts = re.findall("[a-z0-9]+", name.lower())
    is_executable = parts[0] in stems or (len(parts) > 1 and (parts[0] == "mcp" or package.has_package_option))
    return [arguments.pop(0)] if is_executable else []


def _build_npx_command(package: _PackageArguments) -> tuple[str, list[Argument]]:
    reference = package.reference
    requirement = f"{reference.name}@{reference.version or 'latest'}"
    prefix = _to_arguments("-y", f"--registry={reference.index_url}") if reference.index_url else _to_arguments("-y")
    # npx reads a separate value that starts with a dash as another option.
    prefix += [replace(option, flag=f"{option.flag}=") if option.value else option for option in package.runner_options]
    if executable := _pop_executable(package):
        return "npx", [*prefix, Argument("--package", (requirement,)), *executable]
    return "npx", [*prefix, *_to_arguments(requirement)]


def _build_uvx_command(package: _PackageArguments) -> tuple[str, list[Argument]]:
    reference = package.reference
    index = [Argument("--default-index", (reference.index_url,))] if reference.index_url else []
    if module := next((argument for argument in package.misplaced if argument.flag == "-m"), None):
        package.misplaced.remove(module)
    executable = [*_to_arguments("python"), module] if module else _pop_executable(package)
    requirement = reference.name + package.extras
    if not executable and not package.has_package_option:
        pinned_requirement = f"{requirement}@{reference.version}".removesuffix("@")
        return "uvx", [*index, *package.runner_options, *_to_arguments(pinned_requirement)]
    source = Argument("--from", (f"{requirement}=={reference.version}".removesuffix("=="),))
    return "uvx", [*index, *package.runner_options, source, *(executable or _to_arguments(reference.name))]


def _build_dnx_command(package: _PackageArguments) -> tuple[str, list[Argument]]:
    reference = package.reference
    requirement = f"{reference.name}@{reference.version}".removesuffix("@")
    source = [Argument("--source", (reference.index_url,))] if reference.index_url else []
    return "dnx", [*_to_arguments(requirement, "--yes"), *source, *package.runner_options]


def _build_docker_command(package: _PackageArguments) -> tuple[str, list[Argument]]:
    options = [option for option in package.runner_options if not _extract_env_option(package, option)]
    for name in list(package.env):
        if is_docker_client_variable(name):
            options.append(Argument("-e", (f"{name}=", *package.env.pop(name))))
        else:
            # Pass only the name, to keep the value out of the process list.
            options.append(Argument("-e", (name,), required_variable=name))
    name, version = package.reference.name, package.reference.version
    image = f"{name}{'@' if version.startswith('sha256:') else ':'}{version}" if version else name
    prefix = _to_arguments("run", "-i", "--rm") if package.is_stdio else _to_arguments("run", "--rm")
    return "docker", [*prefix, *options, *_to_arguments(image)]


def _publish_port(package: _PackageArguments, transport: Json) -> None:
    """A container's port is unreachable until it is published, which most records omit."""
    port = _LOCAL_PORT.match(coerce_text(transport.get("url")))
    if port and not any(option.flag in _NETWORK_OPTIONS for option in package.runner_options):
        ports = package.inputs.parse_template(f"127.0.0.1:{port[1]}:{port[1]}", transport, undeclared={})
        package.runner_options.append(Argument("-p", ports))


def _extract_env_option(package: _PackageArguments, option: Argument) -> bool:
    """Move `-e NAME[=value]` to `package.env`. A bare name would pass the user's own variable to the container."""
    if option.flag not in ("-e", "--env"):
        return False
    assignment, *rest = option.value or ("",)
    if isinstance(assignment, InputReference):
        assignment, rest = package.inputs.by_name[assignment.name].default, []
    name, equals, value = assignment.partition("=")
    if _NAME.fullmatch(name):
        if equals:
            package.env[name] = (value, *rest)
        elif name not in package.env:
            package.env[name] = (package.inputs.add_input(name, {}),)
    return True


_COMMAND_BUILDERS = {
    "npm": _build_npx_command,
    "pypi": _build_uvx_command,
    "oci": _build_docker_command,
    "nuget": _build_dnx_command,
}
