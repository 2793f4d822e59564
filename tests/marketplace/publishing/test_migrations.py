from importlib import import_module

from django.apps import apps
from django.contrib.auth.models import Permission

from marketplace.accounts.models import User
from tests.marketplace.accounts.support import make_user


def test_granted_permission_survives_model_rename(db):
    permission, user = Permission.objects.filter(codename="add_namespaceverification"), make_user()
    user.user_permissions.add(permission.get())
    permission.update(codename="add_proof")
    import_module("marketplace.publishing.migrations.0006_standard_names").rename_permissions(apps, None)
    assert User.objects.get(pk=user.pk).has_perm("publishing.add_namespaceverification")
