"""System checks for settings that parse but are invalid. Operator commands do not start if one reports an error."""

from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning, register
from django.db import connection
from django.utils.translation import gettext as _

CHECK_TAG = "plaza"


@register(CHECK_TAG, deploy=True)
def check_public_url(**kwargs: Any) -> list[CheckMessage]:
    if settings.PLAZA_PUBLIC_URL:
        return []
    # Translated because the admin shows it. The errors below prevent start-up, so no page shows them.
    message = _("PLAZA_PUBLIC_URL is not set, so the site is reachable only from this machine.")
    hint = _("Set it to the site’s public URL, such as https://plaza.example.com.")
    return [Warning(message, hint, id="plaza.W001")]


@register(CHECK_TAG)
def check_settings(**kwargs: Any) -> list[CheckMessage]:
    errors: list[CheckMessage] = []
    if connection.settings_dict["NAME"] in ("", ":memory:"):
        errors += [Error("DATABASE_URL names no persistent database.", "Use postgres://user@host/db", id="plaza.E002")]
    if settings.REDIS_URL and urlsplit(settings.REDIS_URL).scheme not in ("redis", "rediss"):
        errors += [Error("REDIS_URL is not a Redis URL.", "Use redis://host:6379/0 or rediss://…", id="plaza.E003")]
    if len(settings.SECRET_KEY) < 32:
        hint = "Unset it to generate a key, or use the output of `openssl rand -hex 32`."
        errors += [Error("PLAZA_SECRET_KEY is shorter than 32 characters.", hint, id="plaza.E004")]
    if settings.PLAZA_PROXY_COUNT < 0:
        hint = "Set it to the number of proxies that append to X-Forwarded-For."
        errors += [Error("PLAZA_PROXY_COUNT is negative.", hint, id="plaza.E005")]
    if settings.DEBUG and settings.PLAZA_PUBLIC_URL:
        errors += [Error("PLAZA_DEBUG exposes settings to visitors.", "Unset it on a public site.", id="plaza.E006")]
    return errors
