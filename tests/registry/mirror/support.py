from django.utils import timezone

from registry.catalog.models import Server
from registry.mirror import services
from registry.mirror.models import Mirror
from tests.support.catalog import build_record


def build_dated_record(name, version="1.0.0", status="active", day=1):
    times = {"publishedAt": "2026-01-01T00:00:00Z", "updatedAt": f"2026-01-{day:02}T00:00:00Z"}
    return build_record(f"com.example/{name}", version=version, official={"status": status, "isLatest": True, **times})


def run_worker():
    Mirror.objects.update(due_at=timezone.now())
    while services.sync_due_mirror():
        pass


def get_latest_versions():
    return dict(Server.objects.filter_visible().values_list("name", "version"))
