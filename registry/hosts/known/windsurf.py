from pathlib import PurePath

from registry.hosts.base import BRACED_VARIABLE_PATTERN, Host
from registry.hosts.platforms import Platform


class Windsurf(Host):
    id = "windsurf"
    name = "Windsurf"
    website = "https://windsurf.com"
    url_field = "serverUrl"
    secret_reference_template = "${env:%s}"
    expansion_pattern = BRACED_VARIABLE_PATTERN
    denylist_field = "disabledTools"

    def get_config_path(self, platform: Platform) -> PurePath:
        return platform.home / ".codeium" / "windsurf" / "mcp_config.json"
