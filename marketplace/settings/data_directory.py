"""The directory that contains a site's SQLite database, secret key and search index."""

import secrets
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock
from registry.files import write_atomically

SECRET_KEY_FILE_NAME = "secret-key"


def get_or_create_secret_key(directory: Path) -> str:
    """The lock makes processes that start concurrently use the same key."""
    file = directory / SECRET_KEY_FILE_NAME
    with FileLock(directory / f"{SECRET_KEY_FILE_NAME}.lock"):
        if not file.exists():
            store_secret_key(directory, secrets.token_urlsafe(48))
        return file.read_text().strip()


def store_secret_key(directory: Path, key: str) -> None:
    write_atomically(directory / SECRET_KEY_FILE_NAME, key.encode())


def ensure_directory(directory: Path) -> Path:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"PLAZA_DATA_DIR: cannot use {directory}: {error.strerror}") from error
    return directory.resolve()
