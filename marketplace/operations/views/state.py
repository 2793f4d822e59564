"""The admin page that shows the status of probes, the search index, mirrors and jobs."""

from datetime import timedelta

from django.conf import settings
from django.contrib import admin
from django.core import checks
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.translation import gettext as _

from marketplace.operations.checks import CHECK_TAG
from registry.catalog import change_log
from registry.catalog.models import ConsumerOffset
from registry.mirror.models import Mirror
from registry.monitor.models import ADDRESS_NOT_ALLOWED_FILTER, Endpoint
from registry.monitor.selectors.lag import get_probe_lag
from registry.monitor.services.packages import get_sandbox_error
from registry.scheduler.models import JobState
from registry.search.status import get_index_status


def get_consumer_lags() -> dict[str, int]:
    head_offset = change_log.get_head_offset()
    return {
        consumer.name: max(head_offset - consumer.offset, 0) for consumer in ConsumerOffset.objects.order_by("name")
    }


def show_site_status(request: HttpRequest) -> HttpResponse:
    context = {
        **admin.site.each_context(request),
        "title": _("Site status"),
        "problems": checks.run_checks(tags=[CHECK_TAG], include_deployment_checks=True),
        "lags": {_("Remotes"): get_probe_lag("remote"), _("Packages"): get_probe_lag("package")},
        "blocked_count": Endpoint.objects.filter(ADDRESS_NOT_ALLOWED_FILTER).count(),
        "allowed_networks": settings.PLAZA_ALLOWED_NETWORKS,
        "sandbox_problem": get_sandbox_error(),
        "index": get_index_status(),
        "mirrors": Mirror.objects.order_by("id"),
        "jobs": JobState.objects.order_by("name"),
        "has_recent_job": JobState.objects.filter(finished_at__gt=timezone.now() - timedelta(minutes=5)).exists(),
        "consumer_lags": get_consumer_lags(),
    }
    return render(request, "operations/state.html", context)
