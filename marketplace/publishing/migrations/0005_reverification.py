
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('publishing', '0004_invited'),
    ]

    operations = [
        migrations.AddField(
            model_name='claim',
            name='is_expired',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='claim',
            name='was_imported',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='proof',
            name='challenge',
            field=models.CharField(default='', editable=False, max_length=100),
        ),
        migrations.AddField(
            model_name='proof',
            name='due_at',
            field=models.DateTimeField(db_index=True, default=django.utils.timezone.now, null=True),
        ),
        migrations.AddField(
            model_name='proof',
            name='failing_since',
            field=models.DateTimeField(editable=False, null=True),
        ),
    ]
