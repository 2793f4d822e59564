from django.conf import settings
from django.db import migrations, models

KINDS = ("down", "recovered", "changed", "deprecated", "withdrawn", "hidden")
KINDS += ("restored", "reported", "invited", "unverified", "revoked", "test")


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0006_outage_addresses"),
        ("catalog", "0006_down_endpoint_count"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            "AnnouncedOutage",
            [("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"))],
        ),
        migrations.CreateModel(
            "EndpointState",
            [
                ("endpoint_id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("address", models.TextField()),
                ("is_down", models.BooleanField(default=False)),
                ("changed_at", models.DateTimeField()),
                ("cause", models.CharField(default="", max_length=40)),
                ("reason", models.TextField(default="")),
                ("outage_count", models.IntegerField(default=0)),
                ("announced_count", models.IntegerField(default=0)),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
            ],
        ),
        migrations.AddField("alert", "event_count", models.IntegerField(default=1)),
        migrations.AddField("alert", "has_sibling_endpoints", models.BooleanField(default=False)),
        migrations.AddField("alert", "send_at", models.DateTimeField(null=True)),
        migrations.AddField("alert", "subject", models.TextField(default="")),
        migrations.AddField("delivery", "ordering_key", models.CharField(default="", max_length=80)),
        migrations.AddField("delivery", "retry_at", models.DateTimeField(null=True)),
        migrations.AlterField(
            "alert", "kind", models.CharField(choices=[(kind, kind.title()) for kind in KINDS], max_length=10)
        ),
        migrations.AddIndex(
            "delivery",
            models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["ordering_key", "id"], name="pending_deliveries"
            ),
        ),
        migrations.AddField(
            "announcedoutage",
            "user",
            models.ForeignKey(on_delete=models.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            "endpointstate",
            "server",
            models.ForeignKey(on_delete=models.CASCADE, related_name="+", to="catalog.server"),
        ),
        migrations.AddField(
            "announcedoutage",
            "state",
            models.ForeignKey(on_delete=models.CASCADE, related_name="announcements", to="alerts.endpointstate"),
        ),
    ]
