"""A host's config file: read once, backed up, and replaced only if no other process has modified it."""

import codecs
import os
import stat
from datetime import UTC, datetime
from pathlib import Path

from marketplace.client.config_editors.base import ConfigDocument
from marketplace.client.exceptions import ClientError, ConfigFileError
from marketplace.client.state_directory import StateDirectory, compute_digest
from registry.files import open_atomically

MAX_FILE_BYTES = 256 * 1024 * 1024
# Claude Code keeps its history in its JSON file. TOML and YAML files contain only settings, and parse more slowly.
MAX_TOML_OR_YAML_LENGTH = 4 * 1024 * 1024
RECENT_BACKUP_COUNT = 10


class ConcurrentWriteError(ClientError):
    """Another program wrote the file after it was read."""


def open_document(text: str, file_format: str, key: str, is_list: bool = False) -> ConfigDocument:
    """Each editor is imported on demand, since most syncs need none."""
    if file_format in ("toml", "yaml") and len(text) > MAX_TOML_OR_YAML_LENGTH:
        raise ConfigFileError(f"the file is larger than {MAX_TOML_OR_YAML_LENGTH >> 20} MiB")
    if file_format == "toml":
        from marketplace.client.config_editors.toml_editor import TomlDocument

        return TomlDocument(text, key, is_list)
    if file_format == "yaml":
        from marketplace.client.config_editors.yaml_editor import YamlDocument

        return YamlDocument(text, key, is_list)
    from marketplace.client.config_editors.json_editor import JsonDocument

    return JsonDocument(text, key, is_list)


class ConfigFile:
    """`content` is None if the file does not exist. Symlinks are followed and preserved."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.real_path = Path(os.path.realpath(path))
        self.content = self._read_content()

    @property
    def text(self) -> str:
        try:
            return (self.content or b"").decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise ConfigFileError(f"line {line}: invalid UTF-8; save the file as UTF-8") from None

    def encode_text(self, text: str) -> bytes:
        return text.encode("utf-8-sig" if (self.content or b"").startswith(codecs.BOM_UTF8) else "utf-8")

    def create_backup(self, state_directory: StateDirectory, host_id: str) -> Path | None:
        """Keep the first backup and the latest `RECENT_BACKUP_COUNT` in `state_directory`."""
        if self.content is None:
            return None
        timestamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ")
        directory = f"backups/{host_id}-{compute_digest(str(self.real_path))[:8]}"
        backups = sorted((state_directory.path / directory).glob("*.bak"))
        # A write that fails repeatedly must not evict the older backups.
        if backups and backups[-1].read_bytes() == self.content:
            return backups[-1]
        backup = state_directory.write_bytes(f"{directory}/{timestamp}-{self.path.name}.bak", self.content)
        for old_backup in [*backups, backup][1:-RECENT_BACKUP_COUNT]:
            old_backup.unlink()
        return backup

    def replace_content(self, content: bytes) -> None:
        try:
            self.real_path.parent.mkdir(parents=True, exist_ok=True)
            file_stat = self.real_path.stat() if self.real_path.exists() else None
            # A rename would succeed without write permission, but the user removed that permission deliberately.
            if file_stat and not (file_stat.st_mode & 0o222 and os.access(self.real_path, os.W_OK)):
                raise ConfigFileError("the file is read-only")
            with open_atomically(self.real_path, original_stat=file_stat, before_replace=self._check_unchanged) as file:
                file.write(content)
        except OSError as error:
            raise ConfigFileError(f"cannot write the file: {error.strerror}") from None

    def _check_unchanged(self) -> None:
        if self._read_content() != self.content:
            raise ConcurrentWriteError("another program modified the file")

    def _read_content(self) -> bytes | None:
        try:
            file_stat = self.real_path.stat()
            if not stat.S_ISREG(file_stat.st_mode):
                raise ConfigFileError("the file is not a regular file")
            if file_stat.st_size > MAX_FILE_BYTES:
                raise ConfigFileError(f"the file is larger than {MAX_FILE_BYTES >> 20} MiB")
            return self.real_path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise ConfigFileError(f"cannot read the file: {error.strerror}") from None
