from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0002_cause"),
        ("catalog", "0002_release_stored_at"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="alert",
            name="held",
            field=models.BooleanField(default=False),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(condition=models.Q(("held", True)), fields=["at"], name="held_alerts"),
        ),
    ]
