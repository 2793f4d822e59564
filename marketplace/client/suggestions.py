"""Formats the commands that messages suggest, so that each can be run as printed."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from marketplace.client.default_site import find_site_url
from marketplace.client.profile import DEFAULT_PROFILE
from marketplace.client.state_directory import StateDirectory
from registry.text import escape_for_terminal

_COMMANDS_WITH_PROFILE = {"add", "remove", "list", "sync", "run", "connect"}
_COMMANDS_WITH_SITE = _COMMANDS_WITH_PROFILE | {"search", "show"}


@dataclass(frozen=True)
class CommandFormatter:
    """Formats shell commands in backticks, with the options that select this profile, site and directory.

    `sync_options` limits a suggested sync. If it is None, the options are derived from each host's entries.
    """

    state_directory: StateDirectory
    site_url: str = ""
    profile: str = DEFAULT_PROFILE
    sync_options: tuple[str, ...] | None = None

    def format_command(
        self, command: str, *options: str, operand: str = "", variables: Mapping[str, str] | None = None
    ) -> str:
        """`operand` is a positional argument. `variables` maps each variable to set to the one that holds its value."""
        arguments = list(options)
        if command in _COMMANDS_WITH_PROFILE and self.profile != DEFAULT_PROFILE:
            arguments += ["--profile", self.profile]
        if command in _COMMANDS_WITH_SITE and self._needs_site_option:
            arguments += ["--site", self.site_url]
        if self.state_directory.is_from_option:
            arguments += ["--home", str(self.state_directory.path)]
        if operand:
            arguments = [*arguments, "--", operand] if operand.startswith("-") else [operand, *arguments]
        arguments = ["plaza", command, *arguments]
        if os.name == "nt":
            assignments = "".join(f"$env:{name}=$env:{source}; " for name, source in (variables or {}).items())
            return f"`{assignments}{subprocess.list2cmdline(arguments)}`"
        assignments = "".join(f'{name}="${source}" ' for name, source in (variables or {}).items())
        return f"`{assignments}{shlex.join(arguments)}`"

    def format_login(self) -> str:
        return self.format_command("login", operand=self.site_url or "URL")

    def format_sync(self, *options: str, variables: Mapping[str, str] | None = None) -> str:
        host_options = self._derived_sync_options if self.sync_options is None else self.sync_options
        return self.format_command("sync", *options, *host_options, variables=variables)

    def format_sync_hint(self) -> str:
        return escape_for_terminal(f"Run {self.format_sync()} to update your hosts.")

    def format_reuse_hint(self, server_key: str) -> str:
        return f"To send it there, run {self.format_sync('--reuse-secrets', server_key)}."

    @cached_property
    def _needs_site_option(self) -> bool:
        """A host passes --home and --site, and the PLAZA_URL of the user's shell is then unknown."""
        login_url = self.state_directory.read_record("login").get("url", self.site_url)
        if self.state_directory.is_from_option or self.site_url != login_url:
            return bool(self.site_url)
        return bool(self.site_url) and self.site_url != find_site_url(self.state_directory)

    @cached_property
    def _derived_sync_options(self) -> tuple[str, ...]:
        """Select the hosts that use this profile, and keep the entries of other profiles in them."""
        from marketplace.client.host_settings import load_host_settings
        from marketplace.client.managed_entries import ManagedEntryState
        from registry.hosts.loader import load_hosts
        from registry.hosts.platforms import Platform

        platform, profiles_by_host = Platform.detect_current(), {}
        for host in load_hosts().values():
            path = host.get_config_path(platform)
            entries = ManagedEntryState.load_record(self.state_directory, path).entries if path else {}
            sources = [entry.source for entry in entries.values()]
            if settings := load_host_settings(self.state_directory, path or host.id):
                sources.append(settings.source)
            profiles_by_host[host.id] = {source.profile for source in sources if source.site_url == self.site_url}
        installed_ids = [host.id for host in load_hosts().values() if host.is_installed(platform)]
        host_ids = [host_id for host_id, names in profiles_by_host.items() if self.profile in names] or installed_ids
        keep_other_profiles = any(profiles_by_host[host_id] - {self.profile} for host_id in host_ids)
        return build_sync_options([] if host_ids == installed_ids else host_ids, keep_other_profiles)


def build_sync_options(host_ids: Iterable[str], keep_other_profiles: bool) -> tuple[str, ...]:
    options = tuple(argument for host_id in host_ids for argument in ("--host", host_id))
    return (*options, "--keep") if keep_other_profiles else options
