from urllib.parse import urlsplit

from django.db import models
from django.utils.translation import gettext_lazy as _

from registry.db.fields import ProbeMessageField
from registry.scheduler.models import Leased


class Mirror(Leased):
    """A registry that this site mirrors, and the progress of the current sync run."""

    url = models.CharField(_("URL"), max_length=1000, unique=True)  # The URL of its server list.
    updated_since = models.DateTimeField(null=True)  # A sync run requests the changes after this time.
    run_started_at = models.DateTimeField(null=True)  # By the registry's clock.
    cursor = models.TextField(default="")
    record_count = models.IntegerField(_("records synced"), default=0)
    skipped_count = models.IntegerField(_("records skipped"), default=0)
    skip_reasons = models.JSONField(default=list)  # The most recent ones, across sync runs.
    finished_at = models.DateTimeField(_("last synced"), null=True)
    error = ProbeMessageField(_("error"), default="")

    class Meta:
        verbose_name = _("mirror")
        verbose_name_plural = _("mirrors")

    def __str__(self) -> str:
        """Return only the hostname and port, because the path of a private registry contains a secret."""
        return urlsplit(self.url).netloc.rpartition("@")[2]
