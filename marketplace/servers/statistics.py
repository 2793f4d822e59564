"""Catalog-wide counts. For a large catalog the worker caches them, so that no request scans the table."""

from bisect import bisect
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate

from django.core.cache import cache
from django.db.models import CharField, Count, Sum
from django.db.models.functions import Cast, Substr
from django.utils import timezone

from marketplace.core.labels import CONNECTION_TYPES
from registry.catalog.models import Origin
from registry.catalog.selectors import get_visible_servers
from registry.monitor.state_machine import AVAILABLE_STATUSES

CACHE_KEY = "servers.statistics"
CACHE_TIMEOUT = timedelta(minutes=10)
REFRESH_INTERVAL = timedelta(minutes=2)
MIN_CACHED_SERVER_COUNT = 2000  # A smaller catalog is counted for each request, so its statistics are never stale.
MIN_GROWTH_PERIOD, MAX_GROWTH_PERIOD = timedelta(days=30), timedelta(days=3 * 365)
GROWTH_POINT_COUNT = 120


@dataclass
class CatalogStatistics:
    computed_at: datetime = field(default_factory=timezone.now)
    server_count: int = 0
    tool_count: int = 0
    categories: Counter[str] = field(default_factory=Counter)
    statuses: Counter[str] = field(default_factory=Counter)
    connection_types: Counter[str] = field(default_factory=Counter)
    protocols: Counter[str] = field(default_factory=Counter)
    error_codes: Counter[str] = field(default_factory=Counter)  # Of the servers that are down.
    growth: list[tuple[datetime, int]] = field(default_factory=list)  # The cumulative number of published servers.

    @property
    def available_count(self) -> int:
        return sum(self.statuses[status] for status in AVAILABLE_STATUSES)


def get_statistics() -> CatalogStatistics:
    fields = cache.get(CACHE_KEY)
    return CatalogStatistics(**fields) if fields else _compute_and_cache()


def refresh_statistics() -> None:
    _compute_and_cache()


def _compute_and_cache() -> CatalogStatistics:
    result = CatalogStatistics()
    columns = ("category", "status", "error_code", "protocol_version", "connection_types")
    groups = get_visible_servers().values_list(*columns).annotate(Count("id"), Sum("tool_count"))
    for category, status, error_code, protocol, connection_types, server_count, tool_count in groups:
        result.server_count += server_count
        result.tool_count += tool_count or 0
        result.categories[category] += server_count
        result.statuses[status] += server_count
        for connection_type in {name if name in CONNECTION_TYPES else "other" for name in connection_types}:
            result.connection_types[connection_type] += server_count
        if protocol:
            result.protocols[protocol] += server_count
        if status == "down":
            result.error_codes[error_code] += server_count
    result.growth = _compute_growth(result.computed_at)
    if result.server_count >= MIN_CACHED_SERVER_COUNT:
        # A pickled dataclass would become unreadable when its module moves.
        cache.set(CACHE_KEY, vars(result), CACHE_TIMEOUT.total_seconds())
    return result


def _compute_growth(now: datetime) -> list[tuple[datetime, int]]:
    servers = get_visible_servers().exclude(origin=Origin.SEED)  # A seed record has the date of its import.
    # On SQLite, TruncDate would call a Python function for each row.
    servers = servers.annotate(day=Substr(Cast("created_at", CharField()), 1, 10))
    daily_counts = list(servers.values_list("day").annotate(Count("id")).order_by("day"))
    if not daily_counts:
        return []
    days = [datetime.fromisoformat(f"{day}T00:00Z") for day, _ in daily_counts]
    totals = list(accumulate((count for _, count in daily_counts), initial=0))
    period = min(max(now - days[0], MIN_GROWTH_PERIOD), MAX_GROWTH_PERIOD)
    timestamps = [now - period * index / GROWTH_POINT_COUNT for index in range(GROWTH_POINT_COUNT, -1, -1)]
    return [(timestamp, totals[bisect(days, timestamp)]) for timestamp in timestamps]
