import re
from pathlib import PurePath

from registry.hosts.base import BRACED_VARIABLE_PATTERN, CMD_VARIABLE_PATTERN, PLACEHOLDER_PATTERN, Host
from registry.hosts.known.vscode import get_user_directory
from registry.hosts.launch_specs import HTTP, SSE, Command
from registry.hosts.messages import ConfigError, format_excerpt
from registry.hosts.platforms import Platform
from registry.protocol.json_types import Json
from registry.protocol.messages import gettext_noop


class RooCode(Host):
    id = "roo-code"
    name = "Roo Code"
    website = "https://roocode.com"
    features = ("tools", "resources")
    project_config_path = ".roo/mcp.json"
    remote_types = {HTTP: "streamable-http", SSE: "sse"}
    secret_reference_template = "${env:%s}"
    expansion_pattern = BRACED_VARIABLE_PATTERN + "|" + CMD_VARIABLE_PATTERN
    denylist_field = "disabledTools"

    def get_config_path(self, platform: Platform) -> PurePath:
        return get_user_directory(platform) / "globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json"

    def get_detection_paths(self, platform: Platform) -> list[PurePath]:
        return [self.get_config_path(platform).parent.parent]

    def build_stdio_fields(self, key: str, command: Command) -> Json:
        # On Windows it runs commands through cmd.exe, where these characters would run code outside the container.
        for argument in command.args if command.command == "docker" else ():
            if re.search("[&|<>^\n]", PLACEHOLDER_PATTERN.sub("", argument)):
                template = gettext_noop("On Windows, Roo Code would run “%(text)s” as a separate command.")
                raise ConfigError(template, text=format_excerpt(argument))
        return super().build_stdio_fields(key, command)
