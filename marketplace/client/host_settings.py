"""The profile and mode of each host's last sync, which a later sync without options must preserve."""

from enum import StrEnum
from pathlib import PurePath
from typing import NamedTuple

from marketplace.client.managed_entries import EntrySource
from marketplace.client.state_directory import StateDirectory, compute_digest

HostKey = PurePath | str  # The host's config file, or its ID if it has none.


class SyncMode(StrEnum):
    DIRECT = "direct"  # One entry per server.
    GATEWAY = "gateway"
    LAZY = "lazy"


class HostSettings(NamedTuple):
    source: EntrySource
    mode: SyncMode


def load_host_settings(state_directory: StateDirectory, key: HostKey) -> HostSettings | None:
    record = state_directory.read_record(_get_record_name(key))
    try:
        return HostSettings(EntrySource(*record["source"]), SyncMode(record["mode"]))
    except (KeyError, TypeError, ValueError):
        return None


def save_host_settings(state_directory: StateDirectory, key: HostKey, settings: HostSettings | None) -> None:
    state_directory.write_record(_get_record_name(key), settings._asdict() if settings else {})


def _get_record_name(key: HostKey) -> str:
    return f"choices/{compute_digest(str(key))}"
