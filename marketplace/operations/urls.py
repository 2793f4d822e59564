from django.contrib import admin
from django.urls import path
from django.views.decorators.cache import never_cache

from marketplace.operations.client_wheel import WHEEL_FILE_NAME
from marketplace.operations.views import client_wheel, docs, health, metrics, openapi, state

app_name = "operations"
urlpatterns = [
    path("healthz", health.report_liveness, name="healthz"),
    path("readyz", health.report_readiness, name="readyz"),
    path("metrics", never_cache(metrics.MetricsView.as_view()), name="metrics"),
    path("admin/state/", admin.site.admin_view(state.show_site_status), name="state"),
    path("api/v1/openapi.json", openapi.serve_document, name="openapi"),
    path("api/docs", openapi.show_reference, name="api_docs"),
    path("docs", docs.list_pages, name="docs"),
    path("docs/<slug:slug>", docs.show_page, name="docs_page"),
    path(f"setup/{WHEEL_FILE_NAME}", client_wheel.download_wheel, name="client_wheel"),
]
