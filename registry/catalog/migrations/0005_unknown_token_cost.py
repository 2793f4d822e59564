import orjson
from django.db import migrations, models

BATCH_SIZE = 500


def clear_incomplete_token_costs(apps, schema_editor):
    snapshots = apps.get_model("catalog", "Snapshot").objects
    servers = apps.get_model("catalog", "Server").objects
    change_model = apps.get_model("catalog", "Change")
    snapshot_ids = [
        snapshot_id
        for snapshot_id, content in snapshots.values_list("id", "content").iterator(20)
        if any(not isinstance(tool.get("inputSchema"), dict) for tool in orjson.loads(content)["tools"])
    ]
    for offset in range(0, len(snapshot_ids), BATCH_SIZE):
        batch = snapshot_ids[offset : offset + BATCH_SIZE]
        snapshots.filter(id__in=batch).update(token_cost=None)
        affected = servers.filter(snapshot_id__in=batch)
        affected.update(token_cost=None)
        # The search index stores token costs and is updated from the change log.
        change_model.objects.bulk_create(
            change_model(server_id=server_id, kind="figures") for server_id in affected.values_list("id", flat=True)
        )


class Migration(migrations.Migration):
    dependencies = [("catalog", "0004_apart")]

    operations = [
        migrations.AlterField(model_name="snapshot", name="token_cost", field=models.IntegerField(null=True)),
        migrations.RunPython(clear_incomplete_token_costs, migrations.RunPython.noop),
    ]
