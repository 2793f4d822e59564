from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('alerts', '0004_seen'),
    ]

    operations = [
        migrations.AlterField(
            model_name='alert',
            name='kind',
            field=models.CharField(choices=[('down', 'Down'), ('recovered', 'Recovered'), ('changed', 'Changed'), ('deprecated', 'Deprecated'), ('withdrawn', 'Withdrawn'), ('hidden', 'Hidden'), ('invited', 'Invited'), ('test', 'Test')], max_length=10),
        ),
    ]
