"""Builds a host's config from server.json, for one server or for a whole profile."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from registry.hosts.base import Host, HostConfigEntry, InstallLink
from registry.hosts.connection_options import find_connection_option
from registry.hosts.launch_specs import Command, Input
from registry.hosts.messages import ConfigError, Message
from registry.hosts.names import derive_entry_key
from registry.hosts.values import Values, coerce_text
from registry.protocol.json_types import Json
from registry.protocol.messages import gettext_noop


@dataclass(frozen=True)
class ServerSelection:
    document: Json
    key: str = ""
    connection_id: str = ""
    values: Values = field(default_factory=dict)
    disabled_tools: Sequence[str] = ()
    tools: Sequence[str] | None = None
    # Runs the server through Plaza's tool filter, for a host that cannot apply `disabled_tools` itself.
    filter_command: Command | None = None

    @property
    def name(self) -> str:
        return coerce_text(self.document.get("name"))


@dataclass
class HostExport:
    host: Host
    entries: dict[str, HostConfigEntry] = field(default_factory=dict)  # by server name
    skipped: dict[str, Message] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return self.host.render_config(list(self.entries.values()))

    @property
    def link(self) -> InstallLink | None:
        return self.host.get_install_link(list(self.entries.values()))

    @property
    def references(self) -> dict[str, Input]:
        return {name: item for entry in self.entries.values() for name, item in entry.references.items()}


def build_server_entry(host: Host, selection: ServerSelection) -> HostConfigEntry:
    """Raise `ConfigError` if `host` cannot run the server."""
    option = find_connection_option(selection.document, selection.connection_id)
    option.validate_values(selection.values)
    key, launch = selection.key or derive_entry_key(selection.name), option.build_partial_launch_spec(selection.values)
    if selection.disabled_tools and selection.filter_command and not host.can_filter_tools(selection.tools):
        entry = host.build_entry(key, selection.filter_command)
        template = gettext_noop(
            "%(host)s cannot disable tools, so this entry runs through the Plaza CLI. Install the CLI and log in first."
        )
        entry.extra_notes.append(Message(template, host=host.name))
        return entry
    return host.build_entry(
        key, launch, inputs=option.inputs, disabled_tools=selection.disabled_tools, tools=selection.tools
    )


def export_servers(host: Host, selections: Iterable[ServerSelection]) -> HostExport:
    """A server that cannot be exported is recorded in `skipped`."""
    result = HostExport(host)
    used_keys: set[str] = set()
    for selection in selections:
        is_key_available = selection.key and selection.key not in used_keys
        key = selection.key if is_key_available else derive_entry_key(selection.name, used_keys)
        try:
            result.entries[selection.name] = build_server_entry(host, replace(selection, key=key))
            used_keys.add(key)
        except ConfigError as error:
            result.skipped[selection.name] = error.message
    return result
