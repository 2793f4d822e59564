from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("mirror", "0003_backfill_imported_details")]

    operations = [
        migrations.RenameField("mirror", "since", "updated_since"),
        migrations.RenameField("mirror", "pass_began", "run_started_at"),
        migrations.RenameField("mirror", "records", "record_count"),
        migrations.RenameField("mirror", "skipped", "skipped_count"),
        migrations.AlterField("mirror", "record_count", models.IntegerField(default=0, verbose_name="records synced")),
        migrations.AlterField("mirror", "skipped_count", models.IntegerField(default=0, verbose_name="records skipped")),
        migrations.AlterField("mirror", "finished_at", models.DateTimeField(null=True, verbose_name="last synced")),
    ]
