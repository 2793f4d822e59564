"""Display labels and icons for stored codes."""

from django.utils.translation import gettext_lazy as _

from registry.catalog.categories import Category

STATUSES = {
    "up": _("Up"),
    "auth_required": _("Needs sign-in"),
    "degraded": _("Degraded"),
    "down": _("Down"),
    "throttled": _("Throttled"),
    "unknown": _("Not checked"),
}
# A package is started only for a probe, so it is never up or down.
PACKAGE_STATUSES = STATUSES | {"up": _("Starts"), "down": _("Does not start")}
STATUS_DESCRIPTIONS = {
    "up": _("The server completed the handshake and listed its capabilities."),
    "auth_required": _("The server is reachable and requires credentials. This counts as available."),
    "degraded": _("The server completed the handshake, but its tool list is incomplete. This counts as available."),
    "down": _("The handshake failed. A server that was up is marked as down after three consecutive failures."),
    "throttled": _("The server rate-limited Plaza's probes. This time is excluded from its uptime."),
    "unknown": _("Plaza has not been able to probe the server. This time is excluded from its uptime."),
}
AUTH_TYPES = {
    "none": _("None needed"),
    "oauth": "OAuth",
    "token": _("Token or API key"),
    "basic": _("Username and password"),
}
LOCATIONS = {"remote": _("Remote server"), "local": _("Your computer"), "none": _("No remote or package")}
REMOTE_TYPES = {"streamable-http": "Streamable HTTP", "sse": "SSE"}
PACKAGE_TYPES = {"npm": "npm", "pypi": "PyPI", "oci": "Docker", "nuget": "NuGet", "mcpb": "MCPB"}
CONNECTION_TYPES = REMOTE_TYPES | PACKAGE_TYPES

CATEGORIES = dict(Category.choices)
CATEGORY_ICONS = {
    "agents": "bot",
    "art-culture": "palette",
    "browser-automation": "app-window",
    "cloud-platforms": "cloud",
    "command-line": "square-terminal",
    "commerce": "shopping-cart",
    "communication": "messages-square",
    "data": "chart-column",
    "databases": "database",
    "developer-tools": "code",
    "devices": "cpu",
    "file-systems": "folder",
    "finance": "landmark",
    "gaming": "gamepad-2",
    "knowledge-memory": "brain",
    "legal": "scale",
    "location": "map-pin",
    "marketing": "megaphone",
    "media": "image",
    "monitoring": "activity",
    "productivity": "list-checks",
    "research": "flask-conical",
    "search": "search",
    "security": "shield",
    "social-media": "share-2",
    "sports": "trophy",
    "support": "headset",
    "translation": "languages",
    "travel": "plane",
    "version-control": "git-branch",
    "other": "shapes",
}

# Each filter's heading, and the label of each of its values.
FILTERS: dict[str, tuple] = {
    "status": (_("Status"), STATUSES),
    "where": (_("Runs on"), LOCATIONS),
    "category": (_("Category"), CATEGORIES),
    "auth": (_("Credentials"), {"none": _("None needed"), "required": _("Required"), "unknown": _("Unknown")}),
    "package": (_("Package"), PACKAGE_TYPES | {"other": _("Other")}),
    "has": (_("Capabilities"), {"tools": _("Tools"), "resources": _("Resources"), "prompts": _("Prompts")}),
}
SORTS = {
    "relevance": _("Best match"),
    "popularity": _("Most popular"),
    "newest": _("Newest"),
    "uptime": _("Best uptime"),
    "tokens": _("Fewest tokens"),
}
