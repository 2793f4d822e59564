"""Builds the config entries that each host should have for a profile."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from marketplace.client.api_client import SiteClient, is_loopback_url
from marketplace.client.exceptions import ClientError
from marketplace.client.input_values import ServerInputs, format_missing_values
from marketplace.client.profile import DEFAULT_PROFILE, Profile, ProfileServer, fetch_profile
from marketplace.client.secret_store import SecretStore
from marketplace.client.state_directory import StateDirectory
from marketplace.client.suggestions import CommandFormatter
from registry.hosts.base import Host, HostConfigEntry
from registry.hosts.launch_specs import Command, LaunchSpec, Remote
from registry.hosts.messages import ConfigError
from registry.hosts.names import GATEWAY_KEY, compute_fingerprint

# Exists for a package that declares a variable which the user has set but not granted to it. Some hosts pass their
# whole environment to a server, so such a package is started through `plaza run`.
BLOCKED_VARIABLE_RECORD = "environment/withheld"

ToolNames = dict[str, list[str]]  # By snapshot digest.


class ResolvedServer(ServerInputs):
    """A server with a launch spec that contains no secret. Raises ConfigError if a value is invalid."""

    def __init__(self, server: ProfileServer, store: SecretStore) -> None:
        super().__init__(server, store)
        self.values = self.get_values(mask_local=True)
        placeholders = [item.placeholder_token for item in self.option.inputs]
        self.option.validate_values({name: value for name, value in self.values.items() if value not in placeholders})
        self.launch_spec = self.option.build_partial_launch_spec(self.values)


@dataclass
class DesiredEntries:
    """The entries of one host, and the server name of each, by entry key."""

    entries: dict[str, HostConfigEntry] = field(default_factory=dict)
    server_names: dict[str, str] = field(default_factory=dict)
    # Reasons, by server name. These servers keep their entries. The name "" keeps every entry that is not in `entries`.
    skipped: dict[str, str] = field(default_factory=dict)
    # Entries whose command contains the state directory, so that only sync can have written them.
    plaza_command_keys: set[str] = field(default_factory=set)


def resolve_servers(
    profile: Profile, store: SecretStore, commands: CommandFormatter
) -> tuple[list[ResolvedServer], dict[str, str]]:
    """Return the servers to write, and an error message for each other server that is not paused."""
    error_message = "The site's record is a duplicate, or its `name`, `key` or `server` is missing or malformed."
    servers, errors = [], dict.fromkeys(profile.invalid_names, error_message)
    for server in (server for server in profile.servers if not server.pause_reason):
        try:
            resolved = ResolvedServer(server, store)
        except ConfigError as error:
            errors[server.name] = str(error)
            continue
        if missing_names := resolved.option.find_missing_settings(resolved.values):
            errors[server.name] = format_missing_values(server, missing_names, commands)
        else:
            servers.append(resolved)
    return servers, errors


def build_server_entries(
    host: Host, servers: Iterable[ResolvedServer], profile: Profile, tools: ToolNames
) -> DesiredEntries:
    desired = DesiredEntries()
    for resolved in servers:
        server = resolved.server
        try:
            entry = None if _needs_plaza_run(resolved) else _build_entry(host, server, resolved.launch_spec, tools)
            if entry is None:
                operand = server.key if server.name.startswith("-") else server.name
                command = _build_plaza_command(["run", operand], profile, resolved.store.state_directory)
                # `plaza run` filters the tools itself.
                entry = _build_entry(host, server, command, tools) or host.build_entry(server.key, command)
                desired.plaza_command_keys.add(server.key)
            desired.entries[server.key], desired.server_names[server.key] = entry, server.name
        except ConfigError as error:
            desired.skipped[server.name] = str(error)
    return desired


def _needs_plaza_run(resolved: ResolvedServer) -> bool:
    """Whether the server has a secret, must be started to listen, or must not inherit the host's environment."""
    name, store, option, spec = resolved.server.name, resolved.store, resolved.option, resolved.launch_spec
    return bool(
        any(item.secret and (item.required or resolved.secrets.has_value(item.name)) for item in option.inputs)
        or (isinstance(spec, Remote) and spec.start_command and is_loopback_url(spec.url))
        or (option.package and store.has_record(name, BLOCKED_VARIABLE_RECORD))
        or (store.has_owner(name) and resolved.list_local_inputs())
    )


def _build_entry(host: Host, server: ProfileServer, spec: LaunchSpec, tools: ToolNames) -> HostConfigEntry | None:
    """Return None if the server has disabled tools and the host's own filter cannot express them."""
    if not server.disabled_tools:
        return host.build_entry(server.key, spec)
    with suppress(ConfigError):
        if host.can_filter_tools(tool_names := tools.get(server.snapshot_digest or "")):
            return host.build_entry(server.key, spec, disabled_tools=server.disabled_tools, tools=tool_names)
    return None


def build_gateway_entry(host: Host, profile: Profile, state_directory: StateDirectory, is_lazy: bool) -> DesiredEntries:
    key, name = GATEWAY_KEY, profile.name
    if name != DEFAULT_PROFILE:
        key += "-" + (name if re.fullmatch(r"[a-z0-9-]{1,18}", name) else compute_fingerprint(name, 6))
    command = _build_plaza_command(["connect", "--lazy"] if is_lazy else ["connect"], profile, state_directory)
    try:
        return DesiredEntries({key: host.build_entry(key, command)}, {key: GATEWAY_KEY}, plaza_command_keys={key})
    except ConfigError as error:
        return DesiredEntries(skipped={"": str(error)})


def fetch_tool_names(
    state_directory: StateDirectory, site: SiteClient, profile: Profile, update_cache: bool
) -> ToolNames:
    """For hosts that support only an allowlist of tools. Tool definitions are large, so the names are cached."""
    digests = {server.snapshot_digest for server in profile.servers if server.disabled_tools and server.snapshot_digest}
    tool_names = state_directory.read_record("tools") if digests else {}
    if digests - tool_names.keys():
        full_profile = fetch_profile(state_directory, site, profile.name, with_capabilities=True, update_cache=False)
        for server in full_profile.servers:
            if (digest := server.snapshot_digest) and digest in digests:
                tools = (server.capabilities or {}).get("tools") or []
                tool_names[digest] = [str(tool["name"]) for tool in tools if isinstance(tool, dict) and "name" in tool]
        if update_cache:
            state_directory.write_record("tools", tool_names)
    return tool_names


def _build_plaza_command(arguments: list[str], profile: Profile, state_directory: StateDirectory) -> Command:
    options = [] if profile.name == DEFAULT_PROFILE else ["--profile", profile.name]
    options += ["--site", profile.site_url, "--home", str(state_directory.path)]
    return Command(_find_plaza_executable(), (*arguments, *options))


@cache
def _find_plaza_executable() -> str:
    """Return an absolute path, because hosts do not have the shell's PATH."""
    directories = [str(Path(sys.executable).parent), str(Path(sys.argv[0]).parent), *os.get_exec_path()]
    if executable := shutil.which("plaza", path=os.pathsep.join(directories)):
        return str(Path(executable).absolute())
    raise ClientError("The plaza executable was not found on PATH. Hosts need it to start this profile's servers.")
