from pathlib import PurePath

from registry.hosts.base import BRACED_VARIABLE_PATTERN, Host, HostConfigEntry, build_flags
from registry.hosts.known.vscode import get_user_directory
from registry.hosts.launch_specs import HTTP, SSE
from registry.hosts.platforms import Platform

_SETTINGS_PATH = "settings/cline_mcp_settings.json"


class Cline(Host):
    id = "cline"
    name = "Cline"
    website = "https://cline.bot"
    features = ("tools", "resources")
    executable = "cline"
    stdio_type = "stdio"
    remote_types = {HTTP: "streamableHttp", SSE: "sse"}
    secret_reference_template = "${env:%s}"
    expansion_pattern = BRACED_VARIABLE_PATTERN

    def get_config_path(self, platform: Platform) -> PurePath:
        root = platform.get_env_path("CLINE_DIR") or platform.home / ".cline"
        data_directory = platform.get_env_path("CLINE_DATA_DIR") or root / "data"
        path = platform.get_env_path("CLINE_MCP_SETTINGS_PATH") or data_directory / _SETTINGS_PATH
        # An extension that has not migrated its settings reads only the legacy path.
        legacy_path = get_user_directory(platform) / "globalStorage" / "saoudrizwan.claude-dev" / _SETTINGS_PATH
        return legacy_path if platform.has_path(legacy_path) and not platform.has_path(path) else path

    def get_detection_paths(self, platform: Platform) -> list[PurePath]:
        return [self.get_config_path(platform).parent, platform.home / ".cline"]

    def build_add_argv(self, entry: HostConfigEntry) -> list[str]:
        fields = entry.fields
        if "url" not in fields:
            return []
        transport = "sse" if fields["type"] == "sse" else "http"
        headers = build_flags("--header", fields.get("headers", {}), ": ")
        return ["cline", "mcp", "install", entry.key, "--yes", "--transport", transport, fields["url"], *headers]
