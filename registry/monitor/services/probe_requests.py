"""Probes on request, outside the regular schedule."""

import asyncio
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Min, QuerySet
from django.utils import timezone

from registry.catalog import change_log
from registry.catalog.models import Server
from registry.monitor.allowlist import get_site_allowlist
from registry.monitor.models import Credential, Endpoint
from registry.monitor.services.results import LeasedProbeAttempt, record_attempts
from registry.monitor.state_machine import ProbeAttempt
from registry.protocol.result import ProbeResult, Status


def request_full_probes(endpoints: QuerySet[Endpoint], due_at: datetime) -> None:
    """A running probe of one of `endpoints` loses its lease, so its result is discarded."""
    with change_log.acquire_write_lock():
        endpoints.filter(due_at__isnull=False).update(due_at=due_at, full_probe_due_at=None)


def request_server_probe(server: Server) -> int:
    """Move `server` to the front of the probe queue, and return how many of its endpoints will be probed.

    An endpoint whose last probe was inconclusive, or whose full probe is running, is not rescheduled.
    """
    eligible = list(server.endpoints.filter(due_at__isnull=False, inconclusive_since=None).only("server", "kind"))
    now = timezone.now()
    for kind in {endpoint.kind for endpoint in eligible}:
        oldest = Endpoint.objects.filter(kind=kind, due_at__lt=now).aggregate(oldest=Min("due_at"))["oldest"] or now
        # By primary key: with a filter on `kind`, SQLite may scan the whole queue.
        rows = Endpoint.objects.filter(pk__in=[endpoint.pk for endpoint in eligible if endpoint.kind == kind])
        request_full_probes(rows.exclude(full_probe_due_at=None, due_at__gt=now), oldest - timedelta(microseconds=1))
    return len(eligible)


def probe_url(url: str) -> ProbeResult:
    """Run a blocking full probe of `url`, subject to the IP allowlist, and store nothing."""
    from registry.protocol.prober import Prober, ProbeTarget  # Web processes load the HTTP client only on demand.

    prober = Prober(get_site_allowlist(), timeout=settings.PLAZA_PROBE_TIMEOUT)
    return asyncio.run(prober.probe_capabilities(ProbeTarget(url.strip())))


def probe_server_now(server: Server, url: str = "") -> bool:
    """Probe the remote `url` of `server` (default: the first) in this thread, and return True if it is available.

    A failure is not recorded, since only the worker can rule out a local network outage. Neither is `auth_required`
    if the server has a probe credential, which only the worker sends.
    """
    remotes = server.endpoints.filter(is_current=True, due_at__isnull=False, host__isnull=False).order_by("position")
    url = url or remotes.values_list("address", flat=True).first() or ""
    result = probe_url(url)
    if result.status not in (Status.UP, Status.AUTH_REQUIRED):
        return False
    endpoint = remotes.filter(address=url).select_related("host").first()  # Read now, for the current lease token.
    if endpoint and endpoint.host and (result.status == Status.UP or not Credential.objects.filter(server=server)):
        attempt = ProbeAttempt(result, timezone.now())
        record_attempts([LeasedProbeAttempt(endpoint, attempt, endpoint.host.probe_interval_seconds)])
    return True
