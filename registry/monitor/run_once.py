"""Probes the due endpoints once, for `plaza sweep`."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from django.db.models import Count, Min, Q
from django.utils import timezone

from registry.catalog.models import Server
from registry.monitor import clock
from registry.monitor.leases import LeaseManager
from registry.monitor.models import Endpoint
from registry.monitor.probe_worker import ProbeWorker
from registry.monitor.services import endpoints, packages, probe_requests
from registry.protocol.result import Status
from registry.scheduler.clock import get_future_threshold


@dataclass(frozen=True)
class ProbeRunSummary:
    remote_count: int
    package_count: int
    server_count_by_status: dict[str, int]  # Of all visible servers, probed or not.
    unknown_error_counts: list[tuple[str, int]]  # One message for each error code, the most frequent first.


def probe_due_endpoints(
    probe_all: bool = False, on_progress: Callable[[int, int], object] = lambda done, total: None
) -> ProbeRunSummary:
    """Probe each due endpoint, or with `probe_all` run a full probe of every one. Running workers share the work."""
    endpoints.consume_all_changes()
    endpoints.sync_pinned_endpoints()
    packages.apply_sandbox_setting()
    clock.reschedule_stalled_probes()
    started_at = timezone.now()
    if probe_all:
        probe_requests.request_full_probes(Endpoint.objects.all(), started_at)
    # The second condition matches requested probes that a worker has leased.
    is_pending = Q(due_at__lte=started_at) | Q(due_at__isnull=False, full_probe_due_at=None)
    remotes = Endpoint.objects.filter(is_pending, kind=Endpoint.Kind.REMOTE)
    total = remotes.count() + packages.select_allowed_packages().filter(is_pending).count()

    def should_stop(leases: LeaseManager) -> bool:
        on_progress(min(leases.recorded_count, total), total)
        return not leases.tasks and not remotes.exists()

    ProbeWorker(remotes, should_stop).run()
    # A killed worker's package lease lasts for minutes, so only `probe_all` waits for leased packages.
    pending_packages = packages.select_allowed_packages().filter(is_pending if probe_all else Q(due_at__lte=started_at))
    while remaining_count := pending_packages.count():
        on_progress(max(total - remaining_count, 0), total)
        if not packages.probe_next_package(is_pending):
            time.sleep(1)
    on_progress(total, total)
    probed = Endpoint.objects.filter(checked_at__range=(started_at, get_future_threshold()))
    counts: dict[str, int] = dict(probed.values_list("kind").annotate(Count("id")))
    servers = Server.objects.filter_visible()
    statuses = servers.values_list("status").annotate(count=Count("id")).order_by("-count", "status")
    errors = servers.filter(status=Status.UNKNOWN).values("error_code").annotate(count=Count("id"))
    messages = errors.annotate(text=Min("error_message")).order_by("-count").values_list("text", "count")
    return ProbeRunSummary(counts.get("remote", 0), counts.get("package", 0), dict(statuses), list(messages))
