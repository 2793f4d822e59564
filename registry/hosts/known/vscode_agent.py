"""VS Code hides a server that prompts for a secret from its Copilot agent, so these entries use variables."""

from collections.abc import Sequence

from registry.hosts.base import Host, HostConfigEntry
from registry.hosts.known.vscode import VSCode
from registry.hosts.platforms import Platform
from registry.protocol.json_types import Json


class VSCodeAgent(VSCode):
    id = "vscode-agent"
    name = "VS Code (Copilot agent)"
    secret_reference_template = "${env:%s}"
    secret_help = Host.secret_help

    def get_config_path(self, platform: Platform) -> None:
        """`plaza sync` writes the `vscode` host's file, which contains no prompts."""

    def build_prompts(self, entries: Sequence[HostConfigEntry]) -> Json:
        return {}
