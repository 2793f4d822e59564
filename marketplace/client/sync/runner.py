"""`plaza sync`: fetch the profile, collect its secrets, and update each host."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

import click

from marketplace.client.api_client import SiteClient
from marketplace.client.data_directory import prepare_data_directory
from marketplace.client.default_site import save_default_site
from marketplace.client.environment import save_environment
from marketplace.client.exceptions import ClientError, RequestRejectedError, SiteUnavailableError
from marketplace.client.host_settings import HostSettings, SyncMode, load_host_settings, save_host_settings
from marketplace.client.input_values import prompt_for_values, set_values
from marketplace.client.managed_entries import EntrySource
from marketplace.client.profile import Profile, fetch_profile, refresh_cached_capabilities
from marketplace.client.secret_store import TOKEN_RECORD, SecretStore
from marketplace.client.secret_upgrade import bind_site_secrets
from marketplace.client.state_directory import StateDirectory, compute_digest
from marketplace.client.suggestions import CommandFormatter, build_sync_options
from marketplace.client.sync import entries
from marketplace.client.sync.batch import WriteBatch, parse_host_ids
from marketplace.client.sync.entries import DesiredEntries, ResolvedServer
from marketplace.client.sync.plan import SyncTask
from marketplace.client.sync.report import HostReport, SyncReport, format_names, format_pending_change
from marketplace.client.sync.secret_prompts import collect_secrets, describe_missing_secrets
from marketplace.client.sync.secret_reuse import confirm_reuse, describe_blocked_inputs
from marketplace.client.terminal import print_notice, prompt_yes_no
from registry.hosts.base import Host
from registry.hosts.loader import load_hosts
from registry.hosts.platforms import Platform


@dataclass(frozen=True)
class SyncOptions:
    profile: str
    is_profile_explicit: bool  # False if `profile` is the default of --profile.
    host_ids: Sequence[str]
    dry_run: bool
    mode: SyncMode | None  # None keeps each host's stored mode.
    keep_other_profiles: bool
    remove_other_sites: bool
    adopt_identical: bool
    reprompt_servers: Sequence[str]
    reuse_secrets: Sequence[str]
    can_prompt: bool  # For secrets and missing values.
    confirm: bool = False  # Prompt before files are written, and for each pending change.
    is_repeat: bool = False  # A later iteration of --watch, which must not undo the user's other syncs.


@dataclass(frozen=True)
class SyncTarget:
    host: Host
    path: PurePath | None
    old_settings: HostSettings | None
    settings: HostSettings

    @property
    def previous_profile(self) -> str:
        """The profile of the host's last sync if it is another profile of the same site, or ""."""
        old_source, source = (self.old_settings or self.settings).source, self.settings.source
        return old_source.profile if old_source.site_url == source.site_url and old_source != source else ""


class SyncRunner:
    """One sync. The constructor fetches the profile and prompts for what it lacks; `run` updates the hosts."""

    def __init__(self, state_directory: StateDirectory, site: SiteClient, options: SyncOptions) -> None:
        self.state_directory, self.site, self.options = state_directory, site, options
        self.selected_hosts = parse_host_ids(options.host_ids)
        self.store = SecretStore(state_directory, site.url, options.dry_run)
        bind_site_secrets(self.store)
        self.profile = profile = self._prepare_profile()
        self.commands = CommandFormatter(state_directory, site.url, profile.name)
        # A later iteration of --watch skips the hosts that have switched profiles, and so must its suggested commands.
        if not options.is_repeat:
            sync_options = build_sync_options([host.id for host in self.selected_hosts], options.keep_other_profiles)
            self.commands = replace(self.commands, sync_options=sync_options)
        self.report = SyncReport(site.url, profile.name, len(profile.servers), options.dry_run)

    def run(self) -> SyncReport:
        options, profile, report = self.options, self.profile, self.report
        report.pending = {server.name: server.pending_change for server in profile.servers if server.pending_change}
        report.paused = {server.name: server.pause_reason for server in profile.servers if server.pause_reason}
        if profile.token_warning:
            report.notes.append(profile.token_warning)
        targets, batch = list(self._select_targets()), WriteBatch(self.state_directory, options.dry_run)
        for target, desired in list(self._build_desired_entries(targets)):
            host, path = target.host, target.path
            notes = list(self._describe_target(target, desired))
            report.hosts.append(host_report := HostReport(host.id, host.name, str(path) if path else None, notes=notes))
            if path:
                flags = options.keep_other_profiles, options.remove_other_sites, options.adopt_identical
                batch.add_task(SyncTask(host, Path(path), target.settings.source, desired, *flags), host_report)
            elif desired.entries:
                self._add_manual_config(target, desired, host_report)
        if not options.dry_run:
            batch.write_files(options.confirm)
            for target, host_report in zip(targets, report.hosts, strict=True):
                if target.settings != target.old_settings and not host_report.error:
                    save_host_settings(self.state_directory, target.path or target.host.id, target.settings)
        report.sync_command = self.commands.format_sync() if report.pending else ""
        return report

    def _prepare_profile(self) -> Profile:
        state_directory, site, options = self.state_directory, self.site, self.options
        profile = fetch_profile(state_directory, site, options.profile, update_cache=not options.dry_run)
        if options.confirm and _confirm_pending_changes(site, profile):
            profile = fetch_profile(state_directory, site, options.profile)
        if not options.dry_run:
            save_default_site(state_directory, site.url)
            approved_names = {profile.get_server(name).name for name in options.reuse_secrets}
            confirm_reuse(profile, self.store, approved_names, options.can_prompt)
            if options.can_prompt and _prompt_for_missing_values(site, self.store, profile):
                profile = fetch_profile(state_directory, site, options.profile)
        return profile

    def _select_targets(self) -> Iterator[SyncTarget]:
        options, profile, notes, platform = self.options, self.profile, self.report.notes, Platform.detect_current()
        hosts = self.selected_hosts or [host for host in load_hosts().values() if host.is_installed(platform)]
        if not hosts:
            notes.append(f"No installed host was found. Select one with --host: {', '.join(load_hosts())}.")
        elif not profile.servers:
            add_command = self.commands.format_command("add", operand="NAME")
            notes.append(f"The profile is empty. Add servers at {profile.site_url}, or with {add_command}.")
        # Neither --watch nor a bare `plaza sync` of an empty default profile is a request to switch profiles.
        is_bare_and_empty = not (options.is_profile_explicit or options.remove_other_sites or profile.servers)
        can_switch = options.keep_other_profiles or not (options.is_repeat or is_bare_and_empty)
        for host in hosts:
            path = host.get_config_path(platform)
            old_settings = load_host_settings(self.state_directory, path or host.id)
            mode = options.mode or (old_settings.mode if old_settings else SyncMode.DIRECT)
            target = SyncTarget(host, path, old_settings, HostSettings(EntrySource(self.site.url, profile.name), mode))
            if can_switch or not target.previous_profile:
                yield target
            else:
                command = CommandFormatter(self.state_directory, self.site.url, target.previous_profile).format_sync()
                notes.append(f"{host.name} still uses the profile {target.previous_profile}. Sync it with {command}.")

    def _build_desired_entries(self, targets: list[SyncTarget]) -> Iterator[tuple[SyncTarget, DesiredEntries]]:
        state_directory, site, profile, report = self.state_directory, self.site, self.profile, self.report
        servers, report.skipped = entries.resolve_servers(profile, self.store, self.commands)
        reprompt_names = {profile.get_server(name).name for name in self.options.reprompt_servers}
        direct_hosts = [target.host for target in targets if target.settings.mode == SyncMode.DIRECT]
        if not self.options.dry_run:
            servers = self._prepare_servers(servers, reprompt_names)
            if len(direct_hosts) < len(targets):
                self._prepare_gateway()
        report.notes += describe_blocked_inputs(profile, self.store, self.commands)
        report.notes += describe_missing_secrets(servers, self.commands)
        tools = {}
        if any(host.allowlist_field for host in direct_hosts):
            tools = entries.fetch_tool_names(state_directory, site, profile, update_cache=not self.options.dry_run)
        for target in targets:
            if (mode := target.settings.mode) == SyncMode.DIRECT:
                desired = entries.build_server_entries(target.host, servers, profile, tools)
                desired.skipped |= report.skipped
            else:
                desired = entries.build_gateway_entry(target.host, profile, state_directory, mode == SyncMode.LAZY)
            yield target, desired

    def _prepare_servers(self, servers: list[ResolvedServer], reprompt_names: set[str]) -> list[ResolvedServer]:
        """Store secrets and create data directories. If a directory fails, its server keeps its entry and data."""
        state_directory, options, report = self.state_directory, self.options, self.report
        save_environment(state_directory, is_complete=options.can_prompt)
        try:
            self.store.move_values_to_keyring()
        except ClientError as error:
            report.notes.append(f"Some secrets remain in {state_directory.path / 'secrets.json'}. {error.message}")
        report.notes += collect_secrets(servers, options.can_prompt, reprompt_names, options.is_repeat)
        for resolved in servers:
            name = resolved.server.name
            try:
                report.notes += prepare_data_directory(state_directory, name, resolved.option, resolved.values)
            except ClientError as error:
                report.skipped[name] = error.message
        return [resolved for resolved in servers if resolved.server.name not in report.skipped]

    def _prepare_gateway(self) -> None:
        """A host starts the gateway without PLAZA_TOKEN, and possibly while the site is down."""
        refresh_cached_capabilities(self.state_directory, self.site, self.profile)
        if (token := self.site.token) and token != self.store.get_value("", TOKEN_RECORD):
            location = self.store.put_value("", TOKEN_RECORD, token)
            self.report.notes.append(f"The gateway requires the token, so it was saved in {location}.")

    def _describe_target(self, target: SyncTarget, desired: DesiredEntries) -> Iterator[str]:
        if target.previous_profile and not self.options.keep_other_profiles:
            yield f"This profile replaces {target.previous_profile}. Use --keep to have both."
        if target.settings.mode != SyncMode.DIRECT and self.options.mode is None:
            yield "This host still uses the gateway. Use --no-gateway to write one entry per server."
        for name, reason in desired.skipped.items():
            if name not in self.report.skipped:
                yield f"{name or 'The gateway'} was skipped. {reason}"
        keys_by_note = defaultdict(list)
        for key, entry in desired.entries.items():
            for note in entry.notes:
                keys_by_note[str(note)].append(key)
        yield from (f"{format_names(keys)}: {note}" for note, keys in keys_by_note.items())

    def _add_manual_config(self, target: SyncTarget, desired: DesiredEntries, report: HostReport) -> None:
        """Report the link or snippet of a host without a config file, if --host selects it or the snippet changed."""
        host, host_entries = target.host, list(desired.entries.values())
        snippet, record_name = host.render_config(host_entries), f"handed/{host.id}"
        record = {"digest": compute_digest(snippet)}
        if target.old_settings and not self.selected_hosts and self.state_directory.read_record(record_name) == record:
            command = replace(self.commands, sync_options=("--host", host.id)).format_sync()
            report.notes = [f"No changes. To show its configuration again, run {command}."]
            return
        link = host.get_install_link(host_entries)
        report.link, report.snippet = link.url if link else None, snippet
        report.notes.append(host.setup_help)
        if target.settings.mode == SyncMode.DIRECT:
            report.notes.append("Use --gateway to add a single entry that stays up to date with the profile.")
        if not self.options.dry_run:
            self.state_directory.write_record(record_name, record)


def watch_profile(
    state_directory: StateDirectory, site: SiteClient, options: SyncOptions, interval_seconds: float
) -> Iterator[SyncReport]:
    """Sync every `interval_seconds`, and yield each report that has changes or new warnings."""
    previous_report, error_message = None, ""
    while True:
        try:
            report = SyncRunner(state_directory, site, options).run()
            if report.has_updates_since(previous_report):
                yield report
            previous_report, error_message = report, ""
            if not options.dry_run:
                options = replace(
                    options, mode=None, is_repeat=True, can_prompt=False, reprompt_servers=(), reuse_secrets=()
                )
        except SiteUnavailableError as error:
            if error.message != error_message:
                print_notice(f"{error.message} Nothing was changed; still watching.")
            previous_report, error_message = None, error.message
        time.sleep(interval_seconds)


def _confirm_pending_changes(site: SiteClient, profile: Profile) -> bool:
    """Prompt for each pending change, and return whether the user approved any."""
    has_approvals = False
    for server in profile.servers:
        if server.pending_change:
            click.echo("\n".join(format_pending_change(server.name, server.pending_change)), err=True)
            if prompt_yes_no("  Approve this change?"):
                has_approvals = True
                try:
                    site.approve_change(profile.name, server.name, server.pending_change.id)
                except RequestRejectedError as error:
                    print_notice(f"  Not approved: {error.message}")
    return has_approvals


def _prompt_for_missing_values(site: SiteClient, store: SecretStore, profile: Profile) -> bool:
    """Return whether the user entered any value."""
    has_values = False
    for server in profile.servers:
        if not server.pause_reason and (values := prompt_for_values(server, store)):
            has_values = True
            try:
                for note in set_values(site, store, server, values):
                    print_notice(f"  {note}")
            except ClientError as error:
                print_notice(f"  Not saved: {error.message}")
    return has_values
