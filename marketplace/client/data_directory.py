"""A server's persistent directory, and the copying of data that its package wrote into the npx cache."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from marketplace.client.environment import build_package_environment
from marketplace.client.exceptions import ClientError
from marketplace.client.state_directory import StateDirectory, compute_digest
from registry.files import write_atomically
from registry.hosts.connection_options import ConnectionOption
from registry.hosts.data_files import DATA_DIRECTORY_INPUT, DataFile, get_data_files
from registry.hosts.values import Value, Values, split_value

NPM_TIMEOUT_SECONDS = 20
_FILE_NAME = re.compile(r"(?:\./)?(\w[\w. -]*)")


def resolve_data_paths(
    state_directory: StateDirectory, server_name: str, option: ConnectionOption, values: Values
) -> dict[str, Value]:
    """Return `values` with the data directory filled in, and with each data file's bare name made absolute."""
    resolved, directory = dict(values), _get_directory(state_directory, server_name, values)
    if any(item.is_data_directory for item in option.inputs):
        resolved[DATA_DIRECTORY_INPUT] = str(directory)
    defaults = {item.name: item.default for item in option.inputs if not item.secret}
    for file in _list_data_files(option):
        # The package would resolve a relative path against its own directory in the cache.
        if match := _FILE_NAME.fullmatch(str(values.get(file.variable) or defaults.get(file.variable, ""))):
            resolved[file.variable] = str(directory / match[1])
    return resolved


def prepare_data_directory(
    state_directory: StateDirectory, server_name: str, option: ConnectionOption, values: Values
) -> list[str]:
    """Create the directory and copy cached data into it. `values` come from `resolve_data_paths`. Return notes."""
    directory, notes = _get_directory(state_directory, server_name, values), []
    try:
        if values.get(DATA_DIRECTORY_INPUT):
            directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        for file in _list_data_files(option):
            path = Path(str(values.get(file.variable) or directory / file.name))
            if option.package and path.parent == directory:
                with state_directory.acquire_lock("data"):
                    directory.mkdir(parents=True, exist_ok=True, mode=0o700)
                    notes += _copy_cached_file(state_directory, option.package.name, file, path)
    except OSError as error:
        raise ClientError(f"Cannot prepare the data directory {directory}: {error}.") from None
    return [f"{server_name}: {note}" for note in notes]


def _get_directory(state_directory: StateDirectory, server_name: str, values: Values) -> Path:
    """One directory for a server, shared by all profiles and hosts."""
    custom_paths = split_value(values.get(DATA_DIRECTORY_INPUT))
    name = f"{server_name.rpartition('/')[2][:50]}-{compute_digest(server_name)[:12]}".lower()
    return Path.home() / custom_paths[0].removeprefix("~/") if custom_paths else state_directory.path / "data" / name


def _list_data_files(option: ConnectionOption) -> tuple[DataFile, ...]:
    return get_data_files(option.package.kind, option.package.name) if option.package else ()


def _copy_cached_file(state_directory: StateDirectory, package: str, file: DataFile, destination: Path) -> list[str]:
    """Copy the newest cached file, unless `destination` has other data. No cached file is changed or reported twice.

    This repeats, because a host keeps writing to the cache until it restarts the server.
    """
    record_name = f"data-copies/{compute_digest(str(destination))}"
    stored = state_directory.read_record(record_name)
    record: dict[str, Any] = dict(stored) or {"digests": {}, "cache": _query_npm_cache(state_directory)}
    relative_paths = file.package_paths
    if destination.name != file.name:
        relative_paths = (str(PurePosixPath(relative_paths[0]).with_name(destination.name)),)
    sources = {
        path
        for cache in _list_npm_caches(record["cache"])
        for installation in cache.glob("_npx/*/node_modules")
        for relative_path in relative_paths
        if (path := installation / package / relative_path).is_file()
    }
    notes, is_copied = [], False
    for source in sorted(sources, key=lambda path: path.stat().st_mtime, reverse=True):
        content = source.read_bytes()
        if not content.strip() or (digest := compute_digest(content)) == record["digests"].get(str(source)):
            continue
        current = destination.read_bytes() if destination.exists() else b""
        is_unchanged_copy = record.get("copied") == [str(source), compute_digest(current)]
        if not is_copied and (not current or is_unchanged_copy):
            write_atomically(destination, content)
            record["copied"], is_copied = [str(source), digest], True
            notes.append(f"copied its data from {source} to {destination}.")
        elif current != content:
            notes.append(f"uses {destination}. Other data remains in {source}.")
        record["digests"] = record["digests"] | {str(source): digest}
    if record != stored:
        state_directory.write_record(record_name, record)
    return notes


def _list_npm_caches(configured_cache: str) -> Iterator[Path]:
    yield Path.home() / ".npm"
    if local_app_data := os.environ.get("LOCALAPPDATA"):
        yield Path(local_app_data, "npm-cache")
    variables = (value for name, value in os.environ.items() if name.upper() == "NPM_CONFIG_CACHE")
    yield from (Path(path) for path in (configured_cache, *variables) if path)


def _query_npm_cache(state_directory: StateDirectory) -> str:
    """Return the cache directory that npm is configured with, or "" if npm does not run."""
    import subprocess

    environment = build_package_environment(state_directory, "npx")
    with suppress(OSError, subprocess.SubprocessError):
        if npm := shutil.which("npm", path=environment["PATH"]):
            command = [npm, "config", "get", "cache"]
            output = subprocess.check_output(
                command, env=environment, cwd=Path.home(), stdin=subprocess.DEVNULL, timeout=NPM_TIMEOUT_SECONDS
            )
            return os.fsdecode(output).strip()
    return ""
