"""The data migrations, run on rows as the released schema stored them."""

import json

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from registry.monitor.rollups import to_epoch_hour
from tests.support.catalog import build_document

URL = "http://127.0.0.1:9/mcp"
SECRET_HEADER = {"name": "X-Access", "isRequired": True, "isSecret": True}
PACKAGE = {"registryType": "npm", "identifier": "notes", "version": "1.2.3"}


def migrate_to(targets=None):
    executor = MigrationExecutor(connection)
    executor.migrate(targets or executor.loader.graph.leaf_nodes())
    executor = MigrationExecutor(connection)
    return executor.loader.project_state(list(executor.loader.applied_migrations)).apps


@pytest.fixture
def released_models(transactional_db):
    yield migrate_to([("monitor", "0004_admin_indexes")])
    migrate_to()


@pytest.mark.slow
def test_released_endpoints_gain_versions_errors_secrets_and_uptime(released_models, client):
    get_model, name, now = released_models.get_model, "com.example/weather", timezone.now()
    server = get_model("catalog", "Server").objects.create(name=name, status="up", auth="none")
    remotes = [{"type": "streamable-http", "url": URL, "headers": [SECRET_HEADER]}]
    server.latest = server.releases.create(document=json.dumps(build_document(remotes=remotes, packages=[PACKAGE])))
    server.save()
    server.endpoints.create(kind="remote", address=URL, status="up", auth="none", checked_at=now)
    failure = {"status": "down", "cause": "exited", "reason": "It crashed."}
    package = server.endpoints.create(
        kind="package", address="npm:notes", package=json.dumps(PACKAGE), position=1, status_since=now, **failure
    )
    counts = {"auth_required": 0, "degraded": 0, "latency_total": 0, "latency_count": 0}
    for hour, down_seconds in ((to_epoch_hour(now), 100), (to_epoch_hour(now) - 48, 500)):
        get_model("monitor", "Rollup").objects.create(server=server, hour=hour, up=300, down=down_seconds, **counts)

    endpoints = migrate_to().get_model("monitor", "Endpoint").objects

    assert endpoints.get(pk=package.pk).package_version == "1.2.3"
    detail = client.get(f"/api/v1/servers/{name}").json()
    assert (detail["auth"], detail["down_endpoint_count"], detail["uptime"]["30d"]) == ("token", 1, 50)
    remote, package = detail["endpoints"]
    assert (remote["auth"], remote["uptime"], remote["last_error"]) == ("token", 75, None)
    assert package["last_error"].items() > failure.items()
