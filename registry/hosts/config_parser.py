"""Parses the servers in a pasted config file of any host."""

import json
import re
import shlex
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from registry.hosts import jsonc, mcp_remote
from registry.hosts.command_parser import ParsedPackage, parse_package, strip_cmd_wrapper
from registry.hosts.launch_specs import HTTP, SSE, Command, LaunchSpec, Remote
from registry.hosts.loader import load_hosts
from registry.hosts.messages import ConfigError
from registry.hosts.values import coerce_text
from registry.protocol.json_types import Json
from registry.protocol.messages import gettext_noop

MAX_CHARACTERS = 5_000_000
# Parsing YAML is slow, and aliases let a short text repeat a long entry.
MAX_YAML_CHARACTERS = 200_000
MAX_COMMAND_CHARACTERS = 32_767  # the limit of Windows; shlex is quadratic in the length of a word
MAX_DEPTH = 30
MAX_SERVERS = 2000

_TOML_START = re.compile(r"""\[+[ \t]*[\w"'][^\n{]*\][ \t]*(#.*)?$|[\w."'-]+[ \t]*=""")
_JSON_MEMBER = re.compile(r'"[^"\n]*"\s*:\s*[{\["]')
_COMMENT_LINES = re.compile(r"(\s*+#[^\n]*+)*+\s*+")


@dataclass(frozen=True)
class ParsedEntry:
    key: str
    launch: LaunchSpec  # may contain secrets
    package: ParsedPackage | None = None
    enabled: bool = True
    disabled_tools: tuple[str, ...] = ()

    @property
    def url(self) -> str:
        return self.launch.url if isinstance(self.launch, Remote) else ""


def parse_config(text: str) -> list[ParsedEntry]:
    """Accept a whole file, its servers section or one entry. Raise `ConfigError` if it contains no server."""
    _check_length(text, MAX_CHARACTERS)
    text = jsonc.strip_code_fence(text.removeprefix("\ufeff"))
    # Text copied from a web page is often indented with no-break spaces.
    text = re.sub(r"\r\n?", "\n", text).replace("\xa0", " ")
    servers = []
    for key, fields in _iter_entries(parse_document(text)):
        if server := parse_entry(key, fields):
            servers.append(server)
        if len(servers) > MAX_SERVERS:
            raise ConfigError(gettext_noop("The text contains more than %(limit)s servers."), limit=str(MAX_SERVERS))
    if not servers:
        raise ConfigError(gettext_noop("No server with a command or a URL was found in this text."))
    return servers


def _check_length(text: str, limit: int) -> None:
    if len(text) > limit:
        raise ConfigError(gettext_noop("The text is longer than %(limit)s characters."), limit=f"{limit:,}")


def parse_document(text: str) -> Any:
    body = _COMMENT_LINES.sub("", text, count=1)
    try:
        if _TOML_START.match(body.partition("\n")[0][:1000]):
            return tomllib.loads(text)
        if _JSON_MEMBER.match(body):
            return jsonc.parse_jsonc(f"{{{text}\n}}")
        if body.startswith(("{", "[", "/")):
            return jsonc.parse_jsonc(text)
        return _parse_yaml(text)
    except json.JSONDecodeError as error:
        raise _create_syntax_error(f"{error.msg} (line {error.lineno})") from None
    except (ValueError, RecursionError) as error:
        raise _create_syntax_error(str(error)) from None


def _parse_yaml(text: str) -> Any:
    from ruamel.yaml import YAML, YAMLError  # slow to import

    _check_length(text, MAX_YAML_CHARACTERS)
    if max(accumulate(1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", text)), default=0) > MAX_DEPTH:
        raise _create_syntax_error("Nested too deeply")
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, TypeError) as error:
        # The library's message quotes the line, which may contain a secret.
        position = getattr(error, "problem_mark", None)
        raise _create_syntax_error(f"Invalid YAML (line {position.line + 1})" if position else "Invalid YAML") from None


def _create_syntax_error(detail: str) -> ConfigError:
    return ConfigError(gettext_noop("The text is not valid JSON, TOML or YAML: %(detail)s."), detail=detail)


def _iter_entries(document: Any) -> Iterator[tuple[str, Any]]:
    # Older VS Code stores its servers in settings.json, and Claude Code has a section for each project.
    paths = dict.fromkeys([("mcp", "servers"), *(host.key_path for host in load_hosts().values())])
    project_paths = [("projects", name, "mcpServers") for name in _coerce_dict(_coerce_dict(document).get("projects"))]
    groups = [_get_nested(document, path) for path in (*paths, *project_paths)]
    if not any(groups):
        groups = [[document] if parse_entry("", document) else document]
    for group in groups:
        if isinstance(group, list):
            yield from ((coerce_text(_coerce_dict(fields).get("name")), fields) for fields in group)
        else:
            yield from ((coerce_text(key), fields) for key, fields in _coerce_dict(group).items())


def _get_nested(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = _coerce_dict(value).get(key)
    return value


def _coerce_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _get_first_value(fields: Json, *names: str) -> Any:
    return next((fields[name] for name in names if name and fields.get(name)), None)


def _coerce_strings(value: Any) -> list[str]:
    return [coerce_text(item) for item in value] if isinstance(value, list) else []


def _coerce_string_dict(value: Any) -> dict[str, str]:
    return {coerce_text(name): coerce_text(item) for name, item in _coerce_dict(value).items()}


def parse_entry(key: str, entry: Any) -> ParsedEntry | None:
    """Parse an entry in any host's format. Return None if it has neither a command nor a URL."""
    fields = _coerce_dict(entry)
    # Cline's CLI nests the launch under `transport`, and older Zed under `command`.
    fields = fields | _coerce_dict(fields.get("transport")) | _coerce_dict(fields.get("command"))
    launch: LaunchSpec | None = _parse_remote(fields) or _parse_command(fields)
    if launch is None:
        return None
    package = parse_package(launch) if isinstance(launch, Command) else None
    is_bridge = package and package.name == mcp_remote.PACKAGE
    if is_bridge and package and isinstance(launch, Command) and (remote := _parse_bridge(package.args, launch.env)):
        launch, package = remote, None
    enabled = fields.get("enabled") is not False and fields.get("disabled") is not True
    disabled_tools = _get_first_value(fields, *(host.denylist_field for host in load_hosts().values()))
    return ParsedEntry(key, launch, package, enabled, tuple(_coerce_strings(disabled_tools)))


def _parse_remote(fields: Json) -> Remote | None:
    url_fields = ("url", "httpUrl", "uri", *(host.url_field for host in load_hosts().values()))
    if not (url := coerce_text(_get_first_value(fields, *url_fields)).strip()):
        return None
    options = _coerce_dict(_get_first_value(fields, "requestOptions", "requestInit"))
    headers = _coerce_string_dict(_get_first_value(fields | options, "headers", "http_headers"))
    for name, variable in _coerce_string_dict(fields.get("env_http_headers")).items():
        headers[name] = f"${{{variable}}}"
    if variable := coerce_text(fields.get("bearer_token_env_var")):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    return Remote(_infer_transport(coerce_text(_get_first_value(fields, "type", "transport")), url), url, headers)


def _infer_transport(declared_type: str, url: str) -> str:
    is_sse = declared_type.lower().startswith("sse") or url.partition("?")[0].rstrip("/").endswith("/sse")
    return SSE if is_sse and "http" not in declared_type.lower() else HTTP


def _parse_command(fields: Json) -> Command | None:
    program = _get_first_value(fields, "command", "cmd")
    argv = _coerce_strings(program) or [coerce_text(fields.get("path") if isinstance(program, dict) else program)]
    if not argv[0]:
        return None
    if len(argv) == 1 and not fields.get("args") and re.match(r"\w+ ", argv[0]):
        # A whole command line in one string, which Cursor accepts.
        _check_length(argv[0], MAX_COMMAND_CHARACTERS)
        try:
            argv = shlex.split(argv[0])
        except ValueError:
            argv = argv[0].split()
    env = {name: f"${{{name}}}" for name in _coerce_strings(_get_first_value(fields, "env_vars", "env_keys"))}
    env |= _coerce_string_dict(_get_first_value(fields, "env", "environment", "envs"))
    argv = strip_cmd_wrapper(argv + _coerce_strings(fields.get("args")))
    return Command(argv[0], tuple(argv[1:]), env)


def _parse_bridge(args: tuple[str, ...], env: dict[str, str]) -> Remote | None:
    url = next((argument for argument in args if argument.startswith(("http://", "https://"))), "")
    headers, transport = {}, ""
    for flag, value in pairwise(args):
        if flag == "--transport":
            transport = value
        elif flag == "--header":
            name, _, text = value.partition(":")
            reference = re.fullmatch(r"(.{0,20}?)\$\{(\w+)\}", text.strip())
            headers[name] = reference[1] + env[reference[2]] if reference and reference[2] in env else text.strip()
    return Remote(_infer_transport(transport, url), url, headers) if url else None
