from django.db import migrations

from registry.catalog.migrations._legacy_messages import build_field_operations


class Migration(migrations.Migration):
    dependencies = [("mirror", "0004_standard_names")]

    operations = build_field_operations("mirror", "mirror", "error", default="", verbose_name="error")
