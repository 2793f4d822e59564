from django.db import migrations, models

KINDS = ("down", "recovered", "changed", "deprecated", "withdrawn", "hidden", "test")


class Migration(migrations.Migration):
    dependencies = [("alerts", "0003_held")]

    operations = [
        # Alerts that exist already count as seen.
        migrations.AddField("alert", "seen", models.BooleanField(default=True)),
        migrations.AlterField("alert", "seen", models.BooleanField(default=False)),
        migrations.AlterField(
            "alert", "kind", models.CharField(choices=[(kind, kind.title()) for kind in KINDS], max_length=10)
        ),
        migrations.AddIndex(
            "alert", models.Index(condition=models.Q(("seen", False)), fields=["user"], name="unseen_alerts")
        ),
    ]
