from dataclasses import dataclass

from django.db.models import Count, Min
from django.utils import timezone

from registry.monitor.clock import get_stalled_endpoints
from registry.monitor.models import Endpoint


@dataclass(frozen=True)
class ProbeLag:
    scheduled_count: int
    overdue_count: int
    max_delay_seconds: float


def get_probe_lag(kind: str = Endpoint.Kind.REMOTE) -> ProbeLag:
    """An endpoint that is stalled by a backward clock step counts as overdue by its remaining delay."""
    now = timezone.now()
    scheduled = Endpoint.objects.filter(kind=kind, due_at__isnull=False)
    overdue = scheduled.filter(due_at__lte=now)
    oldest_due_at = overdue.order_by("due_at").values_list("due_at", flat=True).first()
    stalled = get_stalled_endpoints(kind).aggregate(count=Count("id"), first=Min("due_at"))
    delay = max(now - (oldest_due_at or now), (stalled["first"] or now) - now)
    return ProbeLag(scheduled.count(), overdue.count() + stalled["count"], delay.total_seconds())
