from pathlib import PurePath

from registry.hosts.base import Host, HostConfigEntry, build_flags, drop_empty
from registry.hosts.launch_specs import Command, Remote
from registry.hosts.platforms import Platform
from registry.protocol.json_types import Json


class OpenCode(Host):
    id = "opencode"
    name = "OpenCode"
    website = "https://opencode.ai"
    features = ("tools", "resources", "prompts")
    format = "jsonc"
    key_path = ("mcp",)
    project_config_path = "opencode.json"
    executable = "opencode"
    secret_reference_template = "{env:%s}"
    expansion_pattern = r"\{(env|file):[^}]*\}?"

    def get_config_path(self, platform: Platform) -> PurePath:
        # OPENCODE_CONFIG names an additional file, often a project's. This one is always read.
        jsonc_path = platform.xdg_config / "opencode" / "opencode.jsonc"
        return jsonc_path if platform.has_path(jsonc_path) else jsonc_path.with_suffix(".json")

    def build_stdio_fields(self, key: str, command: Command) -> Json:
        return {"type": "local", "command": command.argv} | drop_empty(environment=command.env)

    def build_remote_fields(self, key: str, remote: Remote) -> Json:
        # With an Authorization header, HTTP 401 should be reported, and not start OAuth in the browser.
        oauth = {"oauth": False} if "authorization" in map(str.lower, remote.headers) else {}
        return {"type": "remote", "url": remote.url} | oauth | drop_empty(headers=remote.headers)

    def build_add_argv(self, entry: HostConfigEntry) -> list[str]:
        if "url" not in entry.fields:
            return []
        headers = build_flags("--header", entry.fields.get("headers", {}), "=")
        return ["opencode", "mcp", "add", entry.key, "--url", entry.fields["url"], *headers]
