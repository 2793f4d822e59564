"""Selects the recipients of a server's alerts: its owners and maintainers, and the users who have it in a profile."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from allauth.account.models import EmailAddress
from django.conf import settings
from django.db.models import Q, QuerySet
from django.urls import reverse

from marketplace.accounts.models import User
from marketplace.alerts.models import AlertSettings
from marketplace.profiles.models import ProfileServer
from marketplace.publishing.permissions import HAS_OWNER, get_owners_and_maintainers
from registry.catalog.models import Server
from registry.scheduler.clock import get_future_threshold


@dataclass
class Recipients:
    server: Server
    entries: list[ProfileServer]

    @cached_property
    def maintainer_ids(self) -> list[int]:
        return list(get_owners_and_maintainers(self.server).values_list("id", flat=True))

    def get_maintainer_paths(self, view_name: str = "publishing:manage") -> dict[int, str]:
        return dict.fromkeys(self.maintainer_ids, reverse(view_name, args=[self.server.name]))

    def get_entries_enabled_before(self, timestamp: datetime) -> list[ProfileServer]:
        """A user who added the server after `timestamp` has already seen its state."""
        future_threshold = get_future_threshold()
        return [entry for entry in self.entries if not timestamp < entry.enabled_at <= future_threshold]


def load_recipients(servers: QuerySet[Server], server_ids: Collection[int]) -> dict[int, Recipients]:
    """Return by server id the recipients of those `servers` in `server_ids` that have any."""
    entries: dict[int, list[ProfileServer]] = defaultdict(list)
    queryset = ProfileServer.objects.filter(server__in=server_ids, profile__owner__is_active=True)
    fields = ("server", "release", "endpoint", "enabled_at", "profile__owner", "profile__name")
    for entry in queryset.select_related("profile").only(*fields).order_by("id"):
        entries[entry.server_id].append(entry)
    recipients = {}
    for server in servers.filter(Q(pk__in=entries) | HAS_OWNER, pk__in=server_ids).defer("readme", "readme_html"):
        recipients[server.pk] = Recipients(server, entries[server.pk])
        for entry in entries[server.pk]:
            entry.server = server
    return recipients


def get_confirmed_address(user: User) -> str:
    """Anyone can enter another person's address, so a site that sends email requires its confirmation."""
    confirmed = EmailAddress.objects.filter(user=user, email__iexact=user.email, verified=True)
    return user.email if not settings.PLAZA_SENDS_MAIL or confirmed.exists() else ""


def get_settings_by_user(user_ids: Collection[int]) -> dict[int, AlertSettings]:
    """A user without a row gets unsaved default settings."""
    return defaultdict(AlertSettings, {row.user_id: row for row in AlertSettings.objects.filter(user__in=user_ids)})
