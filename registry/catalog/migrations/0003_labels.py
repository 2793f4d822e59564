from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('catalog', '0002_release_stored_at'),
    ]

    operations = [
        migrations.AlterField(
            model_name='server',
            name='description',
            field=models.TextField(default='', verbose_name='Description'),
        ),
        migrations.AlterField(
            model_name='server',
            name='hidden',
            field=models.BooleanField(default=False, verbose_name='hidden'),
        ),
        migrations.AlterField(
            model_name='server',
            name='lifecycle',
            field=models.CharField(choices=[('active', 'Active'), ('deprecated', 'Deprecated'), ('deleted', 'Withdrawn')], default='active', max_length=10, verbose_name='state'),
        ),
        migrations.AlterField(
            model_name='server',
            name='origin',
            field=models.CharField(choices=[('starter', 'Starter catalog'), ('imported', 'Imported'), ('published', 'Published here'), ('builtin', 'This site')], max_length=10, verbose_name='origin'),
        ),
        migrations.AlterField(
            model_name='server',
            name='title',
            field=models.TextField(default='', verbose_name='Title'),
        ),
    ]
