"""Rate-limits content alerts for each server and user. Excess alerts are deferred and summarized, never dropped."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.db.models import Count, F, QuerySet
from django.utils import timezone

from marketplace.alerts.models import Alert
from marketplace.alerts.services.outbox import create_alerts

MAX_UNDAMPED_ALERTS_PER_DAY = 5
MAX_SUMMARY_EXPONENT = 3
MAX_SUMMARY_LINES = 200


def get_base_delay() -> timedelta:
    """Return three probe intervals, which is 15 minutes by default."""
    return timedelta(seconds=min(max(3 * settings.PLAZA_CHECK_INTERVAL, 30), 1200))


def create_damped_alerts(alerts: list[Alert], kinds: Iterable[str]) -> None:
    """Create `alerts`, all about one server. Defer those whose user has exceeded the daily limit for `kinds`."""
    if not alerts:
        return
    now = timezone.now()
    earlier = Alert.objects.filter(server=alerts[0].server_id, kind__in=kinds)
    remaining = merge_into_deferred_alerts(alerts, earlier.filter(send_at__isnull=False))
    recent = earlier.filter(occurred_at__gt=now - timedelta(days=1)).values_list("user").annotate(Count("id"))
    counts: dict[int, int] = dict(recent)
    for alert in remaining:
        if (excess := counts.get(alert.user_id, 0) - MAX_UNDAMPED_ALERTS_PER_DAY) >= 0:
            alert.is_deferred, alert.send_at = True, now + get_base_delay() * 4 ** min(excess, MAX_SUMMARY_EXPONENT)
    create_alerts(remaining)


def merge_into_deferred_alerts(alerts: list[Alert], targets: QuerySet[Alert]) -> list[Alert]:
    """Merge each of `alerts` into its user's latest deferred alert in `targets`. Return the alerts not merged."""
    deferred_by_user = {alert.user_id: alert for alert in targets.filter(is_deferred=True).order_by("id")}
    remaining, ids_by_values = [], defaultdict(list)
    for alert in alerts:
        if (deferred := deferred_by_user.get(alert.user_id)) is None:
            remaining.append(alert)
            continue
        details = _join_diffs(deferred.details, alert.details) if alert.kind == Alert.Kind.CHANGED else alert.details
        # `exclude_existing_alerts` must find the latest state-derived key. A change log entry is read only once.
        event_key = deferred.event_key if alert.event_key.startswith("change:") else alert.event_key
        ids_by_values[alert.kind, event_key, details].append(deferred.pk)
    for (kind, event_key, details), ids in ids_by_values.items():
        merged = Alert.objects.filter(pk__in=ids)
        merged.update(kind=kind, event_key=event_key, details=details, is_read=False, event_count=F("event_count") + 1)
    return remaining


def _join_diffs(earlier: str, later: str) -> str:
    """Keep all of `later`, and as many of the last lines of `earlier` as fit in `MAX_SUMMARY_LINES`."""
    earlier_lines, later_lines = earlier.splitlines(), later.splitlines()
    omitted_count = max(len(earlier_lines) + len(later_lines) - MAX_SUMMARY_LINES, 0)
    marker = ["…"] if omitted_count and earlier_lines else []
    return "\n".join([*marker, *earlier_lines[omitted_count:], *later_lines])
