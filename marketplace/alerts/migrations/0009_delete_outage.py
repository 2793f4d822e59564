from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("alerts", "0008_standing_outages")]

    operations = [migrations.DeleteModel(name="Outage")]
