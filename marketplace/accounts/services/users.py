from allauth.account.forms import default_token_generator
from allauth.account.utils import user_pk_to_url_str
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse
from django.utils.translation import gettext as _

from marketplace.accounts.models import User, validate_username_available
from marketplace.accounts.validators import validate_username


@transaction.atomic
def get_or_create_user(username: str) -> User:
    """Return the active user named `username`. A new user has no usable password."""
    validate_username(username)
    user = User.objects.filter(username=username.lower()).first()
    if user is None:
        validate_username_available(username)
        return User.objects.create_user(username)
    if not user.is_active:
        raise ValidationError(_("This account is disabled."))
    return user


def build_reset_path(user: User) -> str:
    key = {"uidb36": user_pk_to_url_str(user), "key": default_token_generator.make_token(user)}
    return reverse("account_reset_password_from_key", kwargs=key)
