import pytest

from marketplace.core import concurrency
from registry.catalog.models import Server
from registry.catalog.services import releases
from registry.mirror import services
from registry.mirror.client import RegistryError
from registry.mirror.models import Mirror
from tests.marketplace.accounts.support import make_user, make_user_client
from tests.registry.mirror.support import build_dated_record, get_latest_versions, run_worker
from tests.support.catalog import add_server, build_document

pytestmark = pytest.mark.django_db


def test_sync_applies_deletions_and_selects_latest_locally(upstream):
    services.add_mirror(upstream.url + "/")
    run_worker()
    assert get_latest_versions() == {"com.example/a": "2.0.0", "com.example/b": "1.0.0", "com.example/c": "1.0.0"}
    upstream.records = [
        build_dated_record("a", "2.0.0", "deleted", day=2),
        build_dated_record("b", status="deleted", day=2),
    ]
    assert not services.sync_due_mirror()
    run_worker()
    assert "updated_since" in upstream.requests[-1]
    assert get_latest_versions() == {"com.example/a": "1.0.0", "com.example/c": "1.0.0"}


def test_worker_resumes_at_cursor_after_429(upstream):
    services.add_mirror(upstream.url)
    upstream.error_statuses = {2: 429}
    services.sync_due_mirror()
    mirror = Mirror.objects.get()
    assert (mirror.cursor, mirror.error) == ("2", "The registry returned HTTP 429.")
    upstream.requests.clear()
    run_worker()
    assert [parameters["cursor"] for parameters in upstream.requests] == ["2", "4"]
    assert len(get_latest_versions()) == 3


def test_command_retries_after_503_and_keeps_local_releases(upstream):
    releases.publish_release(build_document("com.example/b", description="Ours."))
    mirror, warnings = services.add_mirror(upstream.url), []
    upstream.error_statuses = {2: 503}
    counts = services.sync_mirror(mirror, lambda records: None, warnings.append)
    assert (counts.added, counts.skipped) == (3, 1)
    assert warnings[0] == "The registry returned HTTP 503. Waiting 1 s."
    assert Server.objects.get(name="com.example/b").description == "Ours."


def test_sync_applies_takedown_and_restoration(upstream):
    server = add_server("com.example/a", official={"updatedAt": "2026-01-01T00:00:00Z"})
    upstream.records = [build_dated_record(name, status="deleted", day=2) for name in "ab"]
    for record in upstream.records:
        record["server"]["description"], record["_meta"]["local.plaza/catalog"] = "Removed.", {"withheld": True}
    services.add_mirror(upstream.url)
    run_worker()
    assert (get_latest_versions(), Server.objects.get()) == ({}, server)
    upstream.records = [build_dated_record(name, day=3) for name in "ab"]
    run_worker()
    assert [server.description for server in Server.objects.filter_visible()] == ["Forecasts."] * 2


def test_url_without_registry_is_rejected(upstream):
    with pytest.raises(RegistryError, match="no registry API"):
        services.add_mirror(upstream.url + "/elsewhere")
    assert not Mirror.objects.exists()


def test_admin_adds_mirror(upstream):
    user = make_user("ada")
    user.is_staff = user.is_superuser = True
    user.save()
    client = make_user_client(user)
    assert "no registry API" in client.post("/admin/mirror/mirror/add/", {"url": upstream.url + "/x"}).text
    assert "Syncing" in client.post("/admin/mirror/mirror/add/", {"url": upstream.url}, follow=True).text
    assert "already exists" in client.post("/admin/mirror/mirror/add/", {"url": upstream.url}).text
    staff_client = make_user_client(make_user("bob", is_staff=True))
    assert staff_client.post("/admin/mirror/mirror/add/", {"url": upstream.url}).status_code == 403
    run_worker()
    assert len(get_latest_versions()) == 3
    assert str(upstream.server_port) in client.get("/admin/mirror/mirror/").text


def test_url_outside_allowlist_is_rejected(upstream, settings):
    settings.PLAZA_ALLOWED_NETWORKS = "127.0.1.0/24"
    with pytest.raises(RegistryError, match="PLAZA_ALLOWED_NETWORKS"):
        services.add_mirror(upstream.url)
    assert upstream.requests == []


def test_admin_form_keeps_url_when_concurrency_limit_is_reached(upstream, monkeypatch):
    monkeypatch.setattr(concurrency, "MAX_WAITS_PER_CLIENT", 0)
    client = make_user_client(make_user("ada", is_staff=True, is_superuser=True))
    page = client.post("/admin/mirror/mirror/add/", {"url": upstream.url}).text
    assert "Too many requests are waiting" in page
    assert f'value="{upstream.url}"' in page
    assert upstream.requests == []
