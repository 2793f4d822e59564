from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from registry.catalog.models import Server
from registry.monitor.models import Credential
from registry.scheduler.models import Leased

GRACE_PERIOD = timedelta(days=7)


class VerificationMethod(models.TextChoices):
    ACCOUNT = "account", _("Account on this site")
    DNS = "dns", _("DNS record")
    HTTP = "http", _("Well-known file")
    GITHUB = "github", _("GitHub")
    ADMIN = "admin", _("Granted by an admin")


class NamespaceVerification(Leased):
    """A user's verified ownership of `namespace`. `due_at` is the time of its next check."""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="namespace_verifications", verbose_name=_("user")
    )
    namespace = models.CharField(_("namespace"), max_length=200, db_index=True)  # Lowercase.
    method = models.CharField(
        _("method"), max_length=10, choices=VerificationMethod, default=VerificationMethod.ADMIN, editable=False
    )
    verified_at = models.DateTimeField(_("verified"), default=timezone.now, editable=False)
    github_id = models.BigIntegerField(null=True, editable=False)  # Unlike a login, an ID is never reassigned.
    # The challenge last found at the domain. It stays valid if SECRET_KEY or the username, which derive it, change.
    challenge = models.CharField(max_length=100, default="", editable=False)
    failing_since = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = _("namespace")
        verbose_name_plural = _("namespaces")
        constraints = [models.UniqueConstraint(fields=["user", "namespace", "method"], name="unique_verification")]

    def __str__(self) -> str:
        return self.namespace

    @property
    def expires_at(self) -> datetime | None:
        return self.failing_since + GRACE_PERIOD if self.failing_since else None


class Claim(models.Model):
    """The verification with which an owner last published or claimed `server`."""

    server = models.OneToOneField(Server, models.CASCADE, primary_key=True, related_name="claim")
    namespace = models.CharField(max_length=200)
    method = models.CharField(max_length=10, choices=VerificationMethod)
    verified_at = models.DateTimeField()
    is_expired = models.BooleanField(default=False)  # The namespace's last verification was revoked.
    # The server was imported before its first release here, so `user.<name>` refers to another site's account.
    was_imported = models.BooleanField(default=False)


class Maintainer(models.Model):
    """A user whom an owner allows to publish and manage `server`."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="maintainers")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="maintainer_roles")
    added_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    is_pending = models.BooleanField(default=False)  # A pending invitation gives no permissions and no alerts.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["server", "user"], name="unique_role")]


class CredentialOwner(models.Model):
    """The user who stored a probe credential."""

    credential = models.OneToOneField(Credential, models.CASCADE, primary_key=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="owned_credentials")
