from django.conf import settings
from django.db import models
from django.utils import timezone

from marketplace.profiles.models import Profile


class RegistryLink(models.Model):
    """A read-only base URL that contains a secret, for hosts that send no credentials."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="registry_links")
    profile = models.ForeignKey(Profile, models.CASCADE, null=True, related_name="+")  # None for the whole catalog.
    digest = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=8)
    created_at = models.DateTimeField(default=timezone.now)

    secret_fields = ("digest",)
