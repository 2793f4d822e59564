from typing import Any

from django.db.models import Case, Count, QuerySet, When

from marketplace.accounts.models import User
from marketplace.core.failure_help import HELP_BY_ERROR_CODE
from marketplace.profiles.models import ProfileServer
from marketplace.publishing.permissions import get_managed_servers
from marketplace.servers.presenters import findings
from registry.catalog.models import Server
from registry.monitor.models import ProbeReport
from registry.monitor.state_machine import FAILURE_THRESHOLD
from registry.protocol.result import Status


def get_dashboard_servers(user: User) -> QuerySet[Server]:
    servers = get_managed_servers(user).select_related("latest", "snapshot").defer("readme", "readme_html")
    failing_first = Case(When(status__in=(Status.DOWN, Status.DEGRADED), is_visible=True, then=0), default=1)
    return servers.order_by(failing_first, "name")


def count_users(servers: list[Server]) -> dict[int, int]:
    """Return, by server ID, the number of users who have the server in a profile."""
    server_ids = ProfileServer.objects.filter(server__in=servers).order_by().values_list("server")
    return dict(server_ids.annotate(user_count=Count("profile__owner", distinct=True)))


def get_health(servers: list[Server]) -> list[dict[str, Any]]:
    """Return the context of `health.html` for each server. A `recent_failure` has not changed the status yet."""
    warnings: dict[int, list[str]] = {server.pk: [] for server in servers}
    recent_failures = {}
    reports = ProbeReport.objects.filter(endpoint__server__in=servers, endpoint__is_current=True)
    for report in reports.select_related("endpoint"):
        warnings[report.endpoint.server_id] += report.warnings
        if report.status == Status.DOWN and 0 < report.endpoint.consecutive_failures < FAILURE_THRESHOLD:
            recent_failures[report.endpoint.server_id] = report
    return [
        {
            "server": server,
            "failure_help": HELP_BY_ERROR_CODE.get(server.error_code),
            "recent_failure": recent_failures.get(server.pk),
            "warnings": list(dict.fromkeys(warnings[server.pk])),
            "findings": findings.get_finding_groups(server),
        }
        for server in servers
    ]
