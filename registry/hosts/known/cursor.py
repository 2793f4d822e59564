from pathlib import PurePath

from registry.hosts.base import BRACED_VARIABLE_PATTERN, Host, HostConfigEntry, InstallLink
from registry.hosts.formats import to_compact_json
from registry.hosts.platforms import Platform


class Cursor(Host):
    id = "cursor"
    name = "Cursor"
    website = "https://cursor.com"
    features = ("tools", "prompts", "roots")
    project_config_path = ".cursor/mcp.json"
    secret_reference_template = "${env:%s}"
    expansion_pattern = BRACED_VARIABLE_PATTERN

    def get_config_path(self, platform: Platform) -> PurePath:
        return platform.home / ".cursor" / "mcp.json"

    def build_entry_link(self, entry: HostConfigEntry) -> InstallLink:
        url_prefix = f"cursor://anysphere.cursor-deeplink/mcp/install?name={entry.key}&config="
        return InstallLink(url_prefix, to_compact_json(entry.fields))
