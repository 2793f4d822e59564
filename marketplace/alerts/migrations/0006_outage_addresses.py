from django.db import migrations, models


def name_addresses(apps, schema_editor):
    endpoints = apps.get_model('monitor', 'Endpoint').objects
    for outage in apps.get_model('alerts', 'Outage').objects.all():
        down = endpoints.filter(server=outage.pk, status='down').values_list('address', flat=True)
        outage.addresses = ['', *down]
        outage.save()


class Migration(migrations.Migration):

    dependencies = [
        ('alerts', '0005_invited'),
        ('monitor', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='outage',
            name='addresses',
            field=models.JSONField(default=list),
        ),
        migrations.RunPython(name_addresses, migrations.RunPython.noop),
    ]
