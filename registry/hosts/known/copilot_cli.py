from pathlib import PurePath

from registry.hosts.base import BRACED_VARIABLE_PATTERN, Host, HostConfigEntry, build_flags
from registry.hosts.launch_specs import HTTP, SSE, Command, Remote
from registry.hosts.platforms import Platform
from registry.protocol.json_types import Json


class CopilotCli(Host):
    id = "copilot-cli"
    name = "Copilot CLI"
    website = "https://github.com/features/copilot/cli"
    features = ("tools", "sampling")
    project_config_path = ".mcp.json"
    stdio_type = "local"
    remote_types = {HTTP: "http", SSE: "sse"}
    secret_reference_template = "${%s}"
    expansion_pattern = BRACED_VARIABLE_PATTERN + r"|\$[A-Za-z_]\w*"
    allowlist_field = "tools"

    def get_config_path(self, platform: Platform) -> PurePath:
        return (platform.get_env_path("COPILOT_HOME") or platform.home / ".copilot") / "mcp-config.json"

    def build_stdio_fields(self, key: str, command: Command) -> Json:
        return super().build_stdio_fields(key, command) | {"tools": ["*"]}

    def build_remote_fields(self, key: str, remote: Remote) -> Json:
        return super().build_remote_fields(key, remote) | {"tools": ["*"]}

    def build_add_argv(self, entry: HostConfigEntry) -> list[str]:
        fields = entry.fields
        if "url" in fields:
            headers = build_flags("--header", fields.get("headers", {}), ": ")
            return ["copilot", "mcp", "add", "--transport", fields["type"], *headers, entry.key, fields["url"]]
        env = build_flags("--env", fields.get("env", {}), "=")
        return ["copilot", "mcp", "add", entry.key, *env, "--", fields["command"], *fields["args"]]
