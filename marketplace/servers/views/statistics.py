from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.translation import gettext
from django.views.decorators.http import require_safe

from marketplace.core import labels
from marketplace.core.failure_help import HELP_BY_ERROR_CODE
from marketplace.servers import statistics
from marketplace.servers.presenters.charts import Bar, build_line_chart

MAX_BARS = 8


@require_safe
def show_statistics(request: HttpRequest) -> HttpResponse:
    counts = statistics.get_statistics()
    servers_url, help_url = reverse("servers:servers"), reverse("servers:troubleshooting")
    context = {
        "statistics": counts,
        "growth": counts.growth and build_line_chart(counts.growth, counts.growth[0][0], counts.computed_at),
        "statuses": [
            Bar(label, counts.statuses[status], f"{servers_url}?status={status}", f"status-{status}")
            for status, label in labels.STATUSES.items()
        ],
        "categories": [
            Bar(labels.CATEGORIES[category], count, f"{servers_url}?category={category}&status=all")
            for category, count in counts.categories.most_common()
        ],
        "connection_types": [
            Bar(labels.CONNECTION_TYPES.get(connection_type) or gettext("Other"), count)
            for connection_type, count in counts.connection_types.most_common()
        ],
        "protocols": [Bar(*pair) for pair in sorted(counts.protocols.most_common(MAX_BARS), reverse=True)],
        "errors": [
            Bar(HELP_BY_ERROR_CODE[code].title, count, f"{help_url}#{code}", "tone-danger")
            for code, count in counts.error_codes.most_common(MAX_BARS)
            if code in HELP_BY_ERROR_CODE
        ],
    }
    return render(request, "servers/statistics.html", context)
