from pathlib import PurePath

from registry.hosts.base import CMD_VARIABLE_PATTERN, Host, drop_empty
from registry.hosts.launch_specs import Command, Remote
from registry.hosts.platforms import Platform
from registry.protocol.json_types import Json
from registry.protocol.messages import gettext_noop


class Continue(Host):
    id = "continue"
    name = "Continue"
    website = "https://continue.dev"
    features = ("tools", "resources", "prompts")
    setup_help = gettext_noop("Add the mcpServers items to your config, or save the whole text as a project file.")
    format = "yaml"
    name_field = "name"
    preamble = {"name": "MCP servers", "version": "1.0.0", "schema": "v1"}
    project_config_path = ".continue/mcpServers/plaza.yaml"
    secret_reference_template = "${{ secrets.%s }}"
    secret_help = gettext_noop("Add these variables to the .env file in Continue’s config directory.")
    expansion_pattern = r"\$\{[^}]*\}*|" + CMD_VARIABLE_PATTERN

    def get_config_path(self, platform: Platform) -> PurePath:
        return (platform.get_env_path("CONTINUE_GLOBAL_DIR") or platform.home / ".continue") / "config.yaml"

    def build_stdio_fields(self, key: str, command: Command) -> Json:
        return {"name": key} | super().build_stdio_fields(key, command)

    def build_remote_fields(self, key: str, remote: Remote) -> Json:
        options = drop_empty(requestOptions=drop_empty(headers=remote.headers))
        return {"name": key, "type": remote.transport, "url": remote.url} | options
