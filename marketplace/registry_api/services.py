from django.utils.translation import gettext as _

from marketplace.accounts.models import User
from marketplace.accounts.services.tokens import generate_secret, hash_secret
from marketplace.core.http import build_registry_base_url
from marketplace.profiles.models import Profile
from marketplace.publishing.exceptions import PublishingError
from marketplace.registry_api.models import RegistryLink

KEY_LENGTH = 32
MAX_LINKS = 100


def create_link(owner: User, profile: Profile | None, secret: str = "") -> str:
    """Return the base URL. Only a digest of its secret is stored, and repeating `secret` creates no second link."""
    if owner.registry_links.count() >= MAX_LINKS:
        raise PublishingError(_("You have too many base URLs. Revoke one first."))
    key = (secret or generate_secret())[:KEY_LENGTH]
    RegistryLink.objects.get_or_create(owner=owner, profile=profile, digest=hash_secret(key), hint=key[:6])
    return build_registry_base_url(key)


def has_link(owner: User, secret: str) -> bool:
    return owner.registry_links.filter(digest=hash_secret(secret[:KEY_LENGTH])).exists()


def revoke_link(owner: User, link_id: int) -> bool:
    return owner.registry_links.filter(pk=link_id).delete()[0] > 0
