"""The base class for hosts. Each module in `known` defines one subclass."""

import base64
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from registry.hosts import formats
from registry.hosts.data_files import DATA_DIRECTORY_INPUT
from registry.hosts.inputs import require_printable
from registry.hosts.launch_specs import HTTP, SSE, STDIO, Command, Input, LaunchSpec, Remote
from registry.hosts.mcp_remote import build_bridge_command
from registry.hosts.messages import ConfigError, Message, format_excerpt
from registry.hosts.platforms import SYSTEMS, Platform
from registry.hosts.secret_markers import match_secret_marker, replace_secret_markers
from registry.protocol.json_types import Json
from registry.protocol.messages import gettext_noop

FEATURES = ("tools", "resources", "prompts", "sampling", "roots")
BRACED_VARIABLE_PATTERN = r"\$\{[^}]*\}?"
# What cmd.exe expands in an argument, for hosts that start commands through it on Windows.
CMD_VARIABLE_PATTERN = r"%[A-Za-z_][\w()]{2,}(:[^%]*)?%"
PLACEHOLDER_PATTERN = re.compile(r"<[\w.-]+>")


@dataclass
class HostConfigEntry:
    key: str
    fields: Json
    launch: LaunchSpec  # still contains secret markers
    secrets: dict[str, Input] = field(default_factory=dict)  # by environment variable
    references: dict[str, Input] = field(default_factory=dict)  # the secrets that `fields` refers to
    extra_notes: list[Message] = field(default_factory=list)
    missing_inputs: list[Input] = field(default_factory=list)  # whose placeholders the user must replace
    start_command: str = ""  # a shell command that the user must keep running
    has_tool_filter: bool = False  # `fields` disables tools, which no install link can express

    @property
    def notes(self) -> list[Message]:
        """`extra_notes`, preceded by a note about `start_command`."""
        template = gettext_noop("Hosts do not start this server. Run this command and keep it running: %(command)s")
        return ([Message(template, command=self.start_command)] if self.start_command else []) + self.extra_notes

    def mask_secrets(self, text: str) -> str:
        return replace_secret_markers(text, lambda variable: self.secrets[variable].placeholder_token)


@dataclass(frozen=True)
class InstallLink:
    """`payload` is separate so that the install panel can fill in values before encoding it."""

    url_prefix: str
    payload: str = ""  # appended as base64

    @property
    def url(self) -> str:
        return self.url_prefix + quote(base64.b64encode(self.payload.encode()), safe="")


def drop_empty(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def build_flags(flag: str, pairs: dict[str, str], separator: str) -> list[str]:
    return [argument for name, value in pairs.items() for argument in (flag, f"{name}{separator}{value}")]


def partition_env(command: Command) -> tuple[list[str], dict[str, str]]:
    """Return the names of the secrets that a host can forward from its environment, and the other variables.

    Only Plaza's own variable names qualify: the user may have another secret under a name that the publisher chose.
    """
    names = [name for name, value in command.env.items() if match_secret_marker(value) == name]
    return names, {name: value for name, value in command.env.items() if name not in names}


class Host:
    id: str
    name: str
    website: str
    features: tuple[str, ...] = ("tools",)
    transports: tuple[str, ...] = (STDIO, HTTP, SSE)  # others go through mcp-remote
    setup_help = ""  # instructions in addition to the config path

    format = "json"  # json, jsonc, toml or yaml
    key_path: tuple[str, ...] = ("mcpServers",)
    name_field = ""  # set if the entries are a list, each with its key in this field
    preamble: Json = {}  # top-level fields that a new file requires
    project_config_path = ""
    executable = ""  # its presence on the PATH shows that the host is installed

    stdio_type = ""
    remote_types: dict[str, str] = {}
    url_field = "url"

    secret_reference_template = ""  # the host's syntax for a variable, with %s for the name
    forwards_variables = False  # the host takes a list of variable names instead
    secret_help = gettext_noop("Set these environment variables before you start the host.")
    expansion_pattern = ""  # matches everything that the host expands in a string
    denylist_field = ""  # lists disabled tools
    allowlist_field = ""  # lists enabled tools

    def get_config_path(self, platform: Platform) -> PurePath | None:
        """Return the user-level config file, or None if the host has none that Plaza can write."""
        return None

    def get_detection_paths(self, platform: Platform) -> list[PurePath]:
        """The host is installed if one of these paths exists."""
        config_path = self.get_config_path(platform)
        return [config_path.parent] if config_path else []

    def build_stdio_fields(self, key: str, command: Command) -> Json:
        fields = {"command": command.command, "args": list(command.args)}
        return drop_empty(type=self.stdio_type) | fields | drop_empty(env=command.env)

    def build_remote_fields(self, key: str, remote: Remote) -> Json:
        fields = {self.url_field: remote.url}
        return drop_empty(type=self.remote_types.get(remote.transport)) | fields | drop_empty(headers=remote.headers)

    def get_forwarded_variables(self, fields: Json) -> list[str]:
        return []

    def build_link(self, entries: Sequence[HostConfigEntry]) -> InstallLink | None:
        return self.build_entry_link(entries[0]) if len(entries) == 1 else None

    def build_entry_link(self, entry: HostConfigEntry) -> InstallLink | None:
        return None

    def build_add_argv(self, entry: HostConfigEntry) -> list[str]:
        return []

    def build_document(self, entries: Sequence[HostConfigEntry]) -> Json:
        fields_by_key = {entry.key: entry.fields for entry in entries}
        servers: Any = [entry.fields for entry in entries] if self.name_field else fields_by_key
        for key in reversed(self.key_path):
            servers = {key: servers}
        return self.preamble | servers

    def set_tool_allowlist(self, fields: Json, tools: list[str]) -> None:
        fields[self.allowlist_field] = tools

    # Subclasses do not override the methods below.

    def is_installed(self, platform: Platform) -> bool:
        return any(map(platform.has_path, self.get_detection_paths(platform))) or platform.has_executable(
            self.executable
        )

    def can_filter_tools(self, tools: Sequence[str] | None) -> bool:
        """Return True if an entry can disable tools. An allowlist needs `tools`, the server's tool names."""
        return bool(self.denylist_field or (self.allowlist_field and tools))

    def get_default_config_paths(self) -> dict[str, str]:
        paths = {system: self.get_config_path(Platform.create_generic(system)) for system in SYSTEMS}
        return {system: str(path) for system, path in paths.items() if path}

    def render_config(self, entries: Sequence[HostConfigEntry]) -> str:
        return formats.render_document(self.build_document(entries), self.format)

    def get_install_link(self, entries: Sequence[HostConfigEntry]) -> InstallLink | None:
        """Return the link only if it installs `entries` ready for use, because the user cannot edit a link."""
        needs_editing = any(entry.missing_inputs or entry.has_tool_filter for entry in entries)
        return None if needs_editing else self.build_link(entries)

    def format_add_command(self, entry: HostConfigEntry) -> str:
        return shlex.join(self.build_add_argv(entry))

    def build_entry(
        self,
        key: str,
        launch: LaunchSpec,
        *,
        inputs: Sequence[Input] = (),
        disabled_tools: Sequence[str] = (),
        tools: Sequence[str] | None = None,
    ) -> HostConfigEntry:
        """`tools` lists all of the server's tools, which a host with only an allowlist needs."""
        for text in launch.get_strings():
            self._validate_no_expansion(text)
        entry = HostConfigEntry(key, {}, launch, {item.variable: item for item in inputs if item.secret})
        if isinstance(launch, Remote) and launch.start_command:
            entry.start_command = launch.start_command.map_strings(entry.mask_secrets).to_shell_command()
        if isinstance(launch, Remote) and launch.transport not in self.transports:
            template = gettext_noop(
                "%(host)s cannot take this address from its file, so a bridge connects. It needs Node.js."
            )
            entry.extra_notes.append(Message(template, host=self.name))
            entry.launch = launch = build_bridge_command(launch, forward_variables=self.forwards_variables)
        if isinstance(launch, Command):
            fields = self.build_stdio_fields(key, launch)
        else:
            fields = self.build_remote_fields(key, launch)
        entry.fields = self._substitute_secrets(fields, entry)
        entry.references |= {variable: entry.secrets[variable] for variable in self.get_forwarded_variables(fields)}
        placeholders = set(PLACEHOLDER_PATTERN.findall(formats.to_compact_json(entry.fields) + entry.start_command))
        entry.missing_inputs = [item for item in inputs if item.placeholder_token in placeholders]
        if any(item.is_data_directory for item in entry.missing_inputs):
            template = gettext_noop(
                "Replace <%(name)s> with the absolute path of an existing directory. "
                "The server keeps its data there, so that an update does not lose it."
            )
            entry.extra_notes.append(Message(template, name=DATA_DIRECTORY_INPUT))
        if disabled_tools:
            self._apply_tool_filter(entry, disabled_tools, tools)
        return entry

    def _validate_no_expansion(self, text: str) -> None:
        # No host can escape its own syntax. An unset secret may expand to "", which joins the text around it.
        variants = (replace_secret_markers(text, lambda _: ""), replace_secret_markers(text, lambda _: "secret"))
        if self.expansion_pattern and (match := re.search(self.expansion_pattern, "\0".join(variants))):
            template = gettext_noop("%(host)s would replace “%(text)s” with one of your own variables or files.")
            raise ConfigError(template, host=self.name, text=format_excerpt(match[0].partition("\0")[0]))

    def _substitute_secrets(self, value: Any, entry: HostConfigEntry) -> Any:
        def format_reference(variable: str) -> str:
            if not self.secret_reference_template:
                return entry.secrets[variable].placeholder_token
            entry.references[variable] = entry.secrets[variable]
            return self.secret_reference_template % variable

        if isinstance(value, dict):
            return {name: self._substitute_secrets(item, entry) for name, item in value.items()}
        if isinstance(value, list):
            return [self._substitute_secrets(item, entry) for item in value]
        return replace_secret_markers(value, format_reference) if isinstance(value, str) else value

    def _apply_tool_filter(self, entry: HostConfigEntry, disabled: Sequence[str], tools: Sequence[str] | None) -> None:
        if self.denylist_field:
            entry.fields[self.denylist_field] = names = list(disabled)
        elif self.allowlist_field and tools:
            excluded = {*disabled, "*"}  # Some hosts read "*" as all tools.
            self.set_tool_allowlist(entry.fields, names := [tool for tool in tools if tool not in excluded])
        else:
            raise ConfigError(gettext_noop("%(host)s cannot disable tools in its config."), host=self.name)
        entry.has_tool_filter = True
        for tool in names:
            self._validate_no_expansion(require_printable(tool))
