"""Health checks for load balancers. They are public, so the cause of a failure appears only in the log."""

import logging
from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache

from marketplace.accounts.permissions import allow_anonymous
from registry.catalog import change_log

logger = logging.getLogger(__name__)


@allow_anonymous
@never_cache
def report_liveness(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


@allow_anonymous
@never_cache
def report_readiness(request: HttpRequest) -> JsonResponse:
    """Pages do not use Redis, so its failure is reported but does not take a web process out of service."""
    statuses = {"database": _check_dependency(change_log.get_head_offset)}
    if settings.REDIS_URL:
        statuses["redis"] = _check_dependency(_ping_redis)
    return JsonResponse(
        {"status": statuses["database"], **statuses}, status=200 if statuses["database"] == "ok" else 503
    )


def _check_dependency(ping: Callable[[], object]) -> str:
    try:
        ping()
    except Exception as error:
        logger.error("Not ready: %s", error)
        return "unavailable"
    return "ok"


def _ping_redis() -> None:
    from redis import Redis

    with Redis.from_url(settings.REDIS_URL, socket_timeout=2, socket_connect_timeout=2) as redis:
        redis.ping()
