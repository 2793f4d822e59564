from django.db import migrations, models

from registry.catalog.migrations._legacy_messages import build_field_operations


def move_error_messages(apps, schema_editor):
    outage_alerts = apps.get_model("alerts", "Alert").objects.filter(kind="down")
    outage_alerts.update(error_message=models.F("details"), details="")


class Migration(migrations.Migration):
    dependencies = [("alerts", "0010_standard_names")]

    operations = [
        migrations.AddField("alert", "error_message", models.TextField(default="")),
        migrations.RunPython(move_error_messages, migrations.RunPython.noop),
        *build_field_operations("alerts", "alert", "error_message", default=""),
        *build_field_operations("alerts", "endpointstate", "error_message", default=""),
        *build_field_operations("alerts", "delivery", "error", default=""),
    ]
