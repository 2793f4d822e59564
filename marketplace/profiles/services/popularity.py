"""The number of users who have each server enabled. The catalog stores only the count, not the users."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import Count, QuerySet

from marketplace.profiles.models import ProfileServer
from registry.catalog import change_log
from registry.catalog.models import Server
from registry.catalog.services.metadata import set_popularity

BATCH_SIZE = 1000


def schedule_recount(server_ids: Collection[int]) -> None:
    if server_ids:
        transaction.on_commit(lambda: _update_popularity(server_ids), robust=True)


def _update_popularity(server_ids: Collection[int]) -> None:
    # Counted under the write lock, so that an older count never overwrites a newer one.
    with change_log.acquire_write_lock():
        set_popularity(dict.fromkeys(server_ids, 0) | _count_users(ProfileServer.objects.filter(server__in=server_ids)))


def reconcile_popularity() -> bool:
    """Correct one batch of the counts that still include deleted or disabled users. Return True if more remain."""
    actual = _count_users(ProfileServer.objects.all())
    stored = dict(Server.objects.filter(popularity__gt=0).values_list("pk", "popularity"))
    stale_ids = [pk for pk in actual.keys() | stored.keys() if actual.get(pk) != stored.get(pk)]
    if stale_ids:
        _update_popularity(stale_ids[:BATCH_SIZE])
    return len(stale_ids) > BATCH_SIZE


def _count_users(entries: QuerySet[ProfileServer]) -> dict[int, int]:
    by_server = entries.filter(profile__owner__is_active=True).values_list("server")
    return dict(by_server.annotate(user_count=Count("profile__owner", distinct=True)))
