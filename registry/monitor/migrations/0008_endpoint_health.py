from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("catalog", "0006_down_endpoint_count"), ("monitor", "0007_credential_instructions")]

    operations = [
        migrations.AddField("endpoint", "error_cause", models.CharField(default="", max_length=40)),
        migrations.AddField("endpoint", "error_reason", models.TextField(default="")),
        migrations.AddField("endpoint", "error_since", models.DateTimeField(null=True)),
        migrations.AddField("endpoint", "error_status", models.CharField(default="", max_length=15)),
        migrations.AddField("endpoint", "requires_secret", models.BooleanField(default=False)),
        migrations.CreateModel(
            "EndpointRollup",
            [
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "endpoint", "day", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("day", models.IntegerField()),
                ("available_seconds", models.IntegerField()),
                ("down_seconds", models.IntegerField()),
                ("probe_count", models.IntegerField()),
                ("failed_probe_count", models.IntegerField()),
                (
                    "endpoint",
                    models.ForeignKey(
                        db_index=False, on_delete=models.CASCADE, related_name="rollups", to="monitor.endpoint"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            "ProbeError",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("address", models.TextField()),
                ("at", models.DateTimeField()),
                ("status", models.CharField(max_length=15)),
                ("cause", models.CharField(max_length=40)),
                ("reason", models.TextField()),
                ("server", models.ForeignKey(on_delete=models.CASCADE, related_name="+", to="catalog.server")),
            ],
        ),
    ]
