"""Cached probes of a remote that is about to be published."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.core.cache import cache
from django.utils import timezone

from marketplace.accounts.models import User
from marketplace.accounts.rate_limits import consume_rate_limit
from marketplace.accounts.services.tokens import hash_secret
from marketplace.core.concurrency import release_request_thread
from marketplace.core.exceptions import RateLimited
from marketplace.publishing.validation.secrets import contains_secret
from marketplace.servers.services import CHECK_RATE_LIMIT, check_url
from registry.analysis.items import get_string
from registry.analysis.text import format_single_line
from registry.catalog.models import Server
from registry.monitor.services.probe_requests import probe_server_now
from registry.monitor.state_machine import AVAILABLE_STATUSES
from registry.protocol.json_types import Json

CACHE_SECONDS = 3600
MAX_TOOLS = 8


@dataclass(frozen=True)
class PreviewProbe:
    status: str
    error_message: str
    error_code: str
    transport: str
    auth_type: str
    server_info: dict[str, str]
    instructions: str
    tool_count: int | None
    tools: list[tuple[str, str]]
    probed_at: datetime = field(default_factory=timezone.now)

    @property
    def is_failing(self) -> bool:
        return self.status not in AVAILABLE_STATUSES

    @property
    def is_recent(self) -> bool:
        return timezone.now() - self.probed_at < timedelta(minutes=1)


def get_probe_url(document: Json) -> str:
    """Return the first remote URL that has no variables and no secret, or ""."""
    urls = (remote.get("url", "") for remote in document.get("remotes", ()))
    return next((url for url in urls if url and "{" not in url and not contains_secret(url)), "")


def probe_for_preview(user: User, url: str) -> PreviewProbe:
    """Raises `RateLimited`."""
    result = check_url(user, url)
    tools = result.capabilities["tools"] if result.capabilities else []
    summaries = [(tool["name"], " ".join(get_string(tool, "description").split())) for tool in tools[:MAX_TOOLS]]
    probe = PreviewProbe(
        status=str(result.status),
        error_message=result.error_message,
        error_code=str(result.error_code or ""),
        transport=result.transport,
        auth_type=str(result.auth_type or ""),
        server_info=result.server_info,
        instructions=get_string(result.capabilities or {}, "instructions")[:1000],
        tool_count=len(tools) if result.capabilities else None,
        tools=[(format_single_line(name, 80), format_single_line(text, 120)) for name, text in summaries],
    )
    cache.set(_build_cache_key(user, url), vars(probe), CACHE_SECONDS)
    return probe


def get_or_run_probe(user: User, url: str) -> PreviewProbe:
    """A failure is not reused, because the publisher is probably fixing the server."""
    probe = _get_cached_probe(user, url) or probe_for_preview(user, url)
    if probe.is_failing:
        cache.delete(_build_cache_key(user, url))
    return probe


def record_initial_status(user: User, server: Server) -> bool:
    """Probe a newly published `server` now if its preview was probed. Return False if its status is still pending."""
    url = get_probe_url(server.document)
    if not _get_cached_probe(user, url):
        return not url
    try:
        consume_rate_limit(CHECK_RATE_LIMIT, user)
        with release_request_thread(f"user:{user.pk}"):
            return probe_server_now(server, url)
    except RateLimited:
        return False


def _get_cached_probe(user: User, url: str) -> PreviewProbe | None:
    values = cache.get(_build_cache_key(user, url))
    return values and PreviewProbe(**values)


def _build_cache_key(user: User, url: str) -> str:
    return f"preview-probe/{user.pk}/{hash_secret(url)}"
