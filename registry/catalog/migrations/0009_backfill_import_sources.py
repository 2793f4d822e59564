import re

import orjson
from django.db import migrations
from django.db.models import Case, F, When

CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


def backfill_source_status(apps, schema_editor):
    releases = apps.get_model("catalog", "Release").objects
    # Only a local change sets both times to one value. `status_changed_at` is not altered by hiding a server.
    source_updated_at = Case(When(updated_at=F("stored_at"), then="status_changed_at"), default="updated_at")
    releases.filter(server__origin="imported").update(source_status=F("status"), source_updated_at=source_updated_at)


def restore_starter_titles(apps, schema_editor):
    change_model = apps.get_model("catalog", "Change")
    retired = apps.get_model("catalog", "Release")._base_manager.filter(retired=True, server__origin="imported")
    for release in retired.select_related("server__latest"):
        server = release.server
        starter_document, latest_document = orjson.loads(release.document), orjson.loads(server.latest.document)
        for key in ("title", "description"):
            text = CONTROLS.sub(" ", starter_document.get(key, "")).strip()
            setattr(server, f"default_{key}", text)
            if text and not latest_document.get(key):
                setattr(server, key, text)
        server.save()
        change_model.objects.create(server=server, kind="details")  # Updates the search index.


class Migration(migrations.Migration):
    dependencies = [("catalog", "0008_import_sources")]

    operations = [
        migrations.RunPython(backfill_source_status, migrations.RunPython.noop),
        migrations.RunPython(restore_starter_titles, migrations.RunPython.noop),
    ]
