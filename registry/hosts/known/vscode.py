from collections.abc import Sequence
from pathlib import PurePath
from urllib.parse import quote

from registry.hosts.base import BRACED_VARIABLE_PATTERN, FEATURES, Host, HostConfigEntry, InstallLink, drop_empty
from registry.hosts.formats import to_compact_json
from registry.hosts.launch_specs import HTTP, SSE
from registry.hosts.platforms import Platform
from registry.protocol.json_types import Json
from registry.protocol.messages import gettext_noop


def get_user_directory(platform: Platform) -> PurePath:
    if portable := platform.get_env_path("VSCODE_PORTABLE"):
        return portable / "user-data" / "User"
    return (platform.get_env_path("VSCODE_APPDATA") or platform.app_data) / "Code" / "User"


class VSCode(Host):
    id = "vscode"
    name = "VS Code"
    website = "https://code.visualstudio.com"
    features = FEATURES
    setup_help = gettext_noop("The command “MCP: Open User Configuration” opens the file of the current profile.")
    format = "jsonc"
    key_path = ("servers",)
    project_config_path = ".vscode/mcp.json"
    stdio_type = "stdio"
    remote_types = {HTTP: "http", SSE: "sse"}
    secret_reference_template = "${input:%s}"
    secret_help = gettext_noop("VS Code asks for these when the server first starts, and stores them securely.")
    expansion_pattern = BRACED_VARIABLE_PATTERN

    def get_config_path(self, platform: Platform) -> PurePath | None:
        return get_user_directory(platform) / "mcp.json"

    def build_document(self, entries: Sequence[HostConfigEntry]) -> Json:
        return super().build_document(entries) | self.build_prompts(entries)

    def build_entry_link(self, entry: HostConfigEntry) -> InstallLink:
        return InstallLink("vscode:mcp/install?" + quote(self._serialize_entry(entry), safe=""))

    def build_add_argv(self, entry: HostConfigEntry) -> list[str]:
        return ["code", "--add-mcp", self._serialize_entry(entry)]

    def build_prompts(self, entries: Sequence[HostConfigEntry]) -> Json:
        prompts = [
            {"type": "promptString", "id": variable, "description": f"{entry.key}: {item.name}", "password": True}
            for entry in entries
            for variable, item in entry.references.items()
        ]
        return drop_empty(inputs=prompts)

    def _serialize_entry(self, entry: HostConfigEntry) -> str:
        return to_compact_json({"name": entry.key} | entry.fields | self.build_prompts([entry]))
