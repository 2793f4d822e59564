import base64
import secrets
import uuid
from datetime import timedelta

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from marketplace.core.failure_help import HELP_BY_ERROR_CODE, omit_if_repeated
from registry.analysis.diffs import translate_difference_lines
from registry.catalog.models import Server
from registry.db.fields import ProbeMessageField
from registry.protocol.messages import to_message
from registry.scheduler.models import Leased

RETENTION_PERIOD = timedelta(days=90)
MAX_PREVIEW_LINES = 5


def generate_feed_key() -> str:
    return secrets.token_urlsafe(24)


def generate_webhook_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(24)).decode()}"


class AlertSettings(models.Model):
    """A user's delivery settings. Without a row, alerts are sent by email only."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="alert_settings")
    by_email = models.BooleanField(_("Send alerts by email"), default=True)
    webhook_url = models.CharField(_("Webhook URL"), max_length=2000, blank=True, default="")
    webhook_secret = models.CharField(max_length=50, default=generate_webhook_secret)
    feed_key = models.CharField(max_length=50, unique=True, default=generate_feed_key)
    language = models.CharField(max_length=10, default=settings.LANGUAGE_CODE)

    secret_fields = ("webhook_secret", "feed_key")


class EndpointState(models.Model):
    """An endpoint's outages, as read from the change log. It remains after the endpoint is replaced or deleted."""

    endpoint_id = models.BigIntegerField(primary_key=True)
    server = models.ForeignKey(Server, models.CASCADE, related_name="+")
    address = models.TextField()
    is_down = models.BooleanField(default=False)
    changed_at = models.DateTimeField()
    error_code = models.CharField(max_length=40, default="")
    error_message = ProbeMessageField(default="")
    # Both count since the endpoint was last stable. `announced_count` sets the delay of the summary.
    outage_count = models.IntegerField(default=0)
    announced_count = models.IntegerField(default=0)
    due_at = models.DateTimeField(null=True, db_index=True)  # Of the summary, if one is pending.


class AnnouncedOutage(models.Model):
    """The user's last alert about this endpoint was `down`."""

    state = models.ForeignKey(EndpointState, models.CASCADE, related_name="announcements")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")


class AlertQuerySet(models.QuerySet["Alert"]):
    def sort_newest_first(self) -> "AlertQuerySet":
        fields = (field.name for field in Alert._meta.concrete_fields)
        return self.select_related("server").only(*fields, "server__name").order_by("-id")


class Alert(models.Model):
    class Kind(models.TextChoices):
        DOWN = "down"
        RECOVERED = "recovered"
        CHANGED = "changed"
        DEPRECATED = "deprecated"
        WITHDRAWN = "withdrawn"
        HIDDEN = "hidden"
        RESTORED = "restored"
        REPORTED = "reported"
        INVITED = "invited"
        UNVERIFIED = "unverified"
        REVOKED = "revoked"
        TEST = "test"

    uuid = models.UUIDField(default=uuid.uuid4)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="alerts")
    server = models.ForeignKey(Server, models.CASCADE, null=True, related_name="+")
    event_key = models.CharField(max_length=60)
    kind = models.CharField(max_length=10, choices=Kind)
    occurred_at = models.DateTimeField(db_index=True)
    error_code = models.CharField(max_length=40, default="")
    error_message = ProbeMessageField(default="")
    details = models.TextField(default="")  # A diff in English, or a message from a publisher or moderator.
    # A release's alert is deferred until the release is probed, so that it includes the changed tools.
    is_deferred = models.BooleanField(default=False)
    send_at = models.DateTimeField(null=True)  # Set for a summary, which is deferred until this time instead.
    event_count = models.IntegerField(default=1)  # The number of outages or changes that it covers.
    subject = models.TextField(default="")  # An endpoint's address, or a namespace.
    has_sibling_endpoints = models.BooleanField(default=False)  # The user watches other endpoints of the server too.
    is_read = models.BooleanField(default=False)
    path = models.CharField(max_length=600)  # Of the page that it links to.

    objects = AlertQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "event_key"], name="unique_alert_per_event")]
        indexes = [
            models.Index(fields=["occurred_at"], condition=Q(is_deferred=True), name="deferred_alerts"),
            models.Index(fields=["user"], condition=Q(is_read=False), name="unread_alerts"),
        ]

    def get_absolute_url(self) -> str:
        return settings.SITE_URL + self.path

    @property
    def title(self) -> str:
        titles: dict[str, str] = {
            self.Kind.DOWN: gettext("%(name)s is down"),
            self.Kind.RECOVERED: gettext("%(name)s has recovered"),
            self.Kind.CHANGED: gettext("%(name)s has changed"),
            self.Kind.DEPRECATED: gettext("Your pinned version of %(name)s is deprecated"),
            self.Kind.WITHDRAWN: gettext("Your pinned version of %(name)s was withdrawn"),
            self.Kind.HIDDEN: gettext("A moderator has hidden %(name)s"),
            self.Kind.RESTORED: gettext("A moderator has restored %(name)s"),
            self.Kind.REPORTED: gettext("A report about %(name)s is waiting for review"),
            self.Kind.UNVERIFIED: gettext("The namespace %(name)s could not be verified"),
            self.Kind.REVOKED: gettext("The namespace %(name)s was removed from your account"),
            self.Kind.INVITED: gettext("You are invited to maintain %(name)s"),
            self.Kind.TEST: gettext("Test alert"),
        }
        if self.has_sibling_endpoints:
            titles[self.Kind.DOWN] = gettext("An endpoint of %(name)s is down")
            titles[self.Kind.RECOVERED] = gettext("An endpoint of %(name)s has recovered")
        return titles[self.kind] % {"name": self.server or self.subject}

    @property
    def endpoint_address(self) -> str | None:
        return self.subject if self.server_id and self.subject else None

    @property
    def notes(self) -> list[str]:
        """The lines that follow `text`."""
        lines = [gettext("Endpoint: %(address)s") % {"address": self.subject}] if self.has_sibling_endpoints else []
        count = self.event_count
        if self.kind == self.Kind.UNVERIFIED:
            lines.append(gettext("Verify it again within 7 days to keep it."))
        elif self.kind == self.Kind.REVOKED:
            lines.append(gettext("Its verification is no longer valid. Verify it again to manage its servers."))
        elif count > 1 and self.kind == self.Kind.DOWN:
            template = gettext("It has gone down %(count)d times recently. The next alert is sent once it is stable.")
            lines.append(template % {"count": count})
        elif count > 1 and self.kind == self.Kind.RECOVERED:
            lines.append(gettext("It went down %(count)d times, and is now stable.") % {"count": count})
        elif count > 1 and self.send_at:
            lines.append(gettext("This alert summarizes %(count)d changes.") % {"count": count})
        return lines

    @property
    def text_lines(self) -> list[str]:
        return [*self.text.splitlines(), *self.notes]

    @property
    def text(self) -> str:
        if self.kind == self.Kind.CHANGED:
            return translate_difference_lines(self.details, gettext)
        return to_message(self.error_message).render(gettext) if self.kind == self.Kind.DOWN else self.details

    @property
    def preview_lines(self) -> list[str]:
        """The first lines of the diff, followed by an ellipsis if there are more."""
        *lines, remainder = f"{self.details}\n".split("\n", MAX_PREVIEW_LINES)
        return [translate_difference_lines(line, gettext) for line in lines] + ["…"] * bool(remainder)

    @property
    def error_title(self) -> str:
        failure_help = HELP_BY_ERROR_CODE.get(self.error_code)
        return omit_if_repeated(str(failure_help.title), self.error_message) if failure_help else ""


class Delivery(Leased):
    """One alert on one channel. `due_at` is null once it has been delivered or has failed permanently."""

    class Channel(models.TextChoices):
        EMAIL = "email", _("Email")
        WEBHOOK = "webhook", _("Webhook")

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="deliveries")
    channel = models.CharField(max_length=10, choices=Channel)
    attempts = models.SmallIntegerField(default=0)
    error = ProbeMessageField(default="")
    # Deliveries with the same key, which names the user, channel and server, are sent in the order of their ids.
    ordering_key = models.CharField(max_length=80, default="")
    retry_at = models.DateTimeField(null=True)  # Equal to `due_at` while it waits for a retry, and not while leased.

    class Meta:
        indexes = [
            models.Index(fields=["ordering_key", "id"], condition=Q(due_at__isnull=False), name="pending_deliveries")
        ]
