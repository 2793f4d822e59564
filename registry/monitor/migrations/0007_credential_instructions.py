from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("monitor", "0006_endpoint_keys")]

    operations = [migrations.AddField("credential", "publishes_instructions", models.BooleanField(default=False))]
