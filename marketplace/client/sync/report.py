"""The result of a sync. The field names of these classes are the keys of the `--json` output."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import click

from marketplace.client.exceptions import ClientError
from marketplace.client.profile import PendingChange
from marketplace.client.sync.plan import EntryStatus
from marketplace.client.terminal import format_count
from registry.text import escape_for_terminal

_CHANGE_VERBS = {EntryStatus.ADDED: "add", EntryStatus.UPDATED: "update", EntryStatus.REMOVED: "remove"}
_SKIP_MESSAGES = {
    EntryStatus.EDITED: "Skipped entries that you edited: {}. Delete an entry to let sync manage it again.",
    EntryStatus.NAME_CONFLICT: "Skipped because you have entries with the same name: {}. Rename or delete yours.",
    EntryStatus.UNMANAGED: "Already present, but not written by sync: {}. Use --adopt to let sync manage them.",
    EntryStatus.OTHER_SOURCE: "Kept entries of another profile or site: {}. Use --only to replace them.",
}
_DIFF_COLORS = {"+": "green", "-": "red", "@": "cyan"}


@dataclass
class HostReport:
    id: str
    name: str
    file: str | None = None
    entries: dict[EntryStatus, list[str]] = field(default_factory=dict)
    backup: str | None = None
    diff: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    # For a host without a config file.
    link: str | None = None
    snippet: str | None = None

    @property
    def has_changes(self) -> bool:
        return any(status in self.entries for status in _CHANGE_VERBS)

    def format_summary(self, is_applied: bool) -> str:
        if self.error:
            return f"{self.name}: could not update {self.file}: {self.error}"
        if self.file is None:
            return f"{self.name}: has no config file that sync can edit"
        changes = [
            f"{status if is_applied else f'would {verb}'} {format_names(self.entries[status])}"
            for status, verb in _CHANGE_VERBS.items()
            if status in self.entries
        ]
        return f"{self.name}: {'; '.join(changes) or 'no changes'} ({self.file})"

    def format_lines(self, is_applied: bool) -> Iterator[str]:
        color = "red" if self.error else "green" if self.has_changes else None
        yield _format_line(self.format_summary(is_applied), color)
        if self.backup:
            yield _format_line(f"  Backup: {self.backup}")
        for status, message in _SKIP_MESSAGES.items():
            if status in self.entries:
                yield _format_line(f"  {message.format(format_names(self.entries[status]))}", "yellow")
        yield from (_format_line(f"  {note}", "yellow") for note in self.notes)
        yield from (_format_line(line, _DIFF_COLORS.get(line[:1])) for line in self.diff)
        yield from map(_format_line, (self.link or self.snippet or "").splitlines())


@dataclass
class SyncReport:
    site: str
    profile: str
    servers: int
    dry_run: bool
    hosts: list[HostReport] = field(default_factory=list)
    # These three are keyed by server name.
    pending: dict[str, PendingChange] = field(default_factory=dict)
    paused: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sync_command: str = ""  # Repeats this sync, to review the pending changes.

    def has_updates_since(self, previous: "SyncReport | None") -> bool:
        """Whether a file was changed, or there is a warning that `previous` does not have."""
        return not (previous and self._warnings <= previous._warnings) or any(host.has_changes for host in self.hosts)

    @property
    def _warnings(self) -> set[str]:
        entries = [(host.id, status, host.entries.get(status)) for host in self.hosts for status in _SKIP_MESSAGES]
        hosts = [(host.id, text) for host in self.hosts for text in (host.error, host.snippet) if text]
        servers = [*self.pending.items(), *self.paused.items(), *self.skipped.items(), *self.notes]
        return set(map(repr, [*entries, *hosts, *servers]))

    def format_lines(self) -> Iterator[str]:
        yield _format_line(f"Profile {self.profile} at {self.site}: {format_count(self.servers, 'server')}")
        for host in self.hosts:
            yield from host.format_lines(is_applied=not self.dry_run)
        notes = [f"{name} is paused. {reason}" for name, reason in self.paused.items()]
        notes += [f"{name or 'A server'} was skipped. {reason}" for name, reason in self.skipped.items()]
        yield from (_format_line(note, "yellow") for note in [*notes, *self.notes])
        for name, change in self.pending.items():
            yield from format_pending_change(name, change)
            hint = f"Approve the change at {change.url or self.site}, or run {self.sync_command} in a terminal."
            yield _format_line(f"  Your hosts still use the approved version. {hint}")


def raise_host_errors(hosts: list[HostReport]) -> None:
    if errors := [f"{host.name} ({host.error})" for host in hosts if host.error]:
        raise ClientError(f"Could not update the config file of {', '.join(errors)}.")


def format_pending_change(name: str, change: PendingChange) -> Iterator[str]:
    version = f" (version {change.version})" if change.version else ""
    yield _format_line(f"{name} has a change{version} that is pending your approval:", "yellow")
    yield from (_format_line(f"    {line}") for line in change.summary)


def format_names(names: list[str], limit: int = 8) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def _format_line(text: str, color: str | None = None) -> str:
    return click.style(escape_for_terminal(text), fg=color) if color else escape_for_terminal(text)
