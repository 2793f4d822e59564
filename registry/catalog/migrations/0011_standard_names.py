from django.db import migrations, models

KINDS = {"release": "Release", "details": "Metadata", "snapshot": "Snapshot", "status": "Status", "figures": "Metrics"}
CONSTRAINT = models.UniqueConstraint(
    condition=models.Q(retired=False), fields=("server", "version"), name="unique_release_version"
)


class Migration(migrations.Migration):
    # The data migrations of `mirror` and `monitor` use the old names, so they must run first.
    dependencies = [
        ("catalog", "0010_remove_status_apart"),
        ("mirror", "0003_backfill_imported_details"),
        ("monitor", "0009_fill_endpoint_health"),
    ]

    operations = [
        migrations.RenameModel("Follower", "ConsumerOffset"),
        migrations.RenameModel("RetiredListing", "RetiredSnapshot"),
        migrations.RenameField("consumeroffset", "position", "offset"),
        migrations.RenameField("change", "at", "created_at"),
        migrations.RenameField("server", "skeleton", "normalized_name"),
        migrations.RenameField("server", "listed", "is_visible"),
        migrations.RenameField("server", "ways", "connection_types"),
        migrations.RenameField("server", "category_chosen", "is_category_manual"),
        migrations.RenameField("server", "imported_details", "imported_metadata"),
        migrations.RenameField("server", "status_cause", "error_code"),
        migrations.RenameField("server", "status_reason", "error_message"),
        migrations.AlterField("change", "kind", models.CharField(choices=list(KINDS.items()), max_length=10)),
        migrations.RemoveConstraint("release", "one_release_a_version"),
        migrations.AddConstraint("release", CONSTRAINT),
    ]
