import json
import logging
from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from marketplace.operations.log_formatters import JsonFormatter
from registry.monitor.run_once import probe_due_endpoints
from registry.scheduler.models import JobState
from tests.marketplace.accounts.support import make_auth_headers, make_token, make_user, make_user_client
from tests.support.catalog import add_server, build_record
from tests.support.ports import allocate_port

PUBLIC_URL = "https://plaza.example.com"


@pytest.fixture
def staff_user(db):
    user = make_user("root")
    user.is_staff = True
    user.save()
    return user


def test_metrics_and_status_page_require_staff(client, staff_user):
    add_server()
    user = make_user("ada")
    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers=make_auth_headers(user, "read")).status_code == 403
    metrics = client.get("/metrics", headers=make_auth_headers(staff_user, "read")).text
    assert 'plaza_servers{status="unknown"} 1.0' in metrics
    assert 'plaza_request_seconds_count{status="4xx",view="operations:metrics"}' in metrics
    assert make_user_client(user).get("/admin/state/").status_code == 302
    assert "PLAZA_EMBEDDING_MODEL is empty" in make_user_client(staff_user).get("/admin/state/").text


@pytest.mark.django_db
def test_readiness_depends_on_database_but_not_redis(client, settings):
    settings.REDIS_URL = f"redis://127.0.0.1:{allocate_port()}"
    assert client.get("/readyz").json() == {"status": "ok", "database": "ok", "redis": "unavailable"}

    def raise_database_error(*query):
        raise OperationalError("gone")

    with connection.execute_wrapper(raise_database_error):
        assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)


def test_log_formatter_redacts_secrets(staff_user):
    token = make_token(staff_user, "read")
    text = f"{token} /r/hunter2/v0.1 /invitations/hunter2 postgres://me:hunter2@db/x http://a/b?key=hunter2 \x1b"
    error = ValueError(text)
    line = JsonFormatter().format(
        logging.LogRecord("a", logging.ERROR, "", 0, "%s", (text,), (ValueError, error, None))
    )
    assert not any(secret in line for secret in (token, "hunter2", "\x1b"))
    assert "/r/[redacted]/v0.1" in json.loads(line)["message"]


@pytest.mark.slow
@pytest.mark.one_database
def test_public_url_configures_site_for_reverse_proxy(site):
    site.env["PLAZA_PUBLIC_URL"] = PUBLIC_URL
    site.import_records(build_record("com.example/a"), build_record("com.example/b"))
    site.run("manage", "check", "--deploy", "--fail-level", "WARNING")
    site.start("--no-worker")
    assert site.get("/api/v1/servers?limit=1").json()["next"].startswith(f"{PUBLIC_URL}/api/")
    assert "Secure" in site.get("/accounts/login/").headers["Set-Cookie"]
    assert site.get("/", headers={"X-Forwarded-Proto": "http"}).headers["Location"] == f"{PUBLIC_URL}/"
    assert site.get("/", headers={"Host": "other.example"}).status_code == 400
    assert "set PLAZA_PUBLIC_URL" in site.log.read_text() and "Traceback" not in site.log.read_text()
    assert site.get("/readyz", headers={"Host": "10.0.0.5:8000"}).status_code == 200


@pytest.mark.one_database
@pytest.mark.parametrize(
    "setting", ["PLAZA_ALLOWED_NETWORKS", "PLAZA_PUBLIC_URL", "PLAZA_SECRET_KEY", "PLAZA_PROBE_TIMEOUT", "DATABASE_URL"]
)
def test_invalid_setting_is_named_without_traceback(site, setting):
    result = site.run("export", check=False, **{setting: "nonsense"})
    assert result.returncode == 1
    assert setting in result.stderr
    assert "Traceback" not in result.stderr


def test_status_page_reports_stopped_jobs(staff_user):
    staff_client = make_user_client(staff_user)
    job = JobState.objects.create(name="prune", finished_at=timezone.now())
    assert "Check that a worker is running" not in staff_client.get("/admin/state/").text
    JobState.objects.update(finished_at=job.finished_at - timedelta(hours=1))
    assert "Check that a worker is running" in staff_client.get("/admin/state/").text


def test_server_page_names_the_allowlist_setting_only_to_staff(transactional_db, client, staff_user, settings):
    settings.PLAZA_ALLOWED_NETWORKS = "127.0.1.0/24"
    path = add_server().get_absolute_url()
    probe_due_endpoints()
    assert "connect to 127.0.0.1 (PLAZA_ALLOWED_NETWORKS)." in make_user_client(staff_user).get(path).text
    visitor_page = client.get(path).text
    assert "connect to 127.0.0.1." in visitor_page and "PLAZA_ALLOWED_NETWORKS" not in visitor_page


def test_status_page_counts_remotes_outside_allowlist(transactional_db, staff_user, settings):
    settings.PLAZA_ALLOWED_NETWORKS = "127.0.1.0/24"
    add_server()
    staff_client = make_user_client(staff_user)
    assert "is not probed" not in staff_client.get("/admin/state/").text
    probe_due_endpoints()
    assert (
        "1 remote is not probed, because PLAZA_ALLOWED_NETWORKS is 127.0.1.0/24"
        in staff_client.get("/admin/state/").text
    )
