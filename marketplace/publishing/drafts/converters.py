"""Converts a pasted URL or command to a server.json remote or package. User-specific values become inputs."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from urllib.parse import urlsplit

from marketplace.publishing.validation.rules import URL_VARIABLE
from marketplace.publishing.validation.secrets import contains_secret, is_random_looking, is_secret_name
from registry.hosts.command_parser import Invocation
from registry.hosts.launch_specs import Remote
from registry.hosts.packages import RUNNER_OPTIONS
from registry.hosts.runner_options import INDEX_OPTIONS, PACKAGE_OPTIONS, Option
from registry.protocol.json_types import Json

REQUIRED = {"isRequired": True}
SECRET = REQUIRED | {"isSecret": True}
FILE_PATH = REQUIRED | {"format": "filepath"}
# Variable references in host configs: ${KEY}, ${env:KEY}, ${input:key}, {env:KEY}, <KEY>.
REFERENCE = re.compile(r"\$?\{(?:\w+:)?([\w.-]+)(?::-[^{}]*)?\}|<([\w.-]+)>")
SHELL_EXPANSION = re.compile(r"\$[A-Za-z_(]|%\w+%|`")
LOCAL_PATH = re.compile(r"[/~]|\.\.?[/\\]|[A-Za-z]:[/\\]|\\\\")
VOLUME_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
# The exported command has its own options for stdio, cleanup and confirmation.
IMPLIED_OPTIONS = {"-y", "--yes", "-i", "--interactive", "--rm", "-t", "--tty", "-d", "--detach"}
LOCAL_FILE_OPTIONS = {"--env-file", "--label-file", "--cidfile"}
CONTAINER_PATH_OPTIONS = {"-w", "--workdir", "--entrypoint", "--tmpfs", "--device"}


class InputNames:
    """Allocates unique names, because two inputs with one name would share a value."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def allocate_name(self, text: str) -> str:
        name = re.sub(r"[^\w-]+", "_", text, flags=re.ASCII).strip("_-")[:60] or "value"
        self._counts[name] += 1
        return name if self._counts[name] == 1 else f"{name}_{self._counts[name]}"


def build_remote(launch: Remote) -> Json:
    input_names = InputNames()
    url, variables = _build_url_template(launch.url, input_names)
    headers = [_build_header(name, value, input_names) for name, value in launch.headers.items()]
    if "@" in urlsplit(launch.url).netloc and not headers:
        headers = [_build_header("Authorization", "Basic …", input_names)]
    return _drop_empty_values(type=launch.transport, url=url, variables=variables, headers=headers)


def find_unsupported_options(invocation: Invocation) -> list[Option]:
    """Return the options that an exported command cannot pass to the runner."""
    kind = invocation.kind
    supported_flags = {*RUNNER_OPTIONS[kind], *PACKAGE_OPTIONS[kind], "--version"}
    options = [option for option in invocation.options if option.flag not in supported_flags]
    return [option for option in options if option.value is not None or option.flag not in IMPLIED_OPTIONS]


def build_package(invocation: Invocation, env: Mapping[str, str]) -> Json:
    kind, (name, extras, version) = invocation.kind, invocation.requirement
    package: Json = {"registryType": kind, "identifier": name + extras}
    if kind == "oci":  # An image's identifier includes its tag.
        package["identifier"] += version and f"{'@' if version.startswith('sha256:') else ':'}{version}"
    elif re.fullmatch(r"v?\d[\w.+!-]*", version):
        package["version"] = version
    input_names, env, runtime_arguments = InputNames(), dict(env), []
    package_option = next((value for flag, value in invocation.options if flag in PACKAGE_OPTIONS[kind]), None)
    for flag, value in invocation.options:
        if value is None:
            if flag in RUNNER_OPTIONS[kind] and flag not in IMPLIED_OPTIONS:
                runtime_arguments.append({"type": "positional", "value": flag})
        elif kind == "oci" and flag in ("-e", "--env"):
            variable_name, _, variable_value = value.partition("=")
            env[variable_name] = variable_value or env.get(variable_name, "")
        elif kind == "nuget" and flag == "--version":
            package["version"] = value
        elif flag in INDEX_OPTIONS[kind] and not _classify_value(flag, value):
            package["registryBaseUrl"] = value
        elif flag not in PACKAGE_OPTIONS[kind] or value != package_option:
            runtime_arguments.append({"type": "named", "name": flag, **_convert_option(kind, flag, value, input_names)})
    arguments = invocation.args[1:] if invocation.args[:1] == ("--",) else invocation.args
    if invocation.executable:
        is_module = invocation.executable == "python" and arguments[:1] == ("-m",)
        executable, arguments = (arguments[:2], arguments[2:]) if is_module else ((invocation.executable,), arguments)
        runtime_arguments.append({"type": "named", "name": PACKAGE_OPTIONS[kind][0], "value": name + extras})
        runtime_arguments += [{"type": "positional", "value": argument} for argument in executable]
    package["transport"] = {"type": "stdio"}
    return package | _drop_empty_values(
        runtimeArguments=runtime_arguments,
        packageArguments=list(_convert_arguments(arguments, input_names)),
        environmentVariables=[_build_input(variable_name, value) for variable_name, value in env.items()],
    )


def _convert_option(kind: str, flag: str, value: str, input_names: InputNames) -> Json:
    if kind == "oci":
        if flag in ("-v", "--volume", "--mount"):
            return _convert_mount(flag, value, input_names)
        if flag in CONTAINER_PATH_OPTIONS and not SHELL_EXPANSION.search(value):
            return {"value": value}
    return FILE_PATH if flag in LOCAL_FILE_OPTIONS else _classify_value(flag, value) or {"value": value}


def _convert_mount(flag: str, value: str, input_names: InputNames) -> Json:
    """Replace the local path with an input. A named volume is the same for every user."""
    if flag == "--mount":
        source, target = (
            re.search(rf"(?:^|,)(?:{keys})=([^,]*)", value) for keys in ("src|source", "dst|destination|target")
        )
    else:
        source = re.match(r"((?:[A-Za-z]:[/\\])?(?:\$\{[^{}]*+\}|[^:])++):", value)
        target = source and re.match(r"([^:]*)", value[source.end() :])
    if not source or not target or VOLUME_NAME.fullmatch(source[1]):
        return {"value": value}
    if target[1] == source[1] and source[1].startswith(("/home/", "/Users/", "$")):
        name = input_names.allocate_name("path")
        template = value.replace(source[1], f"{{{name}}}")
    else:
        name = input_names.allocate_name(f"{target[1].rstrip('/').rpartition('/')[2]}_path")
        template = f"{value[: source.start(1)]}{{{name}}}{value[source.end(1) :]}"
    return {"value": template, "variables": {name: FILE_PATH}}


def _build_url_template(source_url: str, input_names: InputNames) -> tuple[str, Json]:
    parts = urlsplit(REFERENCE.sub(lambda match: f"{{{match[1] or match[2]}}}", source_url))
    segments = parts.path.split("/")
    path = "/".join(f"{{{input_names.allocate_name('key')}}}" if _is_secret(text) else text for text in segments)
    query = []
    for pair in filter(None, parts.query.split("&")):
        name, _, value = pair.partition("=")
        is_personal = value and not URL_VARIABLE.fullmatch(value) and (is_secret_name(name) or _is_secret(value))
        query.append(f"{name}={{{input_names.allocate_name(name)}}}" if is_personal else pair)
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=path, query="&".join(query), fragment="").geturl()
    names, source_names = URL_VARIABLE.findall(url), set(map("".join, REFERENCE.findall(source_url)))
    return url, {name: SECRET if name not in source_names or is_secret_name(name) else REQUIRED for name in names}


def _is_secret(text: str) -> bool:
    has_long_token = bool(re.search(r"[A-Za-z0-9]{20}|[0-9a-f-]{36}", text))
    return contains_secret(text) or (has_long_token and is_random_looking(text))


def _build_header(name: str, value: str, input_names: InputNames) -> Json:
    if scheme := re.match(r"(Bearer|Basic|Token) ", value):
        variable = input_names.allocate_name("token")
        return {"name": name, "value": f"{scheme[1]} {{{variable}}}", "variables": {variable: SECRET}, **SECRET}
    return _build_input(name, value)


def _build_input(name: str, value: str) -> Json:
    return {"name": name, **(SECRET if is_secret_name(name) or _is_secret(value) else REQUIRED)}


def _convert_arguments(arguments: Sequence[str], input_names: InputNames) -> Iterator[Json]:
    for previous_argument, argument in pairwise(("", *arguments)):
        flag, equals, value = argument.partition("=")
        previous_flag = previous_argument if re.fullmatch(r"-[\w-]+", previous_argument) else ""
        if argument.startswith("-") and equals and (spec := _classify_value(flag, value)):
            name = input_names.allocate_name(flag)
            yield {"type": "positional", "value": f"{flag}={{{name}}}", "variables": {name: spec}}
        elif not argument.startswith("-") and (spec := _classify_value(previous_flag, argument)):
            hint = previous_flag if previous_flag.startswith("--") else "path" if "format" in spec else "value"
            yield {"type": "positional", "valueHint": input_names.allocate_name(hint), **spec}
        else:
            yield {"type": "positional", "value": argument}


def _classify_value(flag: str, value: str) -> Json | None:
    """Return the input that replaces a personal `value`, or None if `value` is the same for every user."""
    if is_secret_name(flag) or _is_secret(value) or re.search(r"://[^/]*@", value):
        return SECRET
    if LOCAL_PATH.match(value):
        return FILE_PATH
    return REQUIRED if REFERENCE.search(value) or SHELL_EXPANSION.search(value) else None


def _drop_empty_values(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value}
