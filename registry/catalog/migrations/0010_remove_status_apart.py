from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0009_backfill_import_sources"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="server",
            name="status_apart",
        ),
    ]
