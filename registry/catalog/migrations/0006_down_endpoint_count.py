from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0005_unknown_token_cost"),
    ]

    operations = [
        migrations.AddField(
            model_name="server",
            name="down_endpoint_count",
            field=models.SmallIntegerField(db_default=0, default=0),
        ),
    ]
