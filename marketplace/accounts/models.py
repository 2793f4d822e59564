from typing import Any

from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from marketplace.accounts import validators
from registry.catalog.models import Origin, Server
from registry.catalog.names import normalize_confusables


class User(AbstractUser):
    username = models.CharField(
        _("username"), max_length=validators.MAX_USERNAME_LENGTH, unique=True, validators=[validators.validate_username]
    )
    # Unique, so that the database rejects a confusable username even in concurrent sign-ups.
    normalized_name = models.CharField(max_length=validators.MAX_USERNAME_LENGTH, unique=True, editable=False)

    secret_fields = ("password",)

    @property
    def namespace(self) -> str:
        return f"user.{self.username}"

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.username = self.username.lower()
        self.normalized_name = normalize_confusables(self.username)
        super().save(*args, **kwargs)

    def clean(self) -> None:
        super().clean()
        if self._state.adding:
            validate_username_available(self.username)


def validate_username_available(username: str) -> None:
    existing_user = User.objects.filter(normalized_name=normalize_confusables(username)).first()
    if existing_user and existing_user.username == username.lower():
        raise ValidationError(_("This username is taken."))
    if existing_user:
        raise ValidationError(_("This username is too similar to “%(name)s”."), params={"name": existing_user.username})
    # A new owner of a deleted account's username could publish releases of its servers.
    published = Server.objects.filter(origin=Origin.PUBLISHED, namespace__startswith="user.")
    if published.filter(normalized_name__startswith=normalize_confusables(f"user.{username}/")).exists():
        raise ValidationError(_("Servers were published under this username. Choose another."))


class Scope(models.TextChoices):
    READ = "read", _("Read the catalog and your profiles")
    SYNC = "sync", _("Sync your profiles to hosts, and change them")
    PUBLISH = "publish", _("Publish and manage your servers")


class Token(models.Model):
    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="tokens", verbose_name=_("user"))
    name = models.CharField(_("name"), max_length=80)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    # The last characters of the secret, shown so that the owner can identify the token.
    suffix = models.CharField(max_length=4, editable=False)
    scopes = models.JSONField(_("scopes"), default=list)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    expires_at = models.DateTimeField(_("expires"), null=True, blank=True)
    revoked_at = models.DateTimeField(_("revoked"), null=True, blank=True)
    last_used_at = models.DateTimeField(_("last used"), null=True, blank=True)

    secret_fields = ("digest",)

    class Meta:
        verbose_name = _("token")
        verbose_name_plural = _("tokens")

    def __str__(self) -> str:
        return self.name

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class Invitation(models.Model):
    """A single-use sign-up link. The row is deleted when the link is redeemed."""

    digest = models.CharField(max_length=64, unique=True, editable=False)
    note = models.CharField(_("recipient"), max_length=200, blank=True)
    grants_admin = models.BooleanField(default=False, editable=False)
    invited_by = models.ForeignKey(
        User, models.CASCADE, null=True, editable=False, related_name="invitations", verbose_name=_("invited by")
    )
    expires_at = models.DateTimeField(_("expires"), editable=False)

    secret_fields = ("digest",)

    class Meta:
        verbose_name = _("invitation")
        verbose_name_plural = _("invitations")

    def __str__(self) -> str:
        return self.note or str(self.pk)


class RateLimitCounter(models.Model):
    """The number of requests by one client against one rate limit, in the period that ends at `resets_at`."""

    key = models.CharField(max_length=64, primary_key=True)
    count = models.PositiveIntegerField(default=0)
    resets_at = models.DateTimeField(db_index=True)
