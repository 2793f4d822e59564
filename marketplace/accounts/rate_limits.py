"""Rate limits, counted in the database so that they apply across processes and restarts."""

from dataclasses import dataclass
from datetime import timedelta
from ipaddress import IPv6Address, ip_address, ip_network

from django.conf import settings
from django.db import connection, transaction
from django.db.models import F, Q
from django.http import HttpRequest
from django.utils import timezone

from marketplace.accounts.models import RateLimitCounter, User
from marketplace.accounts.services.tokens import hash_secret
from marketplace.core.exceptions import RateLimited
from registry.scheduler.clock import get_future_threshold

MAX_ALLAUTH_LIMIT_PERIOD = timedelta(minutes=5)


@dataclass(frozen=True)
class RateLimit:
    name: str
    max_count: int
    period: timedelta


def consume_rate_limit(limit: RateLimit, client: User | str) -> None:
    """Count one request by `client` (a user, an IP address or another key). Raise `RateLimited` above `limit`."""
    if not settings.PLAZA_RATE_LIMITS:
        return
    now = timezone.now()
    key = hash_secret(f"{limit.name}:user:{client.pk}" if isinstance(client, User) else f"{limit.name}:key:{client}")
    counter = RateLimitCounter.objects.filter(key=key)
    with transaction.atomic():
        counter.bulk_create([RateLimitCounter(key=key, resets_at=now + limit.period)], ignore_conflicts=True)
        is_stale = Q(resets_at__lte=now) | Q(resets_at__gt=get_future_threshold() + limit.period)
        counter.filter(is_stale).update(count=0, resets_at=now + limit.period)
        if counter.filter(count__lt=limit.max_count).update(count=F("count") + 1):
            return
        resets_at = counter.get().resets_at
    raise RateLimited((resets_at - now).total_seconds())


def delete_expired_counters() -> None:
    RateLimitCounter.objects.filter(resets_at__lt=timezone.now() - timedelta(hours=1)).delete()


def delete_future_allauth_limits() -> None:
    """Delete the sign-in counters that were stored before the clock stepped back. The cache API cannot list keys."""
    table = connection.ops.quote_name(str(settings.CACHES["default"]["LOCATION"]))
    cutoff = connection.ops.adapt_datetimefield_value(get_future_threshold() + MAX_ALLAUTH_LIMIT_PERIOD)
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {table} WHERE cache_key LIKE %s AND expires > %s", ["%:allauth:rl:%", cutoff])


def get_client_address(request: HttpRequest) -> str:
    """Return the IP address to rate-limit by. For IPv6 it is the /64 prefix, which one client usually controls.

    A client can forge the start of X-Forwarded-For, so only the values that the operator's proxies append are trusted.
    """
    forwarded = request.META.get("HTTP_X_FORWARDED_FOR", "").split(",")
    peer = request.META.get("REMOTE_ADDR", "")
    try:
        proxy_count = settings.PLAZA_PROXY_COUNT or int(_is_implied_proxy(peer))
        address = ip_address(forwarded[-proxy_count].strip() if 0 < proxy_count <= len(forwarded) else peer)
    except ValueError:
        return peer
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or ip_network((int(address), 64), strict=False).network_address)
    return str(address)


def _is_implied_proxy(peer: str) -> bool:
    """Plaza does not terminate TLS, so an HTTPS site has a local proxy. An HTTP site may be reached directly."""
    if settings.IS_PROXY_COUNT_SET or not settings.PLAZA_PUBLIC_URL:
        return False
    address = ip_address(peer.removeprefix("::ffff:"))
    return address.is_loopback or (settings.PLAZA_PUBLIC_URL.startswith("https:") and not address.is_global)
