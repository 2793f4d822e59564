"""`plaza connect`: serves a profile on standard input and output."""

import asyncio
import signal

from marketplace.client.gc_tuning import suspend_gc
from marketplace.gateway.log import disable_library_logging
from marketplace.gateway.profile_poller import ProfilePoller

# How long after the process start the first list waits for the site, and for servers without an approved listing.
SITE_TIMEOUT_SECONDS = 1.2
FIRST_LISTING_TIMEOUT_SECONDS = 2.0  # Includes about 0.8 s for importing the SDK.


def serve_profile(poller: ProfilePoller, started_at: float, is_lazy: bool, timeout_seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # No cleanup is needed: the watchdogs terminate the packages.
    disable_library_logging()
    poller.start()
    # Importing the SDK dominates the start, so the first poll runs concurrently. `suspend_gc` saves about 100 ms.
    with suspend_gc():
        from marketplace.gateway.server import serve_stdio

        profile = poller.wait_for_profile(started_at + SITE_TIMEOUT_SECONDS)
    try:
        asyncio.run(serve_stdio(poller, profile, is_lazy, timeout_seconds, started_at + FIRST_LISTING_TIMEOUT_SECONDS))
    except* BrokenPipeError:
        pass  # The host has exited.
