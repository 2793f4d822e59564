"""Username rules. A username becomes the namespace `user.<username>`, so it must not be confusable with another."""

import re

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from registry.catalog.names import normalize_confusables

# No dots: `user.ada.tools` would be a sub-namespace of `user.ada`.
USERNAME_PATTERN = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
MAX_USERNAME_LENGTH = 39
# These could impersonate the site's operators, so only an admin invitation can register them.
_RESERVED_NAMES = ("admin", "administrator", "moderator", "official", "plaza", "root", "security", "staff", "support")


def validate_username(username: str) -> None:
    if not (username.isascii() and USERNAME_PATTERN.fullmatch(username.lower())) or len(username) > MAX_USERNAME_LENGTH:
        message = _("A username has at most %(length)d letters (a to z) and digits, with single hyphens between them.")
        raise ValidationError(message, params={"length": MAX_USERNAME_LENGTH})


def is_reserved_username(username: str) -> bool:
    return normalize_confusables(username) in map(normalize_confusables, _RESERVED_NAMES)
