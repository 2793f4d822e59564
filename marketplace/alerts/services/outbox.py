"""Stores alerts and queues their deliveries. Call these functions under the write lock."""

from collections.abc import Iterable
from typing import Any

from django.db.models import F
from django.utils import timezone

from marketplace.accounts.models import User
from marketplace.alerts.models import RETENTION_PERIOD, Alert, Delivery
from marketplace.alerts.selectors import get_settings_by_user


def build_alerts(kind: str, event_key: str, paths_by_user: dict[int, str], **fields: Any) -> list[Alert]:
    """Return one unsaved alert for each user id. `occurred_at` defaults to now."""
    fields = {"kind": kind, "event_key": event_key, "occurred_at": timezone.now(), **fields}
    return [Alert(user_id=user_id, path=path, **fields) for user_id, path in paths_by_user.items()]


def create_alerts(alerts: list[Alert]) -> None:
    Alert.objects.bulk_create(alerts)
    queue_deliveries([alert for alert in alerts if not alert.is_deferred])


def exclude_existing_alerts(alerts: Iterable[Alert]) -> list[Alert]:
    """Deduplicate events that are derived from the current state, and so are detected repeatedly."""
    cutoff = timezone.now() - RETENTION_PERIOD
    unique = {(alert.user_id, alert.event_key): alert for alert in alerts if alert.occurred_at > cutoff}
    user_ids, event_keys = {user_id for user_id, _ in unique}, {event_key for _, event_key in unique}
    existing = set(Alert.objects.filter(user__in=user_ids, event_key__in=event_keys).values_list("user", "event_key"))
    return [alert for key, alert in unique.items() if key not in existing]


def queue_deliveries(alerts: list[Alert]) -> None:
    user_ids = {alert.user_id for alert in alerts}
    settings_by_user = get_settings_by_user(user_ids)
    users_with_email = set(User.objects.filter(pk__in=user_ids).exclude(email="").values_list("id", flat=True))
    deliveries = []
    for alert in alerts:
        if alert.user_id in users_with_email and settings_by_user[alert.user_id].by_email:
            deliveries.append(_build_delivery(alert, Delivery.Channel.EMAIL))
        if settings_by_user[alert.user_id].webhook_url:
            deliveries.append(_build_delivery(alert, Delivery.Channel.WEBHOOK))
    # A delivery waits for the earlier ones with its key, so those must not wait for their next retry.
    retry_deliveries_now(ordering_key__in={delivery.ordering_key for delivery in deliveries})
    Delivery.objects.bulk_create(deliveries)


def retry_deliveries_now(**filters: object) -> None:
    """Make due the deliveries that match `filters` and await a retry. A delivery in progress keeps its lease."""
    Delivery.objects.filter(due_at__isnull=False, retry_at=F("due_at"), **filters).update(due_at=timezone.now())


def _build_delivery(alert: Alert, channel: str) -> Delivery:
    ordering_key = f"{alert.user_id}:{channel}:{alert.server_id or alert.uuid}"  # Unique if there is no server.
    return Delivery(alert=alert, channel=channel, ordering_key=ordering_key)
