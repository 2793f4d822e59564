import hashlib

import orjson
from django.db import migrations


def backfill_imported_details(apps, schema_editor):
    """Editing a server claims it, so the details of an unclaimed server all came from an import."""
    servers = apps.get_model("catalog", "Server").objects
    claimed_ids = apps.get_model("publishing", "Claim").objects.values("server_id")
    unedited = servers.filter(origin__in=["imported", "starter"]).exclude(id__in=claimed_ids)
    rows = unedited.values_list("id", "source", "category", "category_chosen", "tags", "readme")
    updates = {}
    for server_id, source, category, category_chosen, tags, readme in rows.iterator(200):
        values = {"category": category if category_chosen else "", "tags": tags, "readme": readme}
        if any(values.values()):
            updates[server_id] = {
                field: [source, hashlib.sha256(orjson.dumps(value)).hexdigest()[:16]]
                for field, value in values.items()
                if value
            }
    for server_id, imported_details in updates.items():
        servers.filter(id=server_id).update(imported_details=imported_details)


class Migration(migrations.Migration):
    dependencies = [("mirror", "0002_skip_reasons"), ("catalog", "0008_import_sources"), ("publishing", "0001_initial")]

    operations = [migrations.RunPython(backfill_imported_details, migrations.RunPython.noop)]
