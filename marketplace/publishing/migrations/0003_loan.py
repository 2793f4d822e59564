from django.conf import settings
from django.db import migrations, models


def find_lenders(apps, schema_editor):
    """The audit log says who stored each credential. One goes if they are gone, or have lost a right since."""
    log = apps.get_model("moderation", "AuditEntry").objects.order_by("id")
    for credential in apps.get_model("monitor", "Credential").objects.select_related("server"):
        since = log.filter(at__gte=credential.created_at)
        stored = since.filter(action="set_credential", subject=credential.server.name).first()
        user = stored and stored.user
        if user and user.is_active:
            lost = models.Q(action="drop_proof", detail__startswith=f"{user.username} ")
            lost |= models.Q(action="drop_maintainer", subject=credential.server.name, detail=user.username)
            if not since.filter(lost).exists():
                apps.get_model("publishing", "Loan").objects.create(credential=credential, user=user)
                continue
        credential.delete()


class Migration(migrations.Migration):
    # PostgreSQL alters no table in a transaction that has written rows with deferred constraints.
    atomic = False
    dependencies = [
        ("publishing", "0002_who_proved_and_named"),
        ("moderation", "0001_initial"),
        ("monitor", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            "Loan",
            [
                (
                    "credential",
                    models.OneToOneField(
                        "monitor.Credential", models.CASCADE, primary_key=True, serialize=False, related_name="loan"
                    ),
                ),
                ("user", models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="loans")),
            ],
        ),
        migrations.RunPython(find_lenders, migrations.RunPython.noop, atomic=True),
    ]
