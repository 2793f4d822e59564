"""One server's monitoring history. Uptime is a percentage of observed time, or None if none was observed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from django.db.models import Sum
from django.utils import timezone

from registry.catalog.models import Server
from registry.monitor import rollups, state_machine
from registry.monitor.models import Endpoint, EndpointRollup, ProbeError, ProbeReport, Revision, Rollup, StatusChange

WINDOWS_IN_DAYS = {"7d": 7, "30d": 30, "90d": 90}


@dataclass(slots=True)
class DailyUptime:
    """A server's observed seconds in each status during one UTC day."""

    day: date
    up: int = 0
    auth_required: int = 0
    degraded: int = 0
    down: int = 0

    @property
    def observed_seconds(self) -> int:
        return self.up + self.auth_required + self.degraded + self.down

    @property
    def uptime(self) -> float | None:
        return rollups.compute_uptime(self.up, self.auth_required, self.degraded, self.down)

    @property
    def status(self) -> str:
        """The worst observed status, or "" if there is none."""
        return next((status for status in reversed(state_machine.UPTIME_STATUSES) if getattr(self, status)), "")


@dataclass(frozen=True, slots=True)
class EndpointTotals:
    """One remote over the last `rollups.UPTIME_DAYS` days."""

    uptime: float | None = None
    probe_count: int = 0
    failed_probe_count: int = 0


def get_uptime_by_window(server: Server) -> dict[str, float | None]:
    now = timezone.now()
    start_hours = {"24h": rollups.to_epoch_hour(now) - 23}
    start_hours |= {window: rollups.get_window_start_hour(days, now) for window, days in WINDOWS_IN_DAYS.items()}
    rows = _get_observed_seconds(server, min(start_hours.values()))
    uptimes = {}
    for window, start_hour in start_hours.items():
        totals = [sum(column) for column in zip(*(row[1:] for row in rows if row[0] >= start_hour), strict=True)]
        uptimes[window] = rollups.compute_uptime(*totals) if totals else None
    return uptimes


def get_daily_uptimes(server: Server, days: int = 90) -> list[DailyUptime]:
    """Return one item for each of the last `days` days, the oldest first."""
    start_hour = rollups.get_window_start_hour(days, timezone.now())
    first_day = _to_datetime(start_hour).date()
    daily_uptimes = [DailyUptime(first_day + timedelta(days=offset)) for offset in range(days)]
    for hour, up, auth_required, degraded, down in _get_observed_seconds(server, start_hour):
        day = daily_uptimes[min((hour - start_hour) // 24, days - 1)]  # A worker's clock may be ahead.
        day.up += up
        day.auth_required += auth_required
        day.degraded += degraded
        day.down += down
    return daily_uptimes


def _get_observed_seconds(server: Server, start_hour: int) -> list[tuple[int, ...]]:
    rows = Rollup.objects.filter(server=server.pk, hour__gte=start_hour)
    return list(rows.values_list("hour", *state_machine.UPTIME_STATUSES))


def get_latency_series(server: Server, hours: int = 48) -> list[tuple[datetime, int]]:
    """Return the mean handshake latency in ms, the oldest first: hourly for two days, and daily before that."""
    start_hour = rollups.to_epoch_hour(timezone.now()) - hours
    recent = Rollup.objects.filter(server=server.pk, hour__gt=start_hour, latency_count__gt=0).order_by("hour")
    rows = recent.values_list("hour", "latency_total", "latency_count")
    return [(_to_datetime(hour), round(total / count)) for hour, total, count in rows]


def _to_datetime(epoch_hour: int) -> datetime:
    return datetime.fromtimestamp(epoch_hour * 3600, UTC)


def get_status_changes(server: Server, limit: int = 20) -> list[StatusChange]:
    return list(StatusChange.objects.filter(server=server.pk).order_by("-id")[:limit])


def get_probe_errors(server: Server, limit: int = 20) -> list[ProbeError]:
    return list(ProbeError.objects.filter(server=server.pk).order_by("-id")[:limit])


def get_endpoint_totals(server: Server, endpoints: Sequence[Endpoint]) -> list[tuple[Endpoint, EndpointTotals]]:
    totals = {}
    if any(endpoint.is_remote and endpoint.checked_at for endpoint in endpoints):
        first_day = rollups.get_window_start_hour(rollups.UPTIME_DAYS, timezone.now()) // 24
        recent = EndpointRollup.objects.filter(endpoint__server=server.pk, day__gte=first_day)
        rows = recent.values_list("endpoint_id").annotate(*(Sum(column) for column in rollups.ENDPOINT_COLUMNS))
        for endpoint_id, available_seconds, down_seconds, *counts in rows:
            totals[endpoint_id] = EndpointTotals(rollups.compute_uptime(available_seconds, 0, 0, down_seconds), *counts)
    return [(endpoint, totals.get(endpoint.pk, EndpointTotals())) for endpoint in endpoints]


def get_revisions(server: Server) -> list[Revision]:
    revisions = Revision.objects.filter(server=server.pk).order_by("-id")
    return list(revisions.select_related("snapshot").defer("snapshot__content"))


def get_current_endpoints(server: Server) -> list[Endpoint]:
    return list(Endpoint.objects.filter(server=server.pk, is_current=True).order_by("position"))


def get_last_report(server: Server) -> ProbeReport | None:
    """Return the report of the best endpoint that has one."""
    reports = ProbeReport.objects.filter(endpoint__server=server.pk).select_related("endpoint")
    by_endpoint = {report.endpoint: report for report in reports.order_by("endpoint__position")}
    best = state_machine.select_best_endpoint(by_endpoint)
    return by_endpoint[best] if best else None
