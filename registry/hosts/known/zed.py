from pathlib import PurePath

from registry.hosts.base import Host
from registry.hosts.launch_specs import HTTP, STDIO
from registry.hosts.platforms import MACOS, WINDOWS, Platform


class Zed(Host):
    id = "zed"
    name = "Zed"
    website = "https://zed.dev"
    features = ("tools", "prompts")
    transports = (STDIO, HTTP)
    format = "jsonc"
    key_path = ("context_servers",)
    project_config_path = ".zed/settings.json"

    def get_config_path(self, platform: Platform) -> PurePath:
        if platform.system == WINDOWS:
            return platform.app_data / "Zed" / "settings.json"
        return (
            (platform.home / ".config" if platform.system == MACOS else platform.xdg_config) / "zed" / "settings.json"
        )
