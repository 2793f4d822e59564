"""One worker's leases on remote endpoints and on their hosts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain

from django.db.models import Q, QuerySet
from django.utils import timezone

from registry.catalog import change_log
from registry.catalog.models import Origin, Server
from registry.catalog.services import builtin
from registry.monitor import clock
from registry.monitor.models import Endpoint, RemoteHost
from registry.monitor.services import credentials, results
from registry.monitor.state_machine import ProbeAttempt, is_full_probe_due, needs_full_probe
from registry.scheduler.leases import Row, claim_due_rows
from registry.scheduler.models import Leased

LEASE = clock.LEASE_BY_KIND[Endpoint.Kind.REMOTE]
CLOCK_CHECK_INTERVAL = timedelta(seconds=30)
MAX_LEASED_ENDPOINTS = 3000
CLAIM_BATCH_SIZE = 1000
MAX_SCANNED_ENDPOINTS = 10_000
# Each host has two queues, by `last_probe_timed_out`. A queue is refilled when it falls to the low watermark.
HOST_QUEUE_HIGH_WATERMARK, HOST_QUEUE_LOW_WATERMARK = 16, 9
TARGET_FIELDS = ("server", "address", "host", "transport", "protocol_variant", "is_current")
PROBE_FIELDS = ("error_code", "uptime_status", "was_contacted", "last_probe_timed_out", "full_probe_due_at")


@dataclass(slots=True, eq=False)
class ProbeTask:
    endpoint: Endpoint
    host: RemoteHost
    is_full_probe: bool
    credential: credentials.ProbeCredential | None
    is_builtin: bool  # The endpoint of the site's own MCP server.


FinishedTask = tuple[ProbeTask, ProbeAttempt]


class LeaseManager:
    """Leases are short and renewed, so those of a killed process expire soon. Not thread-safe."""

    def __init__(self, endpoints: QuerySet[Endpoint]) -> None:
        self.endpoints = endpoints.filter(kind=Endpoint.Kind.REMOTE)
        self.tasks: dict[int, ProbeTask] = {}
        self.hosts: dict[int, RemoteHost] = {}
        self.renewed_at = timezone.now()
        self.clock_checked_at: datetime | None = None
        self.recorded_count = 0

    def record_attempts(self, finished_tasks: Iterable[FinishedTask]) -> None:
        attempts = [
            results.LeasedProbeAttempt(task.endpoint, attempt, task.host.probe_interval_seconds)
            for task, attempt in finished_tasks
            if self.tasks.get(task.endpoint.pk) is task  # A probe request may have replaced the task meanwhile.
        ]
        results.record_attempts(attempts)
        self.recorded_count += len(attempts)
        for attempt in attempts:
            del self.tasks[attempt.endpoint.pk]

    def claim_tasks(self) -> list[ProbeTask]:
        """Renew the current leases, claim the due endpoints, and release the hosts that have no task."""
        now = timezone.now()
        # With abs(), a backward clock step triggers both checks, so leases are renewed before any row is reset.
        if abs(now - self.renewed_at) > LEASE / 3:
            self._renew_leases(now)
        if self.clock_checked_at is None or abs(now - self.clock_checked_at) > CLOCK_CHECK_INTERVAL:
            self.clock_checked_at = now
            clock.reschedule_stalled_probes()
        host_ids = self._select_due_endpoints(now)
        tasks = self._claim_endpoints(host_ids, now) if host_ids else []
        self.tasks |= {task.endpoint.pk: task for task in tasks}
        self._release_hosts(self.hosts.keys() - {task.host.pk for task in self.tasks.values()})
        return tasks

    def release_all(self) -> None:
        if self.tasks:
            with change_log.acquire_write_lock():
                _filter_still_leased([task.endpoint for task in self.tasks.values()]).update(due_at=timezone.now())
        self.tasks.clear()
        self._release_hosts(set(self.hosts))

    def _select_due_endpoints(self, now: datetime) -> dict[int, int]:
        """Return the host id by endpoint id. The queue limits keep one host from starving the others."""
        capacity = min(CLAIM_BATCH_SIZE, MAX_LEASED_ENDPOINTS - len(self.tasks))
        if capacity < CLAIM_BATCH_SIZE / 10:
            return {}
        queue_sizes = Counter((task.host.pk, task.endpoint.last_probe_timed_out) for task in self.tasks.values())
        lease_tokens = {host.due_at for host in self.hosts.values()}
        due = self.endpoints.filter(Q(host__due_at__lte=now) | Q(host__due_at__in=lease_tokens), due_at__lte=now)
        busy_queues = [queue for queue, size in queue_sizes.items() if size > HOST_QUEUE_LOW_WATERMARK]
        for timed_out in (False, True):
            if busy_host_ids := [host_id for host_id, is_slow in busy_queues if is_slow == timed_out]:
                due = due.exclude(host_id__in=busy_host_ids, last_probe_timed_out=timed_out)
        rows = due.order_by("due_at").values_list("id", "host_id", "last_probe_timed_out")
        host_ids = {}
        for endpoint_id, host_id, timed_out in rows[:MAX_SCANNED_ENDPOINTS]:
            if queue_sizes[host_id, timed_out] < HOST_QUEUE_HIGH_WATERMARK:
                queue_sizes[host_id, timed_out] += 1
                host_ids[endpoint_id] = host_id
                if len(host_ids) == capacity:
                    break
        return host_ids

    def _claim_endpoints(self, host_ids: dict[int, int], now: datetime) -> list[ProbeTask]:
        if new_ids := set(host_ids.values()) - self.hosts.keys():
            hosts = claim_due_rows(RemoteHost.objects.filter(pk__in=new_ids), len(new_ids), LEASE)
            self.hosts |= {host.pk: host for host in hosts}
        ids = [endpoint_id for endpoint_id, host_id in host_ids.items() if host_id in self.hosts]
        rows = claim_due_rows(Endpoint.objects.filter(pk__in=ids).only(*TARGET_FIELDS, *PROBE_FIELDS), len(ids), LEASE)
        credential_by_id = credentials.get_probe_credentials([row for row in rows if is_full_probe_due(row, now)])
        builtins = Server.objects.filter(name=builtin.BUILTIN_SERVER_NAME, origin=Origin.BUILTIN)
        builtin_ids = set(builtins.values_list("id", flat=True))
        tasks = []
        for row in rows:
            host, credential = self.hosts[host_ids[row.pk]], credential_by_id.get(row.pk)
            tasks.append(ProbeTask(row, host, needs_full_probe(row, now), credential, row.server_id in builtin_ids))
        return tasks

    def _renew_leases(self, now: datetime) -> None:
        self.renewed_at = now
        if not self.hosts and not self.tasks:
            return
        row_groups: list[list[Leased]] = [[task.endpoint for task in self.tasks.values()], [*self.hosts.values()]]
        with change_log.acquire_write_lock():  # Acquired before any multi-endpoint update, to prevent deadlocks.
            expires_at = timezone.now() + LEASE
            for rows in filter(None, row_groups):
                _filter_still_leased(rows).update(due_at=expires_at)
        for row in chain(*row_groups):
            row.due_at = expires_at
        renewed_ids = RemoteHost.objects.filter(pk__in=self.hosts, due_at=expires_at).values_list("id", flat=True)
        self.hosts = {host_id: self.hosts[host_id] for host_id in renewed_ids}

    def _release_hosts(self, host_ids: set[int]) -> None:
        hosts = [self.hosts.pop(host_id) for host_id in host_ids]
        for backoff_factor in {host.backoff_factor for host in hosts}:
            group = [host for host in hosts if host.backoff_factor == backoff_factor]
            delay = timedelta(seconds=group[0].seconds_between_probes)  # The rate limit applies across workers.
            _filter_still_leased(group).update(due_at=timezone.now() + delay, backoff_factor=backoff_factor)


def _filter_still_leased(rows: Sequence[Row]) -> QuerySet[Row]:
    lease_tokens = {row.due_at for row in rows}
    return type(rows[0])._base_manager.filter(pk__in=[row.pk for row in rows], due_at__in=lease_tokens)
