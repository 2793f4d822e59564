from pathlib import PurePath

from registry.hosts.base import BRACED_VARIABLE_PATTERN, Host, HostConfigEntry
from registry.hosts.formats import to_compact_json
from registry.hosts.launch_specs import HTTP, SSE
from registry.hosts.platforms import Platform


class ClaudeCode(Host):
    id = "claude-code"
    name = "Claude Code"
    website = "https://claude.com/product/claude-code"
    features = ("tools", "resources", "prompts", "roots")
    project_config_path = ".mcp.json"
    executable = "claude"
    stdio_type = "stdio"
    remote_types = {HTTP: "http", SSE: "sse"}
    secret_reference_template = "${%s}"
    expansion_pattern = BRACED_VARIABLE_PATTERN

    def get_config_path(self, platform: Platform) -> PurePath:
        return (platform.get_env_path("CLAUDE_CONFIG_DIR") or platform.home) / ".claude.json"

    def get_detection_paths(self, platform: Platform) -> list[PurePath]:
        return [self.get_config_path(platform), platform.get_env_path("CLAUDE_CONFIG_DIR") or platform.home / ".claude"]

    def build_add_argv(self, entry: HostConfigEntry) -> list[str]:
        return ["claude", "mcp", "add-json", "--scope", "user", entry.key, to_compact_json(entry.fields)]
