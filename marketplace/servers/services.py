from datetime import timedelta

from marketplace.accounts.models import User
from marketplace.accounts.rate_limits import RateLimit, consume_rate_limit
from marketplace.core.concurrency import release_request_thread
from registry.monitor.services.probe_requests import probe_url
from registry.protocol.result import ProbeResult

CHECK_RATE_LIMIT = RateLimit("check", 30, timedelta(hours=1))


def check_url(user: User, url: str) -> ProbeResult:
    """Probe `url` synchronously. Raise `RateLimited` if `user` exceeds `CHECK_RATE_LIMIT` or the wait limit."""
    consume_rate_limit(CHECK_RATE_LIMIT, user)
    with release_request_thread(f"user:{user.pk}"):
        return probe_url(url)
