"""Updates a user's alert settings and read state."""

from django.conf import settings
from django.utils.translation import get_language

from marketplace.accounts.models import User
from marketplace.alerts.models import AlertSettings, Delivery, generate_feed_key, generate_webhook_secret
from marketplace.alerts.services.outbox import retry_deliveries_now


def save_active_language(user: User) -> AlertSettings:
    """Alerts are sent in the language in which `user` last signed in or opened the alert list."""
    language = get_language() or settings.LANGUAGE_CODE
    unchanged = AlertSettings.objects.filter(user=user, language=language).first()
    return unchanged or AlertSettings.objects.update_or_create(user=user, defaults={"language": language})[0]


def save_settings(alert_settings: AlertSettings, changed_fields: list[str]) -> None:
    """Save only `changed_fields`, so that concurrently rotated secrets are not overwritten."""
    alert_settings.save(update_fields=changed_fields)
    if "webhook_url" in changed_fields:
        retry_deliveries_now(alert__user=alert_settings.user_id, channel=Delivery.Channel.WEBHOOK)


def rotate_secrets(user: User) -> None:
    queryset = AlertSettings.objects.filter(user=user)
    queryset.update(feed_key=generate_feed_key(), webhook_secret=generate_webhook_secret())


def mark_alerts_read(user: User, max_id: int) -> None:
    user.alerts.filter(is_read=False, pk__lte=max_id).update(is_read=True)
