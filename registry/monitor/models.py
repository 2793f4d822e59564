from functools import cached_property
from typing import Any

import orjson
from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from registry.catalog.models import Server, Snapshot
from registry.db.fields import ProbeMessageField
from registry.monitor.endpoint_specs import EndpointKey
from registry.protocol.messages import ProbeMessage, to_message
from registry.protocol.result import Status
from registry.scheduler.models import Leased

RUNNABLE_FILTER = models.Q(kind="package") & ~models.Q(error_code="unsupported_package")
STATUS_FIELDS = ("status", "error_code", "error_message", "status_since")  # Of both `Endpoint` and `Server`.
LAST_ERROR_FIELDS = ("last_error_status", "last_error_code", "last_error_message", "last_error_since")
ADDRESS_NOT_ALLOWED_FILTER = models.Q(error_code="address_not_allowed")


class RemoteHost(Leased):
    """A probed hostname. Only the worker that holds its lease probes it, so its rate limit covers all workers."""

    name = models.CharField(max_length=255, unique=True)
    endpoint_count = models.IntegerField(default=0)
    backoff_factor = models.SmallIntegerField(default=1)  # Raised by HTTP 429 responses.

    @property
    def seconds_between_probes(self) -> float:
        return self.backoff_factor / settings.PLAZA_HOST_RATE

    @property
    def probe_interval_seconds(self) -> float:
        """Routine probes use at most half of the rate limit. The rest is for retries and new releases."""
        return max(settings.PLAZA_CHECK_INTERVAL, 2 * self.endpoint_count / settings.PLAZA_HOST_RATE)


class Endpoint(Leased):
    """A remote URL, or one version of a package. It is never probed while `due_at` is null."""

    class Kind(models.TextChoices):
        REMOTE = "remote"
        PACKAGE = "package"

    server = models.ForeignKey(Server, models.CASCADE, related_name="endpoints")
    kind = models.CharField(max_length=10, choices=Kind)
    address = models.TextField()  # A URL, or a package such as "npm:weather".
    package_version = models.CharField(max_length=255, default="")  # As declared.
    # False if the row exists only because a PROTECT foreign key, such as a pin, refers to it.
    # It is then probed, but does not count towards its server's status, uptime or snapshot.
    is_current = models.BooleanField(default=True)
    position = models.SmallIntegerField(default=0)
    source_release_id = models.BigIntegerField(default=0)
    host = models.ForeignKey(RemoteHost, models.PROTECT, null=True, related_name="endpoints")
    transport = models.CharField(max_length=30, default="")  # As declared.

    status = models.CharField(max_length=15, default=Status.UNKNOWN.value)
    error_code = models.CharField(max_length=40, default="")
    error_message = ProbeMessageField(default="")
    status_since = models.DateTimeField(null=True)
    checked_at = models.DateTimeField(null=True)
    latency_ms = models.IntegerField(null=True)
    protocol_variant = models.CharField(max_length=10, default="")
    auth = models.CharField(max_length=20, default="")
    protocol_version = models.CharField(max_length=40, default="")
    snapshot = models.ForeignKey(Snapshot, models.PROTECT, null=True, related_name="+")
    capabilities_fetched_at = models.DateTimeField(null=True)
    requires_secret = models.BooleanField(default=False)  # As declared.

    # The error of the last conclusive probe, whether or not it has changed `status`. Empty after a success.
    last_error_status = models.CharField(max_length=15, default="")
    last_error_code = models.CharField(max_length=40, default="")
    last_error_message = ProbeMessageField(default="")
    last_error_since = models.DateTimeField(null=True)  # The start of the first consecutive probe with that status.

    due_at = models.DateTimeField(null=True)
    full_probe_due_at = models.DateTimeField(null=True)  # Null requests a full probe at `due_at`.
    was_contacted = models.BooleanField(default=False)
    consecutive_failures = models.SmallIntegerField(default=0)
    last_probe_timed_out = models.BooleanField(default=False)
    inconclusive_since = models.DateTimeField(null=True)  # The first consecutive throttled, offline or internal error.
    uptime_status = models.CharField(max_length=15, default="")  # Attributed to the time since `checked_at`,
    observation_expires_at = models.DateTimeField(null=True)  # if the next probe starts before this.

    # Packages only.
    package = models.TextField(default="")  # Its entry in server.json.
    is_approved = models.BooleanField(_("Approved"), default=False)
    version = models.CharField(max_length=255, default="")  # As installed.
    declares_server_name = models.BooleanField(null=True)

    logged_status: str = Status.UNKNOWN  # Not a column: the last status in the change log.

    class Meta:
        indexes = [
            models.Index(fields=["kind", "due_at"], name="endpoint_queue"),
            models.Index(fields=["address"], name="endpoint_address"),
            # Orders and counts the admin's list of packages. Without `kind` first, SQLite prefers the queue's index.
            models.Index(
                fields=["kind", "-is_approved", "address", "id", "error_code"],
                condition=RUNNABLE_FILTER,
                name="endpoint_runnable",
            ),
            models.Index(
                fields=["error_code"], condition=ADDRESS_NOT_ALLOWED_FILTER, name="endpoint_address_not_allowed"
            ),
            models.Index(fields=["server"], condition=models.Q(is_current=False), name="endpoint_not_current"),
            # These two serve `clock.get_stalled_endpoints`.
            models.Index(fields=["checked_at"], name="endpoint_checked_at"),
            models.Index(fields=["due_at"], condition=models.Q(full_probe_due_at=None), name="endpoint_requested"),
        ]

    @property
    def key(self) -> EndpointKey:
        return EndpointKey(self.kind, self.address, self.package_version)

    @property
    def is_remote(self) -> bool:
        return self.kind == "remote"

    @property
    def required_auth(self) -> str:
        """`auth`, corrected by the declaration: a server may accept any handshake and require a secret for calls."""
        if self.auth not in ("", "none"):
            return self.auth
        if self.requires_secret:
            return "token"
        return "" if self.status == Status.AUTH_REQUIRED else self.auth

    @property
    def starts(self) -> bool | None:
        """Whether a package started at `checked_at`, or None if it was not probed."""
        return None if self.status == Status.UNKNOWN else self.status != Status.DOWN


class ProbeReport(models.Model):
    """An endpoint's last full probe."""

    endpoint = models.OneToOneField(Endpoint, models.CASCADE, primary_key=True, related_name="report")
    probed_at = models.DateTimeField()
    status = models.CharField(max_length=15)
    content = models.TextField()  # JSON

    @cached_property
    def data(self) -> dict[str, Any]:
        return orjson.loads(self.content)

    @property
    def error_message(self) -> ProbeMessage:
        return to_message(self.data["reason"])

    @property
    def transcript(self) -> list[dict[str, Any]]:
        return [step | {"error": to_message(step["error"])} for step in self.data["transcript"]]

    @property
    def warnings(self) -> list[ProbeMessage]:
        return [to_message(parts) for parts in self.data["warnings"]]

    @property
    def stderr(self) -> str:
        return self.data["stderr"]


class StatusChange(models.Model):
    server = models.ForeignKey(Server, models.CASCADE, related_name="status_changes")
    occurred_at = models.DateTimeField()
    old_status = models.CharField(max_length=15)
    new_status = models.CharField(max_length=15)
    error_code = models.CharField(max_length=40, default="")
    error_message = ProbeMessageField(default="")


class ProbeError(models.Model):
    """An error that differed from its endpoint's previous result. The row remains when the endpoint is deleted."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="+")
    address = models.TextField()
    occurred_at = models.DateTimeField()
    status = models.CharField(max_length=15)
    error_code = models.CharField(max_length=40)
    error_message = ProbeMessageField()


class Rollup(models.Model):
    """A server's observed seconds in each status during one hour. Old rows are merged into hour 0 of their day."""

    pk = models.CompositePrimaryKey("server", "hour")
    server = models.ForeignKey(Server, models.CASCADE, related_name="+", db_index=False)
    hour = models.IntegerField()  # Since 1970, in UTC.
    up = models.IntegerField()
    auth_required = models.IntegerField()
    degraded = models.IntegerField()
    down = models.IntegerField()
    latency_total = models.BigIntegerField()
    latency_count = models.IntegerField()


class EndpointRollup(models.Model):
    """The observed seconds and the conclusive probes of one remote during one day."""

    pk = models.CompositePrimaryKey("endpoint", "day")
    endpoint = models.ForeignKey(Endpoint, models.CASCADE, related_name="rollups", db_index=False)
    day = models.IntegerField()  # Since 1970, in UTC.
    available_seconds = models.IntegerField()
    down_seconds = models.IntegerField()
    probe_count = models.IntegerField()
    failed_probe_count = models.IntegerField()


class Revision(models.Model):
    """A snapshot in a server's history."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="revisions")
    snapshot = models.ForeignKey(Snapshot, models.PROTECT, related_name="+")
    observed_at = models.DateTimeField()
    source = models.TextField(default="")  # The endpoint's address.


class Credential(models.Model):
    """A header that full probes send to `origin`, to list the tools of a server that requires authentication."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="+")
    origin = models.CharField(max_length=300)
    header = models.CharField(max_length=100)
    encrypted_value = models.TextField()
    publishes_instructions = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["server", "origin"], name="unique_credential_per_origin")]
