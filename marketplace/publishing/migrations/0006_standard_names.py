from django.conf import settings
from django.db import migrations, models
from django.db.models import CASCADE
from django.utils import timezone

USER, VERIFICATION = settings.AUTH_USER_MODEL, "namespaceverification"
METHODS = {"account": "Account on this site", "dns": "DNS record", "http": "Well-known file", "github": "GitHub"}
METHOD = {"max_length": 10, "choices": METHODS | {"admin": "Granted by an admin"}}
PRIMARY_KEY = {"primary_key": True, "serialize": False}
# Only labels and related names change.
ALTERED_FIELDS = [
    ("claim", "method", models.CharField(**METHOD)),
    (VERIFICATION, "method", models.CharField("method", default="admin", editable=False, **METHOD)),
    (VERIFICATION, "verified_at", models.DateTimeField("verified", default=timezone.now, editable=False)),
    (VERIFICATION, "user", models.ForeignKey(USER, CASCADE, "namespace_verifications", verbose_name="user")),
    ("maintainer", "user", models.ForeignKey(USER, CASCADE, "maintainer_roles")),
    ("credentialowner", "user", models.ForeignKey(USER, CASCADE, "owned_credentials")),
    ("credentialowner", "credential", models.OneToOneField("monitor.Credential", CASCADE, **PRIMARY_KEY)),
]


def rename_permissions(apps, schema_editor, old="proof", new=VERIFICATION):
    """RenameModel renames the content type but not the codenames that users and groups were granted."""
    permissions = apps.get_model("auth", "Permission").objects.filter(content_type__app_label="publishing")
    for action in ("add", "change", "delete", "view"):
        permissions.filter(codename=f"{action}_{old}").update(codename=f"{action}_{new}")


class Migration(migrations.Migration):
    dependencies = [
        ("publishing", "0005_reverification"),
        ("auth", "0012_alter_user_first_name_max_length"),
        ("mirror", "0003_backfill_imported_details"),
    ]

    operations = [
        migrations.RemoveConstraint("proof", "one_proof_a_method"),
        migrations.RemoveConstraint("maintainer", "one_maintainer_a_server"),
        migrations.RenameModel("Proof", "NamespaceVerification"),
        migrations.RenameModel("Loan", "CredentialOwner"),
        migrations.RenameField(VERIFICATION, "proven_at", "verified_at"),
        migrations.RenameField("claim", "proven_at", "verified_at"),
        migrations.RenameField("maintainer", "only_invited", "is_pending"),
        *(migrations.AlterField(*arguments) for arguments in ALTERED_FIELDS),
        migrations.AddConstraint(
            VERIFICATION, models.UniqueConstraint(fields=["user", "namespace", "method"], name="unique_verification")
        ),
        migrations.AddConstraint("maintainer", models.UniqueConstraint(fields=["server", "user"], name="unique_role")),
        migrations.RunPython(rename_permissions, lambda *args: rename_permissions(*args, VERIFICATION, "proof")),
    ]
