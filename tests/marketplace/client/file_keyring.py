"""A file-backed keyring. Like a Linux desktop's keyring, it cannot be located without DBUS_SESSION_BUS_ADDRESS."""

import json
import os
from pathlib import Path

from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked, PasswordSetError

MAX_UTF16_BYTES = 2560  # as on Windows


class Keyring(KeyringBackend):
    # Selected only through PYTHON_KEYRING_BACKEND.
    priority = -1

    @property
    def path(self):
        return Path(os.environ["DBUS_SESSION_BUS_ADDRESS"])

    def read_passwords(self):
        if self.path.with_suffix(".locked").exists():
            raise KeyringLocked("The collection is locked")
        return json.loads(self.path.read_text()) if self.path.exists() else {}

    def get_password(self, service, username):
        return self.read_passwords().get(username)

    def set_password(self, service, username, password):
        if len(password.encode("utf-16-le")) > MAX_UTF16_BYTES:
            raise PasswordSetError("The value is too long")
        self.path.write_text(json.dumps(self.read_passwords() | {username: password}))

    def delete_password(self, service, username):
        self.path.write_text(
            json.dumps({key: value for key, value in self.read_passwords().items() if key != username})
        )
