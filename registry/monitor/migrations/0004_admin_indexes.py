from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('catalog', '0003_labels'),
        ('monitor', '0003_host_slowdown'),
    ]

    operations = [
        migrations.AlterField(
            model_name='endpoint',
            name='picked',
            field=models.BooleanField(default=False, verbose_name='Picked'),
        ),
        migrations.AddIndex(
            model_name='endpoint',
            index=models.Index(condition=models.Q(('kind', 'package'), models.Q(('cause', 'unsupported_package'), _negated=True)), fields=['kind', '-picked', 'address', 'id', 'cause'], name='endpoint_runnable'),
        ),
        migrations.AddIndex(
            model_name='endpoint',
            index=models.Index(condition=models.Q(('cause', 'address_not_allowed')), fields=['cause'], name='endpoint_out_of_reach'),
        ),
    ]
