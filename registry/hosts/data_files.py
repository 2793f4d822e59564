"""Persistent storage for packages that would otherwise write their data into the runner's cache."""

from dataclasses import dataclass

# A record requests a persistent directory by declaring a variable with this name.
DATA_DIRECTORY_INPUT = "persistent_data_directory"


@dataclass(frozen=True)
class DataFile:
    variable: str  # the environment variable that takes the file's absolute path
    name: str  # the file's name in the persistent directory
    package_paths: tuple[str, ...]  # default locations relative to the installed package, in order of precedence


# Keyed by (registryType, identifier), so that it applies to every record and pinned release of the package.
_DATA_FILES = {
    ("npm", "@modelcontextprotocol/server-memory"): (
        DataFile("MEMORY_FILE_PATH", "memory.jsonl", ("dist/memory.jsonl", "dist/memory.json")),
    ),
}


def get_data_files(registry_type: str, identifier: str) -> tuple[DataFile, ...]:
    return _DATA_FILES.get((registry_type, identifier), ())
