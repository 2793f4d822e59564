import re
from dataclasses import dataclass
from datetime import datetime

from django.conf import settings
from django.db.models import F, Min, Q, QuerySet

from marketplace.accounts.services.tokens import hash_secret
from marketplace.profiles.models import Profile
from marketplace.publishing.exceptions import NotFoundError
from marketplace.registry_api.models import RegistryLink
from registry.catalog.models import Lifecycle, Release, Server
from registry.catalog.selectors import build_visibility_filter

RELEASE_FIELDS = ("version", "document", "status", "status_message", "status_changed_at", "published_at", "updated_at")
SERVER_FIELDS = ("name", "hidden", "latest", "category", "checked_at", "status", "uptime", "tool_count", "token_cost")


@dataclass(frozen=True)
class RegistryScope:
    """What a base URL lists: the releases pinned in `profile`, or else the whole catalog."""

    profile: Profile | None = None

    @classmethod
    def from_key(cls, key: str) -> "RegistryScope":
        """`key` is the path segment after /r/: a link's secret, or a profile's share key."""
        links = RegistryLink.objects.filter(owner__is_active=True).select_related("profile")
        if link := links.filter(digest=hash_secret(key)).first():
            return cls(link.profile)
        if not settings.PLAZA_PRIVATE and (profile := Profile.objects.find_shared(key)):
            return cls(profile)
        raise NotFoundError("This base URL was revoked, or never existed.")

    def get_releases(self, include_deleted: bool = False, version: str = "") -> QuerySet[Release]:
        releases = Release.objects.all()
        if self.profile:  # It may pin a retired seed release, which the default manager excludes.
            releases = Release._base_manager.filter(pk__in=self.profile.entries.values("release"))
        releases = releases.select_related("server").only(*RELEASE_FIELDS, *map("server__{}".format, SERVER_FIELDS))
        if not include_deleted:
            is_visible = build_visibility_filter("server__", include_withdrawn=True)
            releases = releases.filter(is_visible).exclude(status=Lifecycle.DELETED)
        if version == "latest":
            # For an equality, PostgreSQL estimates one row in total, and joins and sorts the catalog for each page.
            is_latest = Q(server__latest__gte=F("id"), server__latest__lte=F("id"))
            return releases if self.profile else releases.filter(is_latest)
        return releases.filter(version=version) if version else releases


def filter_updated_since(releases: QuerySet[Release], since: datetime, is_mirror: bool) -> QuerySet[Release]:
    """An import keeps its source's `updated_at`, so a client that has polled this site before needs `stored_at`."""
    first_stored_at = Release._base_manager.aggregate(first=Min("stored_at"))["first"]
    is_polling = is_mirror or (first_stored_at and since >= first_stored_at)
    return releases.filter(stored_at__gt=since) if is_polling else releases.filter(updated_at__gt=since)


def is_name_fragment(text: str) -> bool:
    """True for `com.nobody`, because names start with `com.`. True for `node.js` only if a name contains it."""
    if " " in text or not re.search("[./]", text):
        return False
    matches = Q(name__istartswith=f"{text.partition('.')[0]}.") | Q(name__icontains=text)
    return "/" in text or Server.objects.filter(matches).exists()
