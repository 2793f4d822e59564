from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('catalog', '0003_labels'),
    ]

    operations = [
        migrations.AddField(
            model_name='server',
            name='status_apart',
            field=models.JSONField(default=dict),
        ),
    ]
