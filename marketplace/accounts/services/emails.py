"""An email address belongs to one account. Comparison is case-insensitive."""

from allauth.account.models import EmailAddress
from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy as _

from marketplace.accounts.models import User

ADDRESS_TAKEN_MESSAGE = _("This email address belongs to another account.")


def find_address_owner_id(email: str) -> int | None:
    """Return the id of the user who owns `email`.

    A database may contain an address for several users. Precedence: the user who verified it, then a user for whom an
    admin set it (which creates no `EmailAddress` row), then the user who added it first.
    """
    rows = list(EmailAddress.objects.filter(email__iexact=email).order_by("id").values_list("user", "verified"))
    user_ids = [user_id for user_id, _is_verified in rows]
    verified_ids = [user_id for user_id, is_verified in rows if is_verified]
    set_by_admin = User.objects.filter(email__iexact=email).exclude(pk__in=user_ids).order_by("id")
    return next(iter([*verified_ids, *set_by_admin.values_list("id", flat=True), *user_ids]), None)


def validate_address_available(email: str, user_id: int | None = None) -> None:
    if email and find_address_owner_id(email) not in (None, user_id):
        raise ValidationError(ADDRESS_TAKEN_MESSAGE)


def replace_primary_address(user_id: int, email: str) -> None:
    """Apply an admin's change of `User.email`, so that the old address cannot sign in or reset the password."""
    addresses = EmailAddress.objects.filter(user_id=user_id)
    addresses.filter(primary=True).exclude(email=email).delete()
    if email:
        addresses.update_or_create(user_id=user_id, email=email, defaults={"primary": True})
