from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('mirror', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='mirror',
            name='skip_reasons',
            field=models.JSONField(default=list),
        ),
    ]
