"""Adds observed time to rollups, and computes uptime from them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db import connection, transaction
from django.db.models import F, Model, Sum

from registry.monitor import state_machine
from registry.monitor.models import Endpoint, EndpointRollup, Rollup
from registry.monitor.state_machine import ProbeAttempt
from registry.protocol.result import Status

ROLLUP_COLUMNS = (*state_machine.UPTIME_STATUSES, "latency_total", "latency_count")
SUMS = [Sum(column) for column in ROLLUP_COLUMNS]
ENDPOINT_COLUMNS = ("available_seconds", "down_seconds", "probe_count", "failed_probe_count")
SUMMED_COLUMNS: dict[type[Model], tuple[str, ...]] = {Rollup: ROLLUP_COLUMNS, EndpointRollup: ENDPOINT_COLUMNS}
UPTIME_DAYS = 30  # The window of `Server.uptime` and of each endpoint's uptime.
HOURLY_RETENTION_DAYS = 3  # Including today, which always covers the last 48 hours.


def to_epoch_hour(timestamp: datetime) -> int:
    return int(timestamp.timestamp()) // 3600


def get_window_start_hour(days: int, now: datetime) -> int:
    """Return the first epoch hour of the last `days` UTC days, including today."""
    return (to_epoch_hour(now) // 24 - days + 1) * 24


def compute_uptime(up: int, auth_required: int, degraded: int, down: int) -> float | None:
    """Return a percentage, rounded down so that any downtime keeps it below 100."""
    available = up + auth_required + degraded
    return available * 10_000 // (available + down) / 100 if available + down else None


class Observation(NamedTuple):
    """The status that uptime attributes to the time after `since`."""

    status: str
    since: datetime


def get_observation(endpoint: Endpoint, probe_started_at: datetime) -> Observation | None:
    """Return what the previous probe of `endpoint` observed, or None if it expired before `probe_started_at`."""
    status, since = endpoint.uptime_status, endpoint.checked_at
    if status and since and (endpoint.observation_expires_at or since) >= probe_started_at:
        return Observation(status, since)
    return None


def get_server_observation(endpoints: Sequence[Endpoint], probe_started_at: datetime) -> Observation | None:
    """Return the best remote's observation, from the last probe of any remote."""
    best = state_machine.select_best_remote(endpoints)
    if best is None or (observation := get_observation(best, probe_started_at)) is None:
        return None
    probe_times = (row.checked_at for row in endpoints if row.is_current and row.is_remote and row.checked_at)
    return Observation(observation.status, max(probe_times))


def _split_interval(previous: Observation | None, status: str, attempt: ProbeAttempt) -> Iterator[tuple[str, int, int]]:
    """Yield `(status, start, end)` in epoch seconds for the time between `previous` and the end of a probe.

    `down` counts from the start of the probe. A first failure, or a probe without `previous`, counts for at
    least one second.
    """
    end = int(attempt.finished_at.timestamp())
    start = int(attempt.started_at.timestamp()) if status == Status.DOWN else end
    if previous:
        since = int(previous.since.timestamp())
        start = max(start, since)
        yield previous.status, since, start
    if not previous or status == Status.DOWN != previous.status:
        start = min(start, end - 1)
    if status:
        yield status, start, end


def _split_by_period(start: int, end: int, period_seconds: int) -> Iterator[tuple[int, int]]:
    """Yield the index of each period that overlaps `start` to `end`, with the seconds of overlap."""
    while start < end:
        index = start // period_seconds
        stop = min(end, (index + 1) * period_seconds)
        yield index, stop - start
        start = stop


class RollupAccumulator:
    """The increments that one batch of probes adds to the rollups."""

    def __init__(self) -> None:
        self.server_rows: defaultdict[tuple[int, int], Counter[str]] = defaultdict(Counter)
        self.endpoint_rows: defaultdict[tuple[int, int], Counter[str]] = defaultdict(Counter)

    def add_server_probe(
        self, endpoint: Endpoint, siblings: Sequence[Endpoint], previous: Observation | None, attempt: ProbeAttempt
    ) -> None:
        """Count a probe that was just applied to `endpoint` in its server's uptime and latency."""
        best = state_machine.select_best_remote(siblings)
        if best is None or not endpoint.is_current or not (previous or endpoint is best):
            return
        for status, start, end in _split_interval(previous, best.uptime_status, attempt):
            for hour, seconds in _split_by_period(start, end, 3600):
                self.server_rows[endpoint.server_id, hour][status] += seconds
        latency_ms = attempt.result.latency_ms
        if endpoint is best and endpoint.uptime_status in state_machine.AVAILABLE_STATUSES and latency_ms is not None:
            row = self.server_rows[endpoint.server_id, to_epoch_hour(attempt.finished_at)]
            row["latency_total"] += round(latency_ms)
            row["latency_count"] += 1

    def add_endpoint_probe(self, endpoint: Endpoint, previous: Observation | None, attempt: ProbeAttempt) -> None:
        """Count a probe that was just applied to `endpoint` in its own uptime and probe counts."""
        for status, start, end in _split_interval(previous, endpoint.uptime_status, attempt):
            column = "down_seconds" if status == Status.DOWN else "available_seconds"
            for day, seconds in _split_by_period(start, end, 86_400):
                self.endpoint_rows[endpoint.pk, day][column] += seconds
        if endpoint.uptime_status:
            row = self.endpoint_rows[endpoint.pk, to_epoch_hour(attempt.finished_at) // 24]
            row["probe_count"] += 1
            row["failed_probe_count"] += endpoint.uptime_status == Status.DOWN

    def save(self) -> None:
        for model, rows in ((Rollup, self.server_rows), (EndpointRollup, self.endpoint_rows)):
            columns = SUMMED_COLUMNS[model]
            _increment_rows(model, [(*key, *(row[column] for column in columns)) for key, row in rows.items()])


def _increment_rows(model: type[Model], rows: Sequence[Sequence[int]]) -> None:
    """Raw SQL, because Django's upsert can replace a value but not add to it. Only integers are interpolated."""
    if not rows:
        return
    table, columns = model._meta.db_table, SUMMED_COLUMNS[model]
    key = ", ".join(str(field.column) for field in model._meta.pk_fields)
    values = ", ".join(str(tuple(map(int, row))) for row in rows)
    sums = ", ".join(f"{column} = {table}.{column} + excluded.{column}" for column in columns)
    insert = f"INSERT INTO {table} ({key}, {', '.join(columns)}) VALUES {values}"
    with connection.cursor() as cursor:
        cursor.execute(f"{insert} ON CONFLICT ({key}) DO UPDATE SET {sums}")


def compute_server_uptimes(server_ids: Collection[int], now: datetime) -> dict[int, float | None]:
    recent = Rollup.objects.filter(server_id__in=server_ids, hour__gte=get_window_start_hour(UPTIME_DAYS, now))
    totals = recent.values_list("server_id").annotate(*SUMS[:4])
    return {server_id: compute_uptime(*seconds) for server_id, *seconds in totals}


def prune_rollups(server_ids: Collection[int], now: datetime, retention_days: int) -> None:
    """Merge old hourly rows into daily rows, and delete the rows that are older than every window."""
    rollups = Rollup.objects.filter(server_id__in=server_ids)
    day = F("hour") / 24 * 24
    old_hours = rollups.filter(hour__lt=get_window_start_hour(HOURLY_RETENTION_DAYS, now)).exclude(hour=day)
    with transaction.atomic():
        _increment_rows(Rollup, list(old_hours.annotate(day=day).values_list("server_id", "day").annotate(*SUMS)))
        old_hours.delete()
        rollups.filter(hour__lt=get_window_start_hour(retention_days, now)).delete()
        first_day = get_window_start_hour(UPTIME_DAYS, now) // 24
        EndpointRollup.objects.filter(endpoint__server_id__in=server_ids, day__lt=first_day).delete()
