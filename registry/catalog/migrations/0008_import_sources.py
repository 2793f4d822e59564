import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('catalog', '0007_oversized_readme_html'),
    ]

    operations = [
        migrations.AddField(
            model_name='release',
            name='source_status',
            field=models.CharField(blank=True, db_default='', default='', max_length=10),
        ),
        migrations.AddField(
            model_name='release',
            name='source_updated_at',
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name='server',
            name='default_description',
            field=models.TextField(blank=True, db_default='', default=''),
        ),
        migrations.AddField(
            model_name='server',
            name='default_title',
            field=models.TextField(blank=True, db_default='', default=''),
        ),
        migrations.AddField(
            model_name='server',
            name='imported_details',
            field=models.JSONField(blank=True, default=dict),
        ),
        migrations.CreateModel(
            name='RetiredListing',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('version', models.CharField(max_length=255)),
                ('content', models.TextField()),
                ('source', models.CharField(max_length=300)),
                ('observed_at', models.DateTimeField(null=True)),
                ('server', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='catalog.server')),
            ],
        ),
    ]
