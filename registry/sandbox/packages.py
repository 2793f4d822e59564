"""Derives from a server.json package the command that users get, with placeholders for its inputs."""

import re
from dataclasses import dataclass
from typing import Any

from registry.hosts.command_parser import parse_invocation
from registry.hosts.connection_options import find_connection_option
from registry.hosts.inputs import InputReference, split_name
from registry.hosts.launch_specs import Command, Input
from registry.hosts.messages import ConfigError
from registry.protocol.messages import NO_MESSAGE, MessageCode, ProbeMessage
from registry.sandbox.exceptions import SandboxError

_NAME_PATTERNS = {
    "npm": re.compile(r"(?:@[a-z0-9][\w.-]*/[\w][\w.-]*|[a-z0-9][\w.-]*)", re.ASCII | re.IGNORECASE),
    "pypi": re.compile(r"[a-z0-9](?:[\w.-]*[a-z0-9])?", re.ASCII | re.IGNORECASE),
}
_VERSION_PATTERN = re.compile(r"v?\d[\w.!+-]*|latest|", re.ASCII)
_MAX_TOKEN_LENGTH = 214  # npm's limit for a name.
# Installers interpret such names as file paths.
_ARCHIVE_SUFFIX = re.compile(r"\.(?:tgz|tar|gz|bz2|xz|zst|zip|whl)$", re.IGNORECASE)
_PATH_WORDS = {"path", "paths", "dir", "dirs", "directory", "directories", "folder", "root"}
PLACEHOLDER = "plaza-placeholder"


@dataclass(frozen=True)
class PackageCommand:
    """The install and run parameters that npx or uvx would derive from the exported command."""

    registry: str
    name: str
    extras: str  # with the brackets
    version: str  # "" for the latest
    index_url: str  # "" for the public index
    executable: str  # "" for the package's default
    arguments: tuple[str, ...]
    environment: dict[str, str]


def get_unsupported_message(package: dict) -> ProbeMessage:
    """Return why the sandbox cannot run `package`, or an empty message if it can."""
    registry, name, version = (package.get(key) or "" for key in ("registryType", "identifier", "version"))
    if registry not in ("npm", "pypi"):
        return MessageCode.UNSUPPORTED_REGISTRY()
    transport = package.get("transport") or {}
    if not isinstance(transport, dict) or transport.get("type", "stdio") != "stdio":
        return MessageCode.UNSUPPORTED_TRANSPORT()
    if not _is_valid_token(name, _NAME_PATTERNS[registry]):
        return MessageCode.INVALID_PACKAGE_NAME()
    if not _is_valid_token(version, _VERSION_PATTERN):
        return MessageCode.INVALID_PACKAGE_VERSION()
    return NO_MESSAGE


def _is_valid_token(text: Any, pattern: re.Pattern[str]) -> bool:
    is_short_text = isinstance(text, str) and len(text) <= _MAX_TOKEN_LENGTH
    return is_short_text and bool(pattern.fullmatch(text)) and not _ARCHIVE_SUFFIX.search(text)


def build_package_command(package: dict) -> PackageCommand:
    """`package` must pass `get_unsupported_message`. Raise `SandboxError` if users cannot export it either."""
    option = find_connection_option({"packages": [package]})
    arguments = option.command_template.arguments if option.command_template else ()
    switches = {argument.value for argument in arguments if argument.is_switch}
    values = {
        item.name: "true" if (InputReference(item.name),) in switches else _get_placeholder(item)
        for item in option.inputs
        if item.required and not item.default
    }
    try:
        command = option.build_partial_launch_spec(values)
    except ConfigError as error:
        raise SandboxError(MessageCode.INVALID_COMMAND(), str(error)) from None
    assert isinstance(command, Command)
    invocation, reference = parse_invocation(command), option.package
    assert invocation and reference
    node_options = dict(invocation.options).get("--node-options")
    return PackageCommand(
        reference.kind,
        reference.name,
        invocation.requirement.extras,
        reference.version,
        reference.index_url,
        invocation.executable,
        invocation.args,
        command.env | ({"NODE_OPTIONS": node_options} if node_options else {}),
    )


def _get_placeholder(item: Input) -> str:
    """Return a value of the right shape, so that a server which only validates its settings still starts."""
    words = set(split_name(item.name))
    if item.choices:
        return item.choices[0]
    if item.format == "boolean":
        return "false"
    if item.format == "number" or "port" in words:
        return "8080" if "port" in words else "1"
    if words & {"url", "uri", "endpoint"}:
        return f"https://{PLACEHOLDER}.invalid"
    if item.format == "filepath" or words & _PATH_WORDS:
        return "/tmp/work"
    return f"{PLACEHOLDER}@example.invalid" if "email" in words else PLACEHOLDER


def find_executable(command: PackageCommand, programs: dict[str, str]) -> str | None:
    """Return the path that npx or uvx would start: both go by the package's name, and npx also takes a sole `bin`."""
    if command.registry == "npm" and not command.executable and len(set(programs.values())) == 1:
        return next(iter(programs.values()))
    return programs.get(command.executable or command.name.rpartition("/")[2])


def has_ownership_marker(registry: str, ownership_text: str, server_name: str) -> bool:
    """Return True if `server_name` is npm's `mcpName`, or follows `mcp-name:` in a Python package's README."""
    if registry == "npm":
        return ownership_text == server_name
    return bool(re.search(rf"mcp-name:\s*{re.escape(server_name)}(?=-->|\.?(?![\w./-]))", ownership_text))
