from datetime import timedelta
from itertools import dropwhile
from statistics import median
from typing import Any

from django.utils import timezone

from marketplace.servers.presenters.charts import build_line_chart
from registry.catalog.models import Server
from registry.monitor.endpoint_specs import MAX_MONITORED_PER_KIND
from registry.monitor.models import Endpoint
from registry.monitor.selectors import history
from registry.monitor.selectors.connection_status import get_unmonitored_endpoints
from registry.protocol.result import Status

LATENCY_HOURS = 48
MAX_ENDPOINT_NOTICES = 3


def build_health_context(server: Server) -> dict[str, Any]:
    endpoints = history.get_current_endpoints(server)
    endpoint_rows = history.get_endpoint_totals(server, endpoints)
    failing_endpoints = [endpoint for endpoint in endpoints if _has_unreported_error(server, endpoint)]
    context: dict[str, Any] = {
        "endpoints": endpoint_rows if len(endpoints) > 1 else [],  # The heading shows a single endpoint's status.
        "monitored_limit": MAX_MONITORED_PER_KIND if get_unmonitored_endpoints(server, endpoints) else None,
        "failing_endpoints": failing_endpoints[:MAX_ENDPOINT_NOTICES],
        "status_changes": history.get_status_changes(server, limit=10),
        "probe_errors": history.get_probe_errors(server, limit=10),
        "probe_count": sum(totals.probe_count for _, totals in endpoint_rows),
        "failed_probe_count": sum(totals.failed_probe_count for _, totals in endpoint_rows),
    }
    uptime = history.get_uptime_by_window(server)
    if uptime["90d"] is not None or server.latency_ms is not None:
        days = history.get_daily_uptimes(server)
        monitored_days = list(dropwhile(lambda day: not day.status, days))
        context |= {"uptime": uptime, "daily_uptimes": days, "monitored_day_count": len(monitored_days)}
    if len(points := history.get_latency_series(server, LATENCY_HOURS)) > 1:
        now = timezone.now()
        context["latency"] = build_line_chart(points, now - timedelta(hours=LATENCY_HOURS), now, timedelta(hours=3))
        context["median_latency"] = median(value for _, value in points)
    return context | {"has_health": any(context.values())}


def _has_unreported_error(server: Server, endpoint: Endpoint) -> bool:
    """Return True if `endpoint` is down or its last probe had an error, and `server.status` does not show it."""
    return (Status.DOWN if endpoint.status == Status.DOWN else endpoint.last_error_status) not in ("", server.status)
