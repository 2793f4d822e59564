from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0003_labels")]
    operations = [
        migrations.RenameModel("Allowance", "RateLimitCounter"),
        migrations.RenameField("ratelimitcounter", "used", "count"),
        migrations.RenameField("user", "skeleton", "normalized_name"),
        migrations.RenameField("token", "ending", "suffix"),
        migrations.RenameField("invitation", "makes_admin", "grants_admin"),
        migrations.AlterField("invitation", "note", models.CharField("recipient", max_length=200, blank=True)),
    ]
