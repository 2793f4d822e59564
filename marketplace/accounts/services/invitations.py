"""Single-use sign-up links: the one for the first admin, and those that admins create."""

from datetime import timedelta

from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from marketplace.accounts.models import Invitation, User
from marketplace.accounts.services.tokens import generate_secret, hash_secret

LIFETIME = timedelta(days=7)


class InvalidInvitationError(Exception):
    """The invitation is redeemed, deleted or expired."""


def issue_invitation(invitation: Invitation) -> str:
    """Save `invitation` and return the path of its link. Only the digest of the secret is stored."""
    secret = generate_secret()
    invitation.digest = hash_secret(secret)
    invitation.expires_at = timezone.now() + LIFETIME
    invitation.save()
    return reverse("accounts:invitation", args=[secret])


def create_admin_link(base_url: str) -> str | None:
    """Return a sign-up URL that grants admin rights, or None if the site has an admin."""
    return None if _has_admin() else base_url.rstrip("/") + issue_invitation(Invitation(grants_admin=True))


def find_invitation(digest: str) -> Invitation | None:
    invitation = Invitation.objects.filter(digest=digest, expires_at__gt=timezone.now()).first()
    return None if invitation and invitation.grants_admin and _has_admin() else invitation


def redeem_invitation(digest: str, user: User) -> None:
    """Delete the invitation and apply it to `user`. Of two concurrent calls, one raises `InvalidInvitationError`."""
    invitation = find_invitation(digest)
    if invitation is None:
        raise InvalidInvitationError
    # Each server start prints a new admin link. Redeeming one invalidates all of them.
    redeemed = Q(grants_admin=True) if invitation.grants_admin else Q(digest=digest)
    deleted_count, _ = Invitation.objects.filter(redeemed).delete()
    if not deleted_count:
        raise InvalidInvitationError
    if invitation.grants_admin:
        user.is_staff = user.is_superuser = True
        user.save(update_fields=["is_staff", "is_superuser"])


def delete_expired_invitations() -> None:
    Invitation.objects.filter(expires_at__lte=timezone.now()).delete()


def _has_admin() -> bool:
    return User.objects.filter(is_superuser=True, is_active=True).exists()
