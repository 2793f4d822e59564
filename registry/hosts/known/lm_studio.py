from pathlib import PurePath

from registry.hosts.base import Host, HostConfigEntry, InstallLink
from registry.hosts.formats import to_compact_json
from registry.hosts.platforms import Platform


class LMStudio(Host):
    id = "lm-studio"
    name = "LM Studio"
    website = "https://lmstudio.ai"

    def get_config_path(self, platform: Platform) -> PurePath:
        return platform.home / ".lmstudio" / "mcp.json"

    def build_entry_link(self, entry: HostConfigEntry) -> InstallLink:
        return InstallLink(f"lmstudio://add_mcp?name={entry.key}&config=", to_compact_json(entry.fields))
