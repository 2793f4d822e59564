"""Reads and writes values of any length in the system keyring. The library is imported on demand, as it is slow."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from marketplace.client.exceptions import ClientError

SERVICE = "plaza"
# Hosts start servers without this variable, and the keyring of a Linux desktop cannot be found without it.
BUS_VARIABLE = "DBUS_SESSION_BUS_ADDRESS"
BACKEND_VARIABLE = "PYTHON_KEYRING_BACKEND"
# Windows stores at most 1,280 UTF-16 code units in a credential, and a character takes up to two.
CHUNK_LENGTH = 600
_DISABLED_BACKEND = "keyring.backends.null.Keyring"
_ABSENT_BACKEND = "keyring.backends.fail.Keyring"

# The fields of a record of secrets.json: `keyring` (the backend's class), `bus`, and `accounts` (one for each chunk).
Location = dict[str, Any]


def find_keyring(last_used: Location | None) -> Location | None:
    """Return the keyring for a new secret, or None if this computer has none or the user has disabled it.

    A process started by cron or a host may detect no keyring although there is one, so `last_used` then applies.
    """
    import keyring

    with _translate_errors("be opened"):
        backend_class = type(keyring.get_keyring())
    backend_name = f"{backend_class.__module__}.{backend_class.__name__}"
    if backend_name == _DISABLED_BACKEND:
        return None
    if backend_name == _ABSENT_BACKEND:
        return last_used and {"keyring": last_used["keyring"], "bus": last_used.get("bus")}
    return {"keyring": backend_name, "bus": os.environ.get(BUS_VARIABLE)}


def read_value(location: Location, key: str, name: str) -> str | None:
    """Return None if any chunk is missing."""
    with _translate_errors(f"read {name}"):
        backend = _load_backend(location)
        chunks = [backend.get_password(SERVICE, account) for account in location.get("accounts", [key])]
    return None if None in chunks else "".join(chunks)


def write_value(location: Location, key: str, name: str, value: str) -> Location:
    """Write `value` under new accounts, so that a failure leaves the previous value of `key` intact."""
    version, offsets = os.urandom(4).hex(), range(0, len(value), CHUNK_LENGTH)
    chunks = {f"{key} {version}-{offset}": value[offset : offset + CHUNK_LENGTH] for offset in offsets}
    location = {**location, "accounts": list(chunks)}
    try:
        with _translate_errors(f"store {name}", *chunks.values()):
            backend = _load_backend(location)
            for account, chunk in chunks.items():
                backend.set_password(SERVICE, account, chunk)
                if backend.get_password(SERVICE, account) != chunk:
                    raise ValueError("it returned a different value")
    except ClientError as error:
        with suppress(ClientError):
            delete_value(location, key, name)
        hint = f"To store secrets in a file instead, set {BACKEND_VARIABLE}={_DISABLED_BACKEND}."
        raise ClientError(f"{error.message} {hint}") from None
    return location


def delete_value(location: Location, key: str, name: str) -> None:
    with _translate_errors(f"delete {name}"):
        backend = _load_backend(location)
        for account in location.get("accounts", [key]):
            if backend.get_password(SERVICE, account) is not None:
                backend.delete_password(SERVICE, account)


def _load_backend(location: Location) -> Any:
    from keyring.core import load_keyring

    if location.get("bus"):
        os.environ.setdefault(BUS_VARIABLE, location["bus"])
    return load_keyring(location["keyring"])


@contextmanager
def _translate_errors(action: str, *secrets: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each backend has its own exception classes.
        message = str(error)
        cause = message if message and not any(secret in message for secret in secrets) else type(error).__name__
        raise ClientError(f"The system keyring could not {action} ({cause}). Unlock it and try again.") from None
