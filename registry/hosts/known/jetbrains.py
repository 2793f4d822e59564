from pathlib import PurePath

from registry.hosts.base import Host
from registry.hosts.platforms import Platform
from registry.protocol.messages import gettext_noop


class JetBrains(Host):
    id = "jetbrains"
    name = "JetBrains"
    website = "https://www.jetbrains.com/ai/"
    setup_help = gettext_noop("Paste the text in Settings > Tools > AI Assistant > Model Context Protocol.")

    def get_detection_paths(self, platform: Platform) -> list[PurePath]:
        return [platform.app_data / "JetBrains"]
