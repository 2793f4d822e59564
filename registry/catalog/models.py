from functools import cached_property
from typing import Any, ClassVar

import orjson
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from registry.catalog.categories import Category
from registry.db.fields import ProbeMessageField
from registry.protocol.spool import IDENTIFIER_BY_LIST

LIST_NAMES = tuple(IDENTIFIER_BY_LIST)  # The lists in a snapshot. `Snapshot.digest` depends on this order.


class Origin(models.TextChoices):
    SEED = "starter", _("Starter catalog")
    IMPORTED = "imported", _("Imported")
    PUBLISHED = "published", _("Published here")
    BUILTIN = "builtin", _("This site")


class Lifecycle(models.TextChoices):
    ACTIVE = "active", _("Active")
    DEPRECATED = "deprecated", _("Deprecated")
    DELETED = "deleted", _("Withdrawn")


class Snapshot(models.Model):
    """A server's capabilities: tools, prompts, resources and instructions. Servers with equal content share a row."""

    digest = models.CharField(max_length=64, unique=True)
    # JSON as text: PostgreSQL's jsonb rejects NUL and reorders keys, and text can be sent without parsing.
    content = models.TextField()
    tool_count = models.IntegerField()
    prompt_count = models.IntegerField()
    resource_count = models.IntegerField()
    token_cost = models.IntegerField(null=True)  # Null if a tool definition is incomplete.
    created_at = models.DateTimeField(default=timezone.now)

    @cached_property
    def data(self) -> dict[str, Any]:
        return orjson.loads(self.content)


class ServerQuerySet(models.QuerySet["Server"]):
    def filter_visible(self) -> "ServerQuerySet":
        """For background jobs. Code that shows servers to a user calls `selectors.get_visible_servers()`."""
        return self.filter(is_visible=True)


class Server(models.Model):
    name = models.CharField(max_length=200, unique=True)
    namespace = models.CharField(max_length=200, db_index=True)
    normalized_name = models.CharField(max_length=200, db_index=True)  # Equal for confusable names.
    origin = models.CharField(_("origin"), max_length=10, choices=Origin)
    source = models.CharField(max_length=300, blank=True, default="")  # The file or registry of an import.
    hidden = models.BooleanField(_("hidden"), default=False)  # By a moderator.
    is_visible = models.BooleanField(default=True)  # Neither hidden nor withdrawn.

    # Denormalized from the latest release.
    latest = models.ForeignKey("Release", models.SET_NULL, null=True, related_name="+")
    version = models.CharField(max_length=255, default="")
    title = models.TextField(_("Title"), default="")  # Derived from `name` if the release has none.
    description = models.TextField(_("Description"), default="")
    lifecycle = models.CharField(_("state"), max_length=10, choices=Lifecycle, default=Lifecycle.ACTIVE)
    connection_types = models.JSONField(default=list)  # "streamable-http", "sse", "npm", "pypi", "oci"...
    created_at = models.DateTimeField(default=timezone.now, db_index=True)  # When the first release was published.
    released_at = models.DateTimeField(default=timezone.now)

    # Metadata that owners and moderators edit. The classifier sets `category` unless `is_category_manual`.
    category = models.CharField(max_length=30, choices=Category, default=Category.OTHER)
    is_category_manual = models.BooleanField(default=False)
    tags = models.JSONField(default=list, blank=True)
    readme = models.TextField(blank=True, default="")
    readme_html = models.TextField(blank=True, default="")
    # `{field: [source, digest]}` for each imported metadata field. A value with another digest is a local edit.
    imported_metadata = models.JSONField(default=dict, blank=True)
    # From the replaced seed record. They apply if the latest release has no title or description.
    default_title = models.TextField(blank=True, default="", db_default="")
    default_description = models.TextField(blank=True, default="", db_default="")

    # Denormalized from the monitor and the profiles, so that a list of servers reads one table.
    status = models.CharField(max_length=15, default="unknown")
    error_message = ProbeMessageField(default="")
    error_code = models.CharField(max_length=40, default="")
    status_since = models.DateTimeField(null=True)
    down_endpoint_count = models.SmallIntegerField(default=0, db_default=0)  # Of the latest release's endpoints.
    checked_at = models.DateTimeField(null=True)
    uptime = models.FloatField(null=True)  # Percent of observed time, over 30 days.
    latency_ms = models.IntegerField(null=True)
    auth = models.CharField(max_length=20, default="")
    protocol_version = models.CharField(max_length=40, default="")
    popularity = models.IntegerField(default=0)

    snapshot = models.ForeignKey(Snapshot, models.PROTECT, null=True, related_name="+")
    snapshot_source = models.CharField(max_length=300, default="")  # Empty if the snapshot is from a local probe.
    observed_at = models.DateTimeField(null=True)
    tool_count = models.IntegerField(null=True)  # Null if there is no snapshot.
    prompt_count = models.IntegerField(null=True)
    resource_count = models.IntegerField(null=True)
    token_cost = models.IntegerField(null=True)

    objects = ServerQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/servers/{self.name}"

    @property
    def document(self) -> dict[str, Any]:
        """The latest server.json."""
        return self.latest.data if self.latest else {}


class CurrentReleaseManager(models.Manager["Release"]):
    def get_queryset(self) -> models.QuerySet["Release"]:
        return super().get_queryset().filter(retired=False)


class Release(models.Model):
    """One server.json. It is immutable, except for its status."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="releases")
    version = models.CharField(max_length=255)
    document = models.TextField()
    status = models.CharField(max_length=10, choices=Lifecycle, default=Lifecycle.ACTIVE)
    status_message = models.TextField(blank=True, default="")
    status_changed_at = models.DateTimeField(default=timezone.now)
    published_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now, db_index=True)  # An import keeps its source's time.
    stored_at = models.DateTimeField(default=timezone.now, db_index=True)  # When it last changed on this site.
    # As last imported. Local changes, such as hiding the server, alter `status` and `updated_at` but not these.
    source_status = models.CharField(max_length=10, blank=True, default="", db_default="")
    source_updated_at = models.DateTimeField(null=True, blank=True)
    # A seed release that the real record replaced. It is kept only for the profiles that pinned it.
    retired = models.BooleanField(default=False)

    objects: ClassVar[CurrentReleaseManager] = CurrentReleaseManager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["server", "version"], condition=models.Q(retired=False), name="unique_release_version"
            )
        ]

    def __str__(self) -> str:
        return self.version

    @cached_property
    def data(self) -> dict[str, Any]:
        return orjson.loads(self.document)


class RetiredSnapshot(models.Model):
    """The snapshot of a replaced seed record, kept until the real release of the same `version` is imported."""

    server = models.OneToOneField(Server, models.CASCADE, related_name="+")
    version = models.CharField(max_length=255)
    content = models.TextField()
    source = models.CharField(max_length=300)
    observed_at = models.DateTimeField(null=True)


class Change(models.Model):
    """A change-log entry. Ids are in commit order."""

    class Kind(models.TextChoices):
        RELEASE = "release"  # A release was added, or its lifecycle changed.
        METADATA = "details"  # Category, tags, README, or hidden.
        SNAPSHOT = "snapshot"
        STATUS = "status"
        METRICS = "figures"  # Popularity, uptime or a predicted category.

    server = models.ForeignKey(Server, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=10, choices=Kind)
    detail = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)


class ConsumerOffset(models.Model):
    """The id of the last `Change` that a consumer processed. The consumer's state must be in the same database."""

    name = models.CharField(max_length=50, unique=True)
    offset = models.BigIntegerField(default=0)
