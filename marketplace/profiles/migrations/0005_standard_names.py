from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("profiles", "0004_pin_endpoints"), ("alerts", "0008_standing_outages")]  # 0008 reads `Entry`.
    operations = [
        migrations.RemoveConstraint("profile", "one_profile_a_name"),
        migrations.RemoveConstraint("entry", "one_entry_a_server"),
        migrations.RenameModel("Entry", "ProfileServer"),
        migrations.RenameField("profileserver", "way", "connection_id"),
        migrations.RenameField("profileserver", "imported", "is_imported"),
        migrations.AddConstraint("profile", models.UniqueConstraint(fields=["owner", "name"], name="unique_profile_name")),
        migrations.AddConstraint("profileserver", models.UniqueConstraint(fields=["profile", "server"], name="unique_profile_server")),
    ]
