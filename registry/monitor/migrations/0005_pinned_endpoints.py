from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("catalog", "0004_apart"), ("monitor", "0004_admin_indexes")]

    operations = [
        migrations.AddField("endpoint", "is_current", models.BooleanField(default=True)),
        migrations.AddField("endpoint", "package_version", models.CharField(default="", max_length=255)),
        migrations.AddIndex(
            "endpoint",
            models.Index(condition=models.Q(("is_current", False)), fields=["server"], name="endpoint_not_current"),
        ),
    ]
