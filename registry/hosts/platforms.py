"""The operating system and environment that determine a host's config paths."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

MACOS, WINDOWS, LINUX = SYSTEMS = ("macOS", "Windows", "Linux")


@dataclass(frozen=True)
class Platform:
    system: str
    home: PurePath  # a concrete `Path` only for the current computer
    env: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def detect_current(cls) -> "Platform":
        return cls({"darwin": MACOS, "win32": WINDOWS}.get(sys.platform, LINUX), Path.home(), os.environ)

    @classmethod
    def create_generic(cls, system: str) -> "Platform":
        """Return a platform with symbolic paths, for display."""
        if system == WINDOWS:
            return cls(system, PureWindowsPath("%USERPROFILE%"), {"APPDATA": "%APPDATA%"})
        return cls(system, PurePosixPath("~"))

    def get_env_path(self, variable: str) -> PurePath | None:
        value = self.env.get(variable)
        return type(self.home)(value) if value else None

    @property
    def xdg_config(self) -> PurePath:
        return self.get_env_path("XDG_CONFIG_HOME") or self.home / ".config"

    @property
    def app_data(self) -> PurePath:
        if self.system == WINDOWS:
            return self.get_env_path("APPDATA") or self.home / "AppData" / "Roaming"
        return self.home / "Library" / "Application Support" if self.system == MACOS else self.xdg_config

    def has_path(self, path: PurePath) -> bool:
        return isinstance(path, Path) and os.path.exists(path)  # noqa: PTH110 (`Path.exists` raises on denied access)

    def find_paths(self, directory: PurePath | None, pattern: str) -> list[Path]:
        return sorted(directory.glob(pattern)) if isinstance(directory, Path) else []

    def has_executable(self, executable: str) -> bool:
        return bool(executable and shutil.which(executable, path=self.env.get("PATH", "")))
