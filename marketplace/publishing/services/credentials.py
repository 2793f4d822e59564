"""A probe credential belongs to the user who stored it, and is deleted when they can no longer manage its server."""

from typing import Any

from marketplace.accounts.models import User
from marketplace.moderation import audit
from marketplace.moderation.models import AuditAction
from marketplace.publishing.permissions import Publisher
from registry.monitor.models import Credential


def revoke_unauthorized_credentials(user: User, *, revoke_all: bool = False) -> None:
    """Call this in the transaction that removes a permission from `user`."""
    publisher = Publisher.from_user(user)
    for credential in Credential.objects.filter(credentialowner__user=user).select_related("server"):
        if revoke_all or not publisher.can_manage(credential.server):
            audit.record_action("Plaza", AuditAction.REMOVE_CREDENTIAL, credential.server.name)
            credential.delete()


def on_user_saved(instance: User, **kwargs: Any) -> None:
    if not instance.is_active:
        revoke_unauthorized_credentials(instance, revoke_all=True)


def on_user_deleted(instance: User, **kwargs: Any) -> None:
    revoke_unauthorized_credentials(instance, revoke_all=True)
