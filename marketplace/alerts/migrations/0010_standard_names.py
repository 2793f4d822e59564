from django.conf import settings
from django.db import migrations, models

RENAMED_FIELDS = {
    "alert": {"at": "occurred_at", "cause": "error_code", "event": "event_key", "held": "is_deferred", "seen": "is_read"},
    "endpointstate": {"cause": "error_code", "reason": "error_message"},
}


class Migration(migrations.Migration):
    dependencies = [("alerts", "0009_delete_outage")]

    operations = [
        # RenameField does not update the indexes and constraints that name a field.
        migrations.RemoveConstraint("alert", "one_alert_an_event"),
        migrations.RemoveIndex("alert", "held_alerts"),
        migrations.RemoveIndex("alert", "unseen_alerts"),
        migrations.RenameModel("Channels", "AlertSettings"),
        *(migrations.RenameField(model, *names) for model, fields in RENAMED_FIELDS.items() for names in fields.items()),
        migrations.AlterField(
            "alertsettings",
            "user",
            models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="alert_settings"),
        ),
        migrations.AddConstraint(
            "alert", models.UniqueConstraint(fields=["user", "event_key"], name="unique_alert_per_event")
        ),
        migrations.AddIndex(
            "alert", models.Index(fields=["occurred_at"], condition=models.Q(is_deferred=True), name="deferred_alerts")
        ),
        migrations.AddIndex(
            "alert", models.Index(fields=["user"], condition=models.Q(is_read=False), name="unread_alerts")
        ),
    ]
