"""Stores tokens and server secrets in the system keyring, or in a file with mode 0600 if there is no keyring."""

from contextlib import suppress
from typing import Any

from marketplace.client import system_keyring
from marketplace.client.exceptions import ClientError
from marketplace.client.state_directory import StateDirectory

TOKEN_RECORD = "token"
_STORAGE_FIELDS = {"value", "no_keyring", "keyring", "bus", "accounts"}

Record = dict[str, Any]


class SecretStore:
    """The secrets that belong to one site. `owner` is a server's name, or "" for the site itself.

    The file lists every secret, so that an existence check neither loads nor unlocks the keyring.
    """

    def __init__(self, state_directory: StateDirectory, site_url: str, is_dry_run: bool = False) -> None:
        self.state_directory, self.site_url, self.is_dry_run = state_directory, site_url, is_dry_run
        self._records = self._read_records()
        self._index: dict[str, dict[str, list[str]]] = {}
        self._indexed_records: object = None

    def has_record(self, owner: str, name: str) -> bool:
        """Whether there is a record, even one without a value."""
        return self._build_key(owner, name) in self._records

    def has_value(self, owner: str, name: str) -> bool:
        record = self._get_record(owner, name)
        return bool(record.get("value") or record.get("keyring"))

    def get_metadata(self, owner: str, name: str) -> Record:
        return {field: value for field, value in self._get_record(owner, name).items() if field not in _STORAGE_FIELDS}

    def update_metadata(self, owner: str, name: str, **metadata: Any) -> None:
        """In a dry run, the change is made in memory only."""
        key = self._build_key(owner, name)
        if self.is_dry_run:
            self._records[key] |= metadata
            return
        with self.state_directory.acquire_lock("secrets"):
            self._records = self._read_records()
            self._records[key] = self._records.get(key, {}) | metadata
            self.state_directory.write_record("secrets", self._records)

    def get_value(self, owner: str, name: str) -> str | None:
        record = self._get_record(owner, name)
        if "keyring" not in record:
            return record.get("value") or None
        value = system_keyring.read_value(record, self._build_key(owner, name), name)
        if value is None:
            # Another process may have replaced the value since the records were read.
            self._records = self._read_records()
            if self._get_record(owner, name) != record:
                return self.get_value(owner, name)
        return value

    def put_value(self, owner: str, name: str, value: str, **metadata: Any) -> str:
        """Store a secret and return its storage location. Raise ClientError if there is a keyring and it fails."""
        key = self._build_key(owner, name)
        location = system_keyring.find_keyring(self._get_last_keyring()) if value else None
        storage = system_keyring.write_value(location, key, name, value) if location else None
        previous = self._replace_record(key, metadata | (storage or {"value": value, "no_keyring": True}))
        if "keyring" in previous:
            # The new value is stored, and the previous keyring may be one that the user has disabled since.
            with suppress(ClientError):
                system_keyring.delete_value(previous, key, name)
        return "the system keyring" if storage else str(self.state_directory.path / "secrets.json")

    def delete_record(self, owner: str, name: str) -> None:
        key, record = self._build_key(owner, name), self._get_record(owner, name)
        if "keyring" in record:
            system_keyring.delete_value(record, key, name)
        if self.has_record(owner, name):
            self._replace_record(key, None)

    def list_records(self) -> list[tuple[str, str]]:
        """Return the owner and name of each secret of this site."""
        keys = (key.split(" ", 2) for key in self._records)
        return [(owner, name) for site_url, owner, name in keys if site_url == self.site_url]

    def has_owner(self, owner: str) -> bool:
        return owner in self._get_index()

    def list_variants(self, owner: str, name: str) -> list[str]:
        """Return the record names that equal `name` up to their first space, the most recently written last."""
        return self._get_index().get(owner, {}).get(name, [])

    def list_site_urls(self) -> set[str]:
        return {key.partition(" ")[0] for key in self._records}

    def move_values_to_keyring(self) -> None:
        """Move plain-text values into the keyring, if there is one. Plaza 0.1.0 wrote them when the keyring failed."""
        records = {key: record for key in self.list_records() if (record := self._get_record(*key)).get("value")}
        # Detection is slow, so it is skipped while nothing suggests that there is a keyring.
        may_have_keyring = self._get_last_keyring() or not all(record.get("no_keyring") for record in records.values())
        if not (records and may_have_keyring):
            return
        has_keyring = system_keyring.find_keyring(self._get_last_keyring()) is not None
        for (owner, name), record in records.items():
            if has_keyring or not record.get("no_keyring"):
                self.put_value(owner, name, record["value"], **self.get_metadata(owner, name))

    def _get_last_keyring(self) -> Record | None:
        return next((record for record in reversed(self._records.values()) if "keyring" in record), None)

    def _get_index(self) -> dict[str, dict[str, list[str]]]:
        """Map owners and base names to record names. It is rebuilt whenever `_records` has been replaced."""
        if self._indexed_records is not self._records:
            self._index, self._indexed_records = {}, self._records
            for owner, name in self.list_records():
                self._index.setdefault(owner, {}).setdefault(name.partition(" ")[0], []).append(name)
        return self._index

    def _build_key(self, owner: str, name: str) -> str:
        return f"{self.site_url} {owner} {name}"

    def _get_record(self, owner: str, name: str) -> Record:
        return self._records.get(self._build_key(owner, name), {})

    def _read_records(self) -> dict[str, Record]:
        return self.state_directory.read_record("secrets", raise_on_corruption=True)

    def _replace_record(self, key: str, record: Record | None) -> Record:
        """Return the previous record. None deletes it."""
        with self.state_directory.acquire_lock("secrets"):
            records = self._read_records()
            previous = records.pop(key, {})
            self._records = records if record is None else records | {key: record}
            self.state_directory.write_record("secrets", self._records)
        return previous
