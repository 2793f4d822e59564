from collections.abc import Sequence
from pathlib import PurePath

from registry.hosts.base import Host, HostConfigEntry, InstallLink
from registry.hosts.formats import to_compact_json
from registry.hosts.launch_specs import HTTP, SSE
from registry.hosts.platforms import Platform
from registry.protocol.messages import gettext_noop


class CherryStudio(Host):
    id = "cherry-studio"
    name = "Cherry Studio"
    website = "https://www.cherry-ai.com"
    features = ("tools", "resources", "prompts")
    setup_help = gettext_noop(
        "This host has no config file. Open the install link, or paste the text in Settings > MCP > Add > "
        "Import from JSON. New servers are disabled until you enable them."
    )
    stdio_type = "stdio"
    remote_types = {HTTP: "streamableHttp", SSE: "sse"}
    url_field = "baseUrl"
    # No tool filter: the install link rejects any other field.

    def get_detection_paths(self, platform: Platform) -> list[PurePath]:
        return [platform.app_data / "CherryStudio", platform.home / ".cherrystudio"]

    def build_link(self, entries: Sequence[HostConfigEntry]) -> InstallLink | None:
        payload = to_compact_json(self.build_document(entries))
        return InstallLink("cherrystudio://mcp/install?servers=", payload) if entries else None
