"""Adds servers to a profile, configures them and removes them."""

from collections.abc import Collection
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

import click

from marketplace.client.api_client import ApiResponse, SiteClient
from marketplace.client.exceptions import ClientError, RequestRejectedError, UnexpectedResponseError
from marketplace.client.input_values import (
    ServerInputs,
    delete_local_values,
    format_missing_values,
    prompt_for_values,
    set_values,
)
from marketplace.client.profile import ProfileServer, fetch_profile, parse_profile_server
from marketplace.client.secret_store import SecretStore
from marketplace.client.suggestions import CommandFormatter
from marketplace.client.terminal import prompt_yes_no
from registry.hosts.launch_specs import Command
from registry.hosts.messages import ConfigError
from registry.hosts.secret_markers import replace_secret_markers
from registry.hosts.values import Values


class ServerSettings(NamedTuple):
    """An empty field leaves its setting unchanged."""

    connection_id: str | None
    values: Values
    disabled_tools: Collection[str]
    enabled_tools: Collection[str]


def resolve_profile_name(site: SiteClient, name: str, create: bool, can_prompt: bool) -> str:
    """Return the site's spelling of `name`. Without this check, adding a server would create a misspelled profile."""
    try:
        return site.get_profile(name).get("name") or name
    except RequestRejectedError as error:
        if error.status != 404:
            raise
        if not (create or (can_prompt and prompt_yes_no(f"{error.message} Create it?"))):
            raise ClientError(f"{error.message} Use --create to create it.") from None
    return site.create_profile(name).get("name") or name


def require_full_name(site: SiteClient, name: str) -> str:
    """A short name is never resolved, because several publishers may use it."""
    if "/" in name:
        return name.strip()
    matches = [server["name"] for server in site.search_servers(q=name, limit=5)["results"]]
    hint = f"Closest matches: {', '.join(matches)}" if matches else "No matching servers were found."
    raise ClientError(f"Use the server's full name, such as io.github.acme/weather. {hint}")


def add_server(
    site: SiteClient, store: SecretStore, profile: str, name: str, settings: ServerSettings, can_prompt: bool
) -> tuple[bool, dict[str, Any]]:
    """Return whether the server is new to `profile`, and its API record with `notes` for the user."""
    name = require_full_name(site, name)
    response = site.put_profile_server(profile, name, {"way": settings.connection_id} if settings.connection_id else {})
    is_new, server = response.status == 201, _parse_response(site, profile, response)
    try:
        values = {**settings.values, **(prompt_for_values(server, store, settings.values) if can_prompt else {})}
        notes = set_values(site, store, server, values) if values else []
        if values or settings.disabled_tools or settings.enabled_tools:
            disabled_tools = sorted({*server.disabled_tools, *settings.disabled_tools} - set(settings.enabled_tools))
            response = site.put_profile_server(profile, name, {"disabled_tools": disabled_tools})
    except (ClientError, click.Abort):
        if is_new:
            site.delete_profile_server(profile, name)
        raise
    notes += _describe_server(_parse_response(site, profile, response), store)
    return is_new, response.data | {"notes": notes + _describe_unknown_tools(site, name, settings.disabled_tools)}


def remove_server(site: SiteClient, store: SecretStore, profile: str, name: str) -> tuple[str | None, bool]:
    """Return the server's full name (None if it was not in `profile`), and whether local values were deleted."""
    servers = fetch_profile(store.state_directory, site, profile, update_cache=False).servers
    server = next((server for server in servers if server.matches_name(name)), None)
    if not server and "/" not in name:
        list_command = CommandFormatter(store.state_directory, site.url, profile).format_command("list")
        raise ClientError(f"{name} is not in the profile {profile}. Run {list_command} to see its servers.")
    site.delete_profile_server(profile, server.name if server else name)
    return (server.name, delete_local_values(server, store)) if server else (None, False)


def _parse_response(site: SiteClient, profile: str, response: ApiResponse) -> ProfileServer:
    if server := parse_profile_server(response.data, profile):
        return server
    raise UnexpectedResponseError(site.url)


def _describe_unknown_tools(site: SiteClient, name: str, disabled_tools: Collection[str]) -> list[str]:
    """A misspelled tool name disables nothing, so it gets a warning."""
    names: list[str] = []
    with suppress(ClientError):
        names = [str(tool.get("name")) for tool in site.get_server(name).get("tools") or []] if disabled_tools else []
    return [
        f"The server has no tool named {tool}. Did you mean {get_close_matches(tool, names, 1, 0)[0]}?"
        for tool in disabled_tools
        if names and tool not in names
    ]


def _describe_server(server: ProfileServer, store: SecretStore) -> list[str]:
    try:
        inputs = ServerInputs(server, store)
        option, values = inputs.option, inputs.get_values(mask_local=True)
        placeholders = {item.variable: item.placeholder_token for item in option.inputs}
        spec = option.build_partial_launch_spec(values)
        spec = spec.map_strings(lambda text: replace_secret_markers(text, placeholders.__getitem__))
    except ConfigError as error:
        return [f"The server cannot be started. {error}"]
    notes = [f"Command: {spec.to_shell_command()}" if isinstance(spec, Command) else f"URL: {spec.url}"]
    if missing_names := option.find_missing_settings(values):
        commands = CommandFormatter(store.state_directory, store.site_url, server.profile)
        notes.append(format_missing_values(server, missing_names, commands))
    for item in option.find_missing_inputs(values):
        if item.secret and not inputs.secrets.has_value(item.name):
            notes.append(f"The secret {item.name} is required. Sync will prompt for it.")
    return notes
