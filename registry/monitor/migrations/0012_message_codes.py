import json

from django.db import migrations

from registry.catalog.migrations._legacy_messages import build_field_operations, convert_rows, convert_value


def convert_content(content):
    report = json.loads(content)
    report["reason"] = convert_value(report["reason"])
    report["warnings"] = [convert_value(warning) for warning in report["warnings"]]
    for step in report["transcript"]:
        step["error"] = convert_value(step["error"])
    return json.dumps(report)


def convert_reports(apps, schema_editor):
    convert_rows(apps.get_model("monitor", "ProbeReport").objects.all(), "content", convert_content)


class Migration(migrations.Migration):
    dependencies = [("monitor", "0011_standard_names")]

    operations = [
        *build_field_operations("monitor", "endpoint", "error_message", default=""),
        *build_field_operations("monitor", "endpoint", "last_error_message", default=""),
        *build_field_operations("monitor", "statuschange", "error_message", default=""),
        *build_field_operations("monitor", "probeerror", "error_message"),
        migrations.RunPython(convert_reports, migrations.RunPython.noop),
    ]
