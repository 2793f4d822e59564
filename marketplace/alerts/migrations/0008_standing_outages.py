from datetime import timedelta

from django.db import migrations
from django.db.models import F
from django.utils import timezone

ALERT_RETENTION = timedelta(days=90)


def convert_outages(apps, schema_editor):
    """An `Outage` lists addresses. Who was told of it follows from each user's last alert about the server."""
    Alert, AnnouncedOutage, EndpointState, Outage = (
        apps.get_model("alerts", name) for name in ("Alert", "AnnouncedOutage", "EndpointState", "Outage")
    )
    Endpoint, Entry = apps.get_model("monitor", "Endpoint"), apps.get_model("profiles", "Entry")
    now = timezone.now()
    for outage in Outage.objects.all():
        alerts = Alert.objects.filter(server=outage.server_id, kind__in=("down", "recovered")).order_by("id")
        last_alerts = {alert.user_id: alert for alert in alerts.only("user", "kind", "path")}
        notified = {user_id: alert for user_id, alert in last_alerts.items() if alert.kind == "down"}
        owner_ids = {user_id for user_id, alert in notified.items() if alert.path.endswith("/manage")}
        for endpoint in Endpoint.objects.filter(server=outage.server_id, address__in=outage.addresses):
            state = EndpointState.objects.create(
                endpoint_id=endpoint.pk,
                server_id=outage.server_id,
                address=endpoint.address,
                is_down=True,
                changed_at=endpoint.status_since or now,
                cause=endpoint.cause,
                reason=endpoint.reason,
                outage_count=1,
                announced_count=1,
            )
            is_pruned = state.changed_at < now - ALERT_RETENTION
            pins = Entry.objects.filter(endpoint=endpoint).values_list("profile__owner", "enabled_at")
            user_ids = {
                key for key, enabled_at in pins if key in notified or (is_pruned and enabled_at <= state.changed_at)
            }
            user_ids |= owner_ids if endpoint.is_current else set()
            AnnouncedOutage.objects.bulk_create(AnnouncedOutage(state=state, user_id=key) for key in user_ids)


def order_pending_deliveries(apps, schema_editor):
    Delivery = apps.get_model("alerts", "Delivery")
    pending = Delivery.objects.filter(due_at__isnull=False)
    deliveries = list(pending.select_related("alert"))
    for delivery in deliveries:
        alert = delivery.alert
        delivery.ordering_key = f"{alert.user_id}:{delivery.channel}:{alert.server_id or alert.uuid}"
    Delivery.objects.bulk_update(deliveries, ["ordering_key"], batch_size=500)
    pending.filter(attempts__gt=0).update(retry_at=F("due_at"))


class Migration(migrations.Migration):
    dependencies = [("alerts", "0007_endpoint_states"), ("profiles", "0004_pin_endpoints")]

    operations = [
        migrations.RunPython(convert_outages, migrations.RunPython.noop),
        migrations.RunPython(order_pending_deliveries, migrations.RunPython.noop),
    ]
