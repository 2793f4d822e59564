from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('publishing', '0003_loan'),
    ]

    operations = [
        migrations.AddField(
            model_name='maintainer',
            name='only_invited',
            field=models.BooleanField(default=False),
        ),
    ]
