"""Binds each stored secret to its recipient: the origin or package that the user gave it to."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from marketplace.client.api_client import is_loopback_url
from marketplace.client.secret_store import Record, SecretStore
from registry.hosts.connection_options import ConnectionOption
from registry.hosts.launch_specs import Remote
from registry.hosts.messages import ConfigError
from registry.hosts.package_names import normalize_name
from registry.hosts.secret_markers import replace_secret_markers
from registry.hosts.values import Values

# User information with a backslash is kept as part of the host, because URL parsers disagree about it.
_ORIGIN = re.compile(r"([^/?#]*)(?://(?:[^/?#\\]*@)?([^/?#]*))?")
_DEFAULT_PORTS = {"http:": ":80", "https:": ":443"}


def get_recipient(option: ConnectionOption, values: Values) -> str:
    """Return an origin, or a package and its index without the version. The result is stored: keep its format."""
    parts = []
    if package := option.package:
        parts.append(f"the {package.kind} package {normalize_name(package.kind, package.name)}")
        parts += [f"from {package.index_url}"] if package.index_url else []
    try:
        launch_spec = option.build_partial_launch_spec(values) if option.remote_template else None
    except ConfigError:
        return option.target
    if isinstance(launch_spec, Remote) and not (package and is_loopback_url(launch_spec.url)):
        parts.append(f"{'at ' if package else ''}{_get_origin(launch_spec.url)}")
    return " ".join(parts) or option.target


def _get_origin(url: str) -> str:
    match = _ORIGIN.match(replace_secret_markers(url, lambda variable: "<secret>").lower())
    assert match
    scheme, authority = match.groups()
    return f"{scheme}//{authority.removesuffix(_DEFAULT_PORTS.get(scheme, ''))}" if authority else scheme


@dataclass
class RecipientStore:
    """The records of one server whose names start with `prefix`, restricted to one recipient.

    The first record of an input has the input's name. A record for another recipient adds a space and a suffix.
    """

    store: SecretStore
    owner: str
    prefix: str
    find_recipient: Callable[[], str]  # Called on demand, since it may read the keyring.

    @cached_property
    def recipient(self) -> str:
        return self.find_recipient()

    def has_record(self, name: str) -> bool:
        """Whether the user has set this input, even to an empty value."""
        return self._find_record_name(name) is not None

    def has_value(self, name: str) -> bool:
        return self.store.has_value(self.owner, self._find_record_name(name) or "")

    def get_value(self, name: str) -> str:
        return self.store.get_value(self.owner, self._find_record_name(name) or "") or ""

    def get_metadata(self, name: str) -> Record:
        return self.store.get_metadata(self.owner, self._find_record_name(name) or "")

    def put_value(self, name: str, value: str, **metadata: Any) -> str:
        """Store `value` for this recipient only, and return its storage location."""
        previous_name = self._find_record_name(name)
        record_name = self.prefix + name
        if previous_name and self._get_recipients(previous_name) == [self.recipient]:
            record_name = previous_name
        elif self.store.has_record(self.owner, record_name):
            record_name += f" {os.urandom(4).hex()}"
        location = self.store.put_value(self.owner, record_name, value, recipients=[self.recipient], **metadata)
        if previous_name and previous_name != record_name:
            others = [other for other in self._get_recipients(previous_name) if other != self.recipient]
            self.store.update_metadata(self.owner, previous_name, recipients=others)
        return location

    def delete_values(self, name: str) -> None:
        """Delete the input's records for every recipient."""
        for record_name in self._list_record_names(name):
            self.store.delete_record(self.owner, record_name)

    def get_previous_recipient(self, name: str) -> str:
        """If the input has a value only for other recipients, return the latest of them; otherwise ""."""
        record_name = self._find_reusable_record_name(name)
        return (self._get_recipients(record_name) or ["an earlier version"])[-1] if record_name else ""

    def describe_change(self, name: str) -> str:
        previous = self.get_previous_recipient(name)
        return f"The stored {name} was saved for {previous}, but the server now uses {self.recipient}."

    def copy_previous_value(self, name: str) -> None:
        """Record the user's consent to send the value of the previous recipient to this one."""
        if record_name := self._find_reusable_record_name(name):
            metadata = self.store.get_metadata(self.owner, record_name)
            value = self.store.get_value(self.owner, record_name) or ""
            self.put_value(name, value, typed=metadata.get("typed", False), is_list=metadata.get("is_list", False))

    def _find_record_name(self, name: str) -> str | None:
        record_names = reversed(self._list_record_names(name))
        return next((key for key in record_names if self.recipient in self._get_recipients(key)), None)

    def _find_reusable_record_name(self, name: str) -> str | None:
        record_names = [key for key in self._list_record_names(name) if self.store.has_value(self.owner, key)]
        return record_names[-1] if record_names and not self.has_value(name) else None

    def _list_record_names(self, name: str) -> list[str]:
        return self.store.list_variants(self.owner, self.prefix + name)

    def _get_recipients(self, record_name: str) -> list[str]:
        return self.store.get_metadata(self.owner, record_name).get("recipients", [])
