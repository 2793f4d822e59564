"""Plans and applies the edit of one host's config file. Only entries that sync wrote are changed."""

import difflib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from marketplace.client.config_editors.base import Changes, ConfigDocument, EntryFields, add_final_newline
from marketplace.client.config_editors.config_file import ConcurrentWriteError, ConfigFile, open_document
from marketplace.client.exceptions import ClientError, ConfigFileError
from marketplace.client.managed_entries import EntrySource, ManagedEntry, ManagedEntryState
from marketplace.client.state_directory import StateDirectory, compute_digest
from marketplace.client.sync.entries import DesiredEntries
from registry.hosts import formats
from registry.hosts.base import Host

MAX_WRITE_ATTEMPTS = 5


class EntryStatus(StrEnum):
    ADDED = "added"
    UPDATED = "updated"
    REMOVED = "removed"
    EDITED = "edited"  # Written by sync and since modified by the user.
    NAME_CONFLICT = "taken"  # The user's own entry has the same key.
    UNMANAGED = "unclaimed"  # Identical to the desired entry, but not recorded as written by sync.
    OTHER_SOURCE = "elsewhere"  # Written for another profile or site.


@dataclass(frozen=True)
class SyncTask:
    host: Host
    path: Path
    source: EntrySource
    desired: DesiredEntries
    keep_other_profiles: bool = False
    remove_other_sites: bool = False
    adopt_identical: bool = False

    def can_replace(self, source: EntrySource) -> bool:
        is_replaced_profile = source.site_url == self.source.site_url and not self.keep_other_profiles
        return source == self.source or self.remove_other_sites or is_replaced_profile


class SyncPlan:
    """The changes that `task` makes to the file's current content. Creating a plan writes nothing."""

    def __init__(self, task: SyncTask, state_directory: StateDirectory) -> None:
        self.task, self.state_directory = task, state_directory
        self.file = ConfigFile(task.path)
        self.changes: dict[str, EntryFields | None] = {}
        self.statuses: dict[EntryStatus, list[str]] = defaultdict(list)
        self.backup_path: Path | None = None
        self._digest_cache_name = f"readings/{compute_digest(str(task.path))}"
        try:
            self._compute_changes()
        except RecursionError:
            raise ConfigFileError("the file is nested too deeply") from None

    def _compute_changes(self) -> None:
        self.old_state = ManagedEntryState.load_record(self.state_directory, self.task.path)
        self.new_state = new_state = ManagedEntryState(dict(self.old_state.entries), self.old_state.empty_section)
        for key, entry in self.task.desired.entries.items():
            self._plan_upsert(key, entry.fields)
        for key, managed_entry in self.old_state.entries.items():
            if key not in self.task.desired.entries:
                self._plan_removal(key, managed_entry)
        if self.changes and not self.document.section:
            new_state.empty_section = self.document.get_empty_state() if self.file.text.strip() else None
        self.new_document = self.document.apply_changes(self.changes, new_state.empty_section) if self.changes else None

    @cached_property
    def document(self) -> ConfigDocument:
        host, text = self.task.host, self.file.text
        if host.preamble and not text.strip():
            text = add_final_newline(text, "\n") + formats.render_document(host.preamble, host.format)
        return open_document(text, host.format, host.key_path[0], is_list=bool(host.name_field))

    def format_diff(self) -> list[str]:
        """The diff covers only the changed entries, because context lines may contain the user's API keys."""
        host, path = self.task.host, str(self.task.path)

        def render_lines(entries: Changes) -> list[str]:
            changed = {key: entry for key in self.changes if (entry := entries.get(key))}
            section = list(changed.values()) if host.name_field else changed
            return formats.render_document({host.key_path[0]: section}, host.format).splitlines() if changed else []

        old_lines = render_lines(self.document.entries) if self.changes else []
        return list(difflib.unified_diff(old_lines, render_lines(self.changes), path, path, lineterm=""))

    def is_current(self) -> bool:
        state = ManagedEntryState.load_record(self.state_directory, self.task.path)
        return state == self.old_state and ConfigFile(self.task.path).content == self.file.content

    def write_changes(self) -> None:
        path = self.task.path
        if self.new_document:
            content = self.file.encode_text(self.new_document.text)
            self.backup_path = self.file.create_backup(self.state_directory, self.task.host.id)
            self.old_state.merge_with(self.new_state).save_record(self.state_directory, path)
            try:
                self.file.replace_content(content)
            except ClientError:
                self.old_state.save_record(self.state_directory, path)
                raise
            self.cache_digests(content, _compute_entry_digests(self.new_document))
        self.new_state.save_record(self.state_directory, path)

    def cache_digests(self, content: bytes | None, digests: dict[str, str]) -> None:
        """Parsing YAML is slow, so its entries' `digests` are reused while the file has this `content`."""
        if self.task.host.format == "yaml":
            record = {"content": compute_digest(content), "digests": digests}
            if record != self._digest_cache:
                with suppress(ClientError):
                    self.state_directory.write_record(self._digest_cache_name, record)

    @cached_property
    def entry_digests(self) -> dict[str, str]:
        if self._digest_cache and self._digest_cache.get("content") == compute_digest(self.file.content):
            return self._digest_cache["digests"]
        return _compute_entry_digests(self.document)

    @cached_property
    def _digest_cache(self) -> dict:
        return self.state_directory.read_record(self._digest_cache_name)

    @cached_property
    def _commented_keys(self) -> set[str]:
        return self.document.find_commented_entries()

    def _is_unmodified(self, key: str, managed_entry: ManagedEntry) -> bool:
        return self.entry_digests[key] in managed_entry.digests and key not in self._commented_keys

    def _plan_upsert(self, key: str, fields: EntryFields) -> None:
        task, managed_entry, digest = self.task, self.old_state.entries.get(key), compute_digest(fields)
        status: EntryStatus | None
        if key not in self.entry_digests:
            status = EntryStatus.ADDED
        elif managed_entry and not task.can_replace(managed_entry.source):
            status = EntryStatus.OTHER_SOURCE
        elif self.entry_digests[key] == digest:
            is_managed = managed_entry or task.adopt_identical or key in task.desired.plaza_command_keys
            status = None if is_managed else EntryStatus.UNMANAGED
        elif managed_entry:
            status = EntryStatus.UPDATED if self._is_unmodified(key, managed_entry) else EntryStatus.EDITED
        else:
            status = EntryStatus.NAME_CONFLICT
        if status:
            self.statuses[status].append(key)
        if status in (EntryStatus.ADDED, EntryStatus.UPDATED):
            self.changes[key] = fields
        if status is None or key in self.changes:
            self.new_state.entries[key] = ManagedEntry(task.source, task.desired.server_names[key], [digest])

    def _plan_removal(self, key: str, managed_entry: ManagedEntry) -> None:
        skipped = self.task.desired.skipped
        if key not in self.entry_digests:
            del self.new_state.entries[key]
        elif not self.task.can_replace(managed_entry.source):
            self.statuses[EntryStatus.OTHER_SOURCE].append(key)
        elif managed_entry.server_name in skipped or "" in skipped:
            return
        elif self._is_unmodified(key, managed_entry):
            self.statuses[EntryStatus.REMOVED].append(key)
            self.changes[key] = None
            del self.new_state.entries[key]
        else:
            self.statuses[EntryStatus.EDITED].append(key)


def apply_plan(plan: SyncPlan) -> SyncPlan:
    """Return the plan that was applied, which is a new one if another process has written the file since `plan`."""
    if not plan.changes and plan.new_state == plan.old_state:
        plan.cache_digests(plan.file.content, plan.entry_digests)
        return plan
    with plan.state_directory.acquire_lock("sync"):
        for _ in range(MAX_WRITE_ATTEMPTS):
            if not plan.is_current():
                plan = SyncPlan(plan.task, plan.state_directory)
            with suppress(ConcurrentWriteError):
                plan.write_changes()
                return plan
    raise ConcurrentWriteError(f"another program modified the file during each of {MAX_WRITE_ATTEMPTS} attempts")


def _compute_entry_digests(document: ConfigDocument) -> dict[str, str]:
    digests = dict.fromkeys(entries := document.entries, "")
    for key, entry in entries.items():
        with suppress(RecursionError):  # Sync writes no entry that is nested so deeply.
            digests[key] = compute_digest(entry)
    return digests
