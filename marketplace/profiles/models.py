from urllib.parse import quote

import orjson
from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext as _

from marketplace.profiles.pinned_releases import find_option
from registry.catalog.models import Lifecycle, Release, Server, Snapshot
from registry.hosts.connection_options import ConnectionOption
from registry.monitor.models import Endpoint
from registry.monitor.state_machine import AVAILABLE_STATUSES
from registry.protocol.result import Status

DEFAULT_PROFILE_NAME = "default"


def get_named_tools(snapshot: Snapshot) -> list[dict]:
    """Return the tools that have a `name`. Credential redaction in an earlier release could rewrite that key."""
    return [tool for tool in snapshot.data["tools"] if isinstance(tool.get("name"), str)]


class ProfileQuerySet(models.QuerySet["Profile"]):
    def find_shared(self, key: str) -> "Profile | None":
        return self.filter(share_key=key, owner__is_active=True).select_related("owner").first() if key else None


class Profile(models.Model):
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="profiles")
    name = models.CharField(max_length=40)
    description = models.CharField(max_length=300, blank=True, default="")
    pause_when_down = models.BooleanField(default=False)
    share_key = models.CharField(max_length=40, unique=True, null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = ProfileQuerySet.as_manager()
    secret_fields = ("share_key",)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="unique_profile_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/profiles/{quote(self.name)}"

    @property
    def is_default(self) -> bool:
        return self.name == DEFAULT_PROFILE_NAME

    @property
    def is_shared(self) -> bool:
        return bool(self.share_key)


# Instantiating five full rows for each entry would take most of the time of a sync request.
_READ_COLUMNS = (
    *("profile", "key", "connection_id", "values", "disabled_tools_json", "disables_new_tools", "disabled_at"),
    *("is_imported", "snapshot__digest", "snapshot__content"),
    *(f"release__{name}" for name in ("version", "document", "status", "status_message")),
    *(f"server__{name}" for name in ("name", "namespace", "title", "hidden", "is_visible", "lifecycle")),
    *("server__status", "endpoint__status", "endpoint__kind", "endpoint__address"),
    *(f"server__latest__{name}" for name in ("version", "document", "status")),
    *("server__snapshot__digest", "server__snapshot_source"),
)


class ProfileServerQuerySet(models.QuerySet["ProfileServer"]):
    def with_pins(self) -> "ProfileServerQuerySet":
        """Join the approved and the latest release and snapshot, and order by `key`."""
        entries = self.select_related("release", "snapshot", "endpoint", "server__latest", "server__snapshot")
        return entries.order_by("key").only(*_READ_COLUMNS)

    def exclude_blocked(self) -> "ProfileServerQuerySet":
        """Exclude the entries that have a `block_reason`."""
        is_withdrawn = models.Q(server__lifecycle=Lifecycle.DELETED) | models.Q(release__status=Lifecycle.DELETED)
        return self.exclude(is_withdrawn | models.Q(server__hidden=True))

    def defer_capabilities(self) -> "ProfileServerQuerySet":
        return self.defer("snapshot__content")


class EnabledProfileServerManager(models.Manager["ProfileServer"]):
    def get_queryset(self) -> models.QuerySet["ProfileServer"]:
        return super().get_queryset().filter(disabled_at=None)


class ProfileServer(models.Model):
    """An entry of a profile: a server, pinned to the release, endpoint and snapshot that the owner approved."""

    profile = models.ForeignKey(Profile, models.CASCADE, related_name="entries")
    server = models.ForeignKey(Server, models.PROTECT, related_name="entries")
    key = models.CharField(max_length=40)  # The name in host config files. It is constant while the entry is enabled.
    release = models.ForeignKey(Release, models.PROTECT, related_name="entries")
    snapshot = models.ForeignKey(Snapshot, models.PROTECT, null=True, related_name="entries")
    is_imported = models.BooleanField(default=False)  # `snapshot` came from an import, and may lack fields.
    # The id of a connection option of `release`. Empty selects the first option.
    connection_id = models.CharField(max_length=100, blank=True, default="")
    # The endpoint of that option. Null while disabled, so that it is not probed, and if `release` has no option.
    endpoint = models.ForeignKey(Endpoint, models.PROTECT, null=True, related_name="entries")
    values = models.JSONField(default=dict)  # Input values by name. Never a secret.
    # JSON as text, since a tool name may contain NUL, which PostgreSQL's jsonb rejects.
    disabled_tools_json = models.TextField(default="[]")
    disables_new_tools = models.BooleanField(default=False)
    enabled_at = models.DateTimeField(default=timezone.now)
    disabled_at = models.DateTimeField(null=True)  # A disabled entry only preserves its settings.
    changed_at = models.DateTimeField(auto_now=True)  # Every write must set it: the sync ETag depends on it.

    objects = EnabledProfileServerManager.from_queryset(ProfileServerQuerySet)()
    including_disabled = ProfileServerQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["profile", "server"], name="unique_profile_server"),
            models.UniqueConstraint(
                fields=["profile", "key"], condition=models.Q(disabled_at=None), name="unique_enabled_entry_key"
            ),
        ]

    def get_absolute_url(self) -> str:
        return f"{self.profile.get_absolute_url()}/servers/{self.server.name}"

    @property
    def disabled_tools(self) -> list[str]:
        return orjson.loads(self.disabled_tools_json)

    @property
    def tools(self) -> list[dict]:
        """The approved tools, including the disabled ones."""
        return get_named_tools(self.snapshot) if self.snapshot else []

    @property
    def tool_names(self) -> set[str]:
        return {tool["name"] for tool in self.tools}

    @property
    def block_reason(self) -> str:
        """Why the server must not be synced, or "". This overrides the pin, since the server may be malware."""
        if self.server.hidden:
            return _("A moderator has hidden this server.")
        if self.server.lifecycle == Lifecycle.DELETED:
            return _("This server was withdrawn.")
        if self.release.status == Lifecycle.DELETED:
            return _("The release that you approved was withdrawn.")
        return ""

    @property
    def option(self) -> ConnectionOption | None:
        return find_option(self.release.document, self.connection_id)

    @property
    def status(self) -> str:
        return self.endpoint.status if self.endpoint else Status.UNKNOWN

    @property
    def is_only_endpoint_down(self) -> bool:
        return self.status == Status.DOWN and self.server.status in AVAILABLE_STATUSES

    @property
    def pause_reason(self) -> str:
        is_down = self.profile.pause_when_down and self.status == Status.DOWN
        return self.block_reason or (_("This server is down, and is paused until it is up.") if is_down else "")

    @property
    def is_paused(self) -> bool:
        return bool(self.pause_reason)
