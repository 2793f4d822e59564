from pathlib import PurePath

from registry.hosts.base import Host
from registry.hosts.launch_specs import STDIO
from registry.hosts.platforms import Platform
from registry.protocol.messages import gettext_noop

_MSIX_PATTERN = "Packages/Claude_*/LocalCache/Roaming/Claude"


class ClaudeDesktop(Host):
    id = "claude-desktop"
    name = "Claude Desktop"
    website = "https://claude.com/download"
    features = ("tools", "resources", "prompts", "roots")
    # An entry with a `url` can make it discard every server in the file.
    transports = (STDIO,)
    setup_help = gettext_noop("Open the file with Settings > Developer > Edit Config, and restart Claude afterwards.")

    def get_config_path(self, platform: Platform) -> PurePath:
        # An MSIX install reads a private copy of the roaming directory.
        copies = platform.find_paths(platform.get_env_path("LOCALAPPDATA"), _MSIX_PATTERN)
        return (copies[0] if copies else platform.app_data / "Claude") / "claude_desktop_config.json"
