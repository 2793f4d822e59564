"""Prometheus metrics, for staff. Every web process gives the same response."""

from collections.abc import Iterator

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from marketplace.accounts.api.views import TokenAPIView
from marketplace.accounts.models import Scope
from marketplace.operations.middleware import REQUEST_DURATION
from marketplace.operations.process_metrics import get_process_collectors
from marketplace.operations.views.state import get_consumer_lags
from marketplace.servers import statistics
from registry.mirror.models import Mirror
from registry.monitor.selectors.lag import get_probe_lag
from registry.scheduler.models import JobState
from registry.search.status import get_index_status


class SiteCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        yield _build_gauge("servers", "Visible servers.", "status", dict(statistics.get_statistics().statuses))
        lags = {kind: get_probe_lag(kind) for kind in ("remote", "package")}
        for name, description, field in (
            ("endpoints", "Scheduled endpoints.", "scheduled_count"),
            ("endpoints_overdue", "Overdue endpoints.", "overdue_count"),
            ("probe_lag_seconds", "Maximum delay of a probe.", "max_delay_seconds"),
        ):
            yield _build_gauge(name, description, "kind", {kind: getattr(lag, field) for kind, lag in lags.items()})
        failing = {job.name: float(bool(job.error)) for job in JobState.objects.all()}
        yield _build_gauge("job_failing", "Whether a job's last run failed.", "job_name", failing)
        yield _build_gauge("journal_behind", "Unconsumed change log entries.", "follower", get_consumer_lags())
        synced_at = {str(row): row.finished_at.timestamp() if row.finished_at else 0 for row in Mirror.objects.all()}
        yield _build_gauge("mirror_finished_timestamp_seconds", "End of the last complete sync.", "source", synced_at)
        index_status = get_index_status()
        backlog = {"words": index_status.words_waiting}
        if settings.PLAZA_EMBEDDING_MODEL.strip():
            backlog["vectors"] = index_status.servers - index_status.servers_embedded
        yield _build_gauge("index_waiting", "Servers not yet in this machine's index.", "part", backlog)


def _build_gauge(name: str, description: str, label: str, values: dict[str, float] | dict[str, int]) -> Metric:
    gauge = GaugeMetricFamily(f"plaza_{name}", description, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


class MetricsView(TokenAPIView):
    read_scopes = (Scope.READ,)

    def get(self, request: HttpRequest) -> HttpResponse:
        if not self.user.is_staff:
            return JsonResponse({"error": "Metrics require the token of a staff user."}, status=403)
        registry = CollectorRegistry()
        for collector in (SiteCollector(), *get_process_collectors(REQUEST_DURATION)):
            registry.register(collector)
        return HttpResponse(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)
