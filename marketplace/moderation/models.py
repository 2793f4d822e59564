from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from registry.catalog.models import Server

MESSAGE_LABEL = _("Message to owners and users")
MAX_MESSAGE_LENGTH = 500


class Report(models.Model):
    class Reason(models.TextChoices):
        MALICIOUS = "malicious", _("Malicious or unsafe")
        IMPERSONATION = "impersonation", _("Impersonation")
        SPAM = "spam", _("Spam")
        ILLEGAL = "illegal", _("Illegal or abusive content")
        OTHER = "other", _("Other")

    class State(models.TextChoices):
        OPEN = "open", _("Open")
        UPHELD = "upheld", _("Upheld")
        DISMISSED = "dismissed", _("Dismissed")

    server = models.ForeignKey(Server, models.CASCADE, related_name="+", verbose_name=_("server"))
    reporter = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", verbose_name=_("reported by")
    )
    reason = models.CharField(_("reason"), max_length=15, choices=Reason)
    details = models.TextField(_("details"), max_length=4000, blank=True)
    state = models.CharField(_("state"), max_length=10, choices=State, default=State.OPEN, db_index=True)
    created_at = models.DateTimeField(_("reported"), default=timezone.now)

    class Meta:
        verbose_name = _("report")
        verbose_name_plural = _("reports")

    def __str__(self) -> str:
        return self.server.name


class Ban(models.Model):
    """Hides the servers of a namespace and its sub-namespaces, and blocks publishing there."""

    namespace = models.CharField(_("namespace"), max_length=200, unique=True)  # In lower case.
    reason = models.CharField(_("reason"), max_length=500, blank=True, help_text=_("Only moderators see it."))
    message = models.CharField(MESSAGE_LABEL, max_length=MAX_MESSAGE_LENGTH, default="")
    created_at = models.DateTimeField(_("banned"), default=timezone.now, editable=False)
    # The servers that are hidden only because of this ban. Lifting it restores them.
    servers = models.ManyToManyField(Server, related_name="+", editable=False)

    class Meta:
        verbose_name = _("banned namespace")
        verbose_name_plural = _("banned namespaces")

    def __str__(self) -> str:
        return self.namespace


class AuditAction(models.TextChoices):
    PUBLISH = "publish", _("Published")
    UPDATE_STATUS = "status", _("Changed the status")
    UPDATE_METADATA = "describe", _("Edited the details")
    CLAIM = "claim", _("Claimed")
    ADD_MAINTAINER = "add_maintainer", _("Added a maintainer")
    REMOVE_MAINTAINER = "drop_maintainer", _("Removed a maintainer")
    SET_CREDENTIAL = "set_credential", _("Stored a probe credential")
    REMOVE_CREDENTIAL = "drop_credential", _("Removed a probe credential")
    ADD_NAMESPACE = "prove", _("Added a namespace")
    REMOVE_NAMESPACE = "drop_proof", _("Removed a namespace")
    DISMISS = "dismiss", _("Dismissed a report")
    HIDE = "hide", _("Hid")
    RESTORE = "restore", _("Restored")
    BAN = "ban", _("Banned")
    LIFT_BAN = "lift_ban", _("Lifted a ban")


class AuditEntry(models.Model):
    created_at = models.DateTimeField(_("when"), default=timezone.now)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    actor = models.CharField(max_length=250, default="")  # Set instead of `user`, such as for a CI job.
    action = models.CharField(_("action"), max_length=20, choices=AuditAction)
    subject = models.CharField(_("server or namespace"), max_length=200, db_index=True)
    detail = models.TextField(_("details"), default="")

    class Meta:
        verbose_name = _("audit log entry")
        verbose_name_plural = _("audit log")

    def __str__(self) -> str:
        return f"{self.action} {self.subject}"


class ModeratedServer(Server):
    """A proxy that lists servers in the moderation section of the admin."""

    class Meta:
        proxy = True
        verbose_name = _("server")
        verbose_name_plural = _("servers")
