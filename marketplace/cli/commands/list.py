from collections.abc import Iterator
from typing import Any

import click

from marketplace.cli.options import add_site_options, json_option, profile_option
from marketplace.cli.output import print_result
from marketplace.client.credentials import create_site_client
from marketplace.client.exceptions import SiteUnavailableError
from marketplace.client.profile import Profile, ProfileServer, fetch_profile, load_cached_profile
from marketplace.client.state_directory import StateDirectory
from marketplace.client.suggestions import CommandFormatter
from marketplace.client.terminal import format_count, print_notice


@click.command("list")
@profile_option
@json_option
@add_site_options
def command(profile: str, as_json: bool, url: str | None, state_directory: StateDirectory) -> None:
    """List the servers in a profile, and the names of your other profiles.

    If the site is unavailable, it shows the cached profile from the last sync.

    \b
    Examples:
      plaza list
      plaza list --profile research --json
    """
    site = create_site_client(state_directory, url)
    try:
        result, names = fetch_profile(state_directory, site, profile, update_cache=False), site.list_profile_names()
    except SiteUnavailableError as error:
        if not (cached_profile := load_cached_profile(state_directory, site.url, profile)):
            raise
        print_notice(f"{error.message} Showing the cached profile from the last sync.")
        result, names = cached_profile, []
    other_names, servers = [name for name in names if name != result.name], list(map(_serialize_server, result.servers))
    print_result(
        as_json,
        {"site": site.url, "profile": result.name, "servers": servers, "other_profiles": other_names},
        *_format_profile(result, CommandFormatter(state_directory, site.url, result.name)),
        f"Your other profiles: {', '.join(other_names)}" if other_names else "",
    )


def _serialize_server(server: ProfileServer) -> dict[str, Any]:
    fields = {name: getattr(server, name) for name in ("name", "key", "version", "disabled_tools")}
    return fields | {"way": server.connection_id, "paused": server.pause_reason, "pending": bool(server.pending_change)}


def _format_profile(profile: Profile, commands: CommandFormatter) -> Iterator[str]:
    yield f"Profile {profile.name} at {profile.site_url}: {format_count(len(profile.servers), 'server')}"
    key_width = max((len(server.key) for server in profile.servers), default=0)
    for server in profile.servers:
        labels = [
            server.pause_reason and f"  (paused: {server.pause_reason})",
            server.pending_change and f"  (pending change: run {commands.format_sync()} to review)",
            server.disabled_tools and f"  (disabled tools: {', '.join(server.disabled_tools)})",
        ]
        yield f"  {server.key:{key_width}}  {server.name} {server.version}{''.join(map(str, filter(None, labels)))}"
    if not profile.servers:
        search, add = commands.format_command("search", operand="QUERY"), commands.format_command("add", operand="NAME")
        yield f"Run {search} to find servers, and {add} to add one."
