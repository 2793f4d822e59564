from django.db import migrations

from registry.catalog.migrations._legacy_messages import build_field_operations, convert_rows, convert_value


def convert_detail(detail):
    for item in [detail, *detail.get("endpoints", ()), *detail.get("addresses", {}).values()]:
        if "reason" in item:
            item["reason"] = convert_value(item["reason"])
    return detail


def convert_change_log(apps, schema_editor):
    convert_rows(apps.get_model("catalog", "Change").objects.filter(kind="status"), "detail", convert_detail)


class Migration(migrations.Migration):
    dependencies = [("catalog", "0011_standard_names")]

    operations = [
        *build_field_operations("catalog", "server", "error_message", default=""),
        migrations.RunPython(convert_change_log, migrations.RunPython.noop),
    ]
