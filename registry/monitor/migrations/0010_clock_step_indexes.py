from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("catalog", "0010_remove_status_apart"), ("monitor", "0009_fill_endpoint_health")]

    operations = [
        migrations.AddIndex("endpoint", models.Index(fields=["checked_at"], name="endpoint_checked_at")),
        migrations.AddIndex(
            "endpoint",
            models.Index(condition=models.Q(("full_due_at", None)), fields=["due_at"], name="endpoint_requested"),
        ),
    ]
