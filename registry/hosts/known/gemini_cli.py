from pathlib import PurePath

from registry.hosts.base import BRACED_VARIABLE_PATTERN, CMD_VARIABLE_PATTERN, Host
from registry.hosts.launch_specs import HTTP, SSE
from registry.hosts.platforms import Platform
from registry.protocol.messages import gettext_noop


class GeminiCli(Host):
    id = "gemini-cli"
    name = "Gemini CLI"
    website = "https://geminicli.com"
    features = ("tools", "prompts")
    setup_help = gettext_noop("Edit the file manually: “gemini mcp add” writes your other servers’ secrets into it.")
    format = "jsonc"
    project_config_path = ".gemini/settings.json"
    executable = "gemini"
    remote_types = {HTTP: "http", SSE: "sse"}
    secret_reference_template = "${%s}"
    expansion_pattern = BRACED_VARIABLE_PATTERN + r"|\$\w+|" + CMD_VARIABLE_PATTERN
    denylist_field = "excludeTools"

    def get_config_path(self, platform: Platform) -> PurePath:
        return (platform.get_env_path("GEMINI_CLI_HOME") or platform.home) / ".gemini" / "settings.json"
