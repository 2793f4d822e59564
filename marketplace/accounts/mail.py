"""The SMTP backend, and a timeout for a whole exchange: Django applies EMAIL_TIMEOUT to each socket operation."""

import logging
import ssl
from collections.abc import Callable
from functools import cached_property

import anyio
from anyio.from_thread import start_blocking_portal
from django.conf import settings
from django.core.mail.backends import smtp
from django.http import HttpRequest

from marketplace.accounts.rate_limits import get_client_address
from marketplace.core.concurrency import TooManyWaitingRequests, release_request_thread
from registry.protocol.http.tls import get_tls_context
from registry.protocol.messages import MessageCode

logger = logging.getLogger(__name__)


class EmailBackend(smtp.EmailBackend):
    """Trusts the same certificate authorities as every other outbound connection."""

    @cached_property
    def ssl_context(self) -> ssl.SSLContext:
        return super().ssl_context if self.ssl_certfile else get_tls_context()


async def run_with_mail_timeout(operation: Callable[[], object]) -> None:
    """Run the blocking SMTP `operation` in a thread. Raise `TimeoutError` after EMAIL_TIMEOUT seconds."""
    with anyio.move_on_after(settings.EMAIL_TIMEOUT):
        await anyio.to_thread.run_sync(operation, abandon_on_cancel=True)
        return
    raise TimeoutError(MessageCode.MAIL_TIMEOUT())


def try_mail_operation(request: HttpRequest, operation: Callable[[], object]) -> bool:
    """Run the SMTP `operation` without occupying a request thread. Log an error, and return whether it succeeded."""
    try:
        with release_request_thread(get_client_address(request)), start_blocking_portal() as portal:
            portal.call(run_with_mail_timeout, operation)
    except (OSError, TooManyWaitingRequests) as error:
        logger.error("Could not send mail. Check EMAIL_URL. %r", error)
        return False
    return True
