import orjson
from django.db import migrations

from registry.monitor.endpoint_specs import get_package_version


def fill_package_versions(apps, schema_editor):
    Endpoint = apps.get_model("monitor", "Endpoint")
    packages = list(Endpoint.objects.filter(kind="package").exclude(package="").only("package"))
    for endpoint in packages:
        endpoint.package_version = get_package_version(orjson.loads(endpoint.package))
    Endpoint.objects.bulk_update(packages, ["package_version"], batch_size=500)


def add_transitions_to_unread_changes(apps, schema_editor):
    """Older STATUS entries hold each endpoint's new status by address, without the previous status."""
    Endpoint = apps.get_model("monitor", "Endpoint")
    consumer = apps.get_model("catalog", "Follower").objects.filter(name="alerts").first()
    changes = apps.get_model("catalog", "Change").objects
    for change in changes.filter(kind="status", pk__gt=consumer.position if consumer else 0):
        findings = change.detail.get("addresses", {})
        change.detail["endpoints"] = [
            {
                "endpoint_id": endpoint_id,
                "address": address,
                "is_current": True,
                "old_status": "unknown",
                "new_status": findings[address]["to"],
                "cause": findings[address]["cause"],
                "reason": findings[address]["reason"],
            }
            for endpoint_id, address in Endpoint.objects.filter(server=change.server_id).values_list("id", "address")
            if address in findings
        ]
        change.save(update_fields=["detail"])


class Migration(migrations.Migration):
    dependencies = [("monitor", "0005_pinned_endpoints")]

    operations = [
        migrations.RunPython(fill_package_versions, migrations.RunPython.noop),
        migrations.RunPython(add_transitions_to_unread_changes, migrations.RunPython.noop),
    ]
