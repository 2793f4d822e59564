"""The record of which entries of a config file sync wrote, and for which site and profile."""

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple, Self

from marketplace.client.config_editors.base import EmptySectionState
from marketplace.client.state_directory import StateDirectory, compute_digest


class EntrySource(NamedTuple):
    site_url: str
    profile: str


class ManagedEntry(NamedTuple):
    source: EntrySource
    server_name: str
    digests: list[str]  # One digest, or the old and the new one during a write, since a crash may leave either entry.


@dataclass
class ManagedEntryState:
    entries: dict[str, ManagedEntry] = field(default_factory=dict)
    empty_section: EmptySectionState | None = None

    @classmethod
    def load_record(cls, state_directory: StateDirectory, path: PurePath) -> Self:
        """Without a valid record no entry is managed, so sync deletes nothing."""
        record = state_directory.read_record(_get_record_name(path))
        try:
            entries = {
                key: ManagedEntry(EntrySource(*source), server_name, list(digests))
                for key, (source, server_name, digests) in record["entries"].items()
            }
            return cls(entries, EmptySectionState(*record["vacancy"]) if record["vacancy"] else None)
        except (KeyError, TypeError, ValueError, AttributeError):
            return cls()

    def save_record(self, state_directory: StateDirectory, path: PurePath) -> None:
        record = {"file": str(path), "entries": self.entries, "vacancy": self.empty_section}
        state_directory.write_record(_get_record_name(path), record)

    def merge_with(self, new_state: Self) -> Self:
        """Return a state that is valid both before and after the config file is replaced."""
        entries = dict(self.entries)
        for key, entry in new_state.entries.items():
            old_digests = entries[key].digests if key in entries else []
            entries[key] = entry._replace(digests=list(dict.fromkeys(old_digests + entry.digests)))
        return type(self)(entries, new_state.empty_section)


def _get_record_name(path: PurePath) -> str:
    return f"written/{compute_digest(str(path))}"
