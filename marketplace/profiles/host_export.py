"""Conversion of a profile to the inputs of `registry.hosts`, and the CLI commands that its pages show."""

from collections.abc import Iterable

from django.utils.translation import gettext as _

from marketplace.profiles.models import Profile, ProfileServer
from marketplace.profiles.pinned_releases import get_options
from registry.hosts.connection_options import select_connection_option
from registry.hosts.exports import ServerSelection
from registry.hosts.launch_specs import Command
from registry.hosts.messages import ConfigError
from registry.hosts.secret_detection import is_setting


def build_selections(entries: Iterable[ProfileServer], site_url: str) -> list[ServerSelection]:
    """Return the approved releases of the entries that are not paused."""
    return [_build_selection(entry, site_url) for entry in entries if not entry.is_paused]


def get_config_error(entry: ProfileServer) -> str:
    """Return why `entry` cannot be synced, as far as the site can determine, or ""."""
    try:
        option = select_connection_option(get_options(entry.release.document), entry.connection_id)
    except ConfigError as error:
        return error.message.translate(_)
    if option.error_message:
        return option.error_message.translate(_)
    missing_names = [item.name for item in option.find_missing_inputs(entry.values) if is_setting(item)]
    return _("A value is required for %(names)s.") % {"names": ", ".join(missing_names)} if missing_names else ""


def build_gateway_command(profile: Profile, site_url: str) -> Command:
    return Command("plaza", ("connect", "--profile", profile.name), {"PLAZA_URL": site_url})


def format_sync_command(profile: Profile) -> str:
    return Command("plaza", ("sync", *_get_profile_option(profile))).to_shell_command()


def format_add_command(entry: ProfileServer) -> str:
    """Return the command that stores a value on the user's computer. NAME and VALUE are placeholders."""
    name, options = entry.server.name, (*_get_profile_option(entry.profile), "--set", "NAME=VALUE")
    arguments = ("add", *options, "--", name) if name.startswith("-") else ("add", name, *options)
    return Command("plaza", arguments).to_shell_command()


def _get_profile_option(profile: Profile) -> tuple[str, ...]:
    return () if profile.is_default else ("--profile", profile.name)


def _build_selection(entry: ProfileServer, site_url: str) -> ServerSelection:
    disabled = entry.disabled_tools
    tools = [tool["name"] for tool in entry.tools] if disabled and entry.snapshot_id else None
    name = entry.key if entry.server.name.startswith("-") else entry.server.name
    command = Command("plaza", ("run", name, "--profile", entry.profile.name), {"PLAZA_URL": site_url})
    return ServerSelection(
        entry.release.data, entry.key, entry.connection_id, entry.values, disabled, tools, filter_command=command
    )
