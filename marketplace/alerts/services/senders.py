"""Sends an alert as an email or a webhook request."""

import base64
import hmac
import time
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage
from django.urls import reverse
from django.utils import translation
from django.utils.translation import gettext as _

from marketplace.accounts.mail import run_with_mail_timeout
from marketplace.alerts.models import AlertSettings, Delivery
from marketplace.alerts.selectors import get_confirmed_address
from marketplace.alerts.serializers import AlertSerializer
from marketplace.core.api.renderers import JsonRenderer
from registry.monitor.allowlist import get_site_allowlist
from registry.protocol.http.client import send_request_async
from registry.protocol.messages import MessageCode

WEBHOOK_TIMEOUT_SECONDS = 10
MAX_RESPONSE_BYTES = 2**20


class UndeliverableError(Exception):
    """A permanent delivery failure, which is not retried."""


def build_sender(delivery: Delivery, alert_settings: AlertSettings) -> Callable[[], Awaitable[None]]:
    """Load all the data now, so that the returned function does not use the database."""
    alert = delivery.alert
    with translation.override(alert_settings.language):
        if delivery.channel == Delivery.Channel.WEBHOOK:
            payload = JsonRenderer().render(AlertSerializer(alert).data)
            return partial(_post_webhook, alert_settings, str(alert.uuid), payload)
        footer = _("Change your delivery settings: %(url)s") % {"url": settings.SITE_URL + reverse("alerts:list")}
        text = "\n".join([alert.error_title, *alert.text_lines]).strip()
        body = "\n\n".join(filter(None, [alert.title, text, alert.get_absolute_url(), footer]))
        message_id = f"<{alert.uuid}@{urlsplit(settings.SITE_URL).hostname}>"
        headers = {"Message-ID": message_id, "Auto-Submitted": "auto-generated"}
        address = get_confirmed_address(alert.user)
        return partial(_send_mail, EmailMessage(f"[Plaza] {alert.title}", body, to=[address], headers=headers))


async def _send_mail(message: EmailMessage) -> None:
    if not message.recipients():
        raise UndeliverableError(MessageCode.EMAIL_NOT_CONFIRMED())
    await run_with_mail_timeout(message.send)


async def _post_webhook(alert_settings: AlertSettings, message_id: str, body: bytes) -> None:
    """Sign the request as the Standard Webhooks specification requires."""
    if not alert_settings.webhook_url:
        raise UndeliverableError(MessageCode.WEBHOOK_REMOVED())
    timestamp = str(int(time.time()))
    key = base64.b64decode(alert_settings.webhook_secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "Webhook-Id": message_id,
        "Webhook-Timestamp": timestamp,
        "Webhook-Signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    response = await send_request_async(
        "POST",
        alert_settings.webhook_url,
        allowlist=get_site_allowlist(),
        headers=headers,
        content=body,
        timeout=WEBHOOK_TIMEOUT_SECONDS,
        max_bytes=MAX_RESPONSE_BYTES,
        follow_redirects=False,
    )
    if not response.is_success:
        raise ConnectionError(MessageCode.HTTP_ERROR(status=response.status_code))
