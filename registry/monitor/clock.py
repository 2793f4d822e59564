"""Reschedules probes after the system clock stepped back."""

from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet

from registry.catalog import change_log
from registry.monitor import state_machine
from registry.monitor.models import Endpoint, RemoteHost
from registry.scheduler.clock import get_future_threshold, reset_future_rows

LEASE_BY_KIND: dict[str, timedelta] = {
    Endpoint.Kind.REMOTE: timedelta(seconds=30),
    Endpoint.Kind.PACKAGE: timedelta(minutes=10),
}


def get_stalled_endpoints(kind: str) -> QuerySet[Endpoint]:
    """Return the endpoints of `kind` whose `due_at` was computed from a later clock.

    Either `checked_at` is in the future, or a requested probe is due more than one lease ahead.
    """
    threshold = get_future_threshold()
    latest_due_at = threshold + LEASE_BY_KIND[kind]
    # Separate subqueries, so that each uses its own index instead of a scan of the queue.
    probed_in_future = Endpoint.objects.filter(checked_at__gt=threshold).values("pk")
    requested_in_future = Endpoint.objects.filter(full_probe_due_at=None, due_at__gt=latest_due_at).values("pk")
    candidates = Endpoint.objects.filter(pk__in=probed_in_future.union(requested_in_future))
    return candidates.filter(kind=kind, due_at__gt=latest_due_at)


def reschedule_stalled_probes() -> None:
    max_host_delay = timedelta(seconds=state_machine.MAX_BACKOFF_FACTOR / settings.PLAZA_HOST_RATE)
    reset_future_rows(RemoteHost.objects.all(), max(max_host_delay, LEASE_BY_KIND[Endpoint.Kind.REMOTE]))
    for kind, lease in LEASE_BY_KIND.items():
        if (stalled := get_stalled_endpoints(kind)).exists():
            with change_log.acquire_write_lock():
                reset_future_rows(stalled, lease)
