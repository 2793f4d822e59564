import html
import os
import re
import subprocess

import pytest
from django.core.management import call_command

from marketplace.profiles.services import profiles
from tests.marketplace.accounts.support import make_token, make_user
from tests.support.catalog import add_server

# The test's server has no probe transcript and no pending change.
EXPECTED_ERROR_STATUSES = {"get_exchange": 404, "profiles_servers_approve_create": 409}


def test_openapi_document_is_valid_and_declares_security(client, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "openapi.yaml")
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    assert {} in paths["/api/v1/servers/{name}"]["get"]["security"]
    assert paths["/api/v1/sync"]["get"]["security"] == [{"token": []}]
    assert paths["/api/v1/sync"]["get"]["x-token-scopes"] == ["sync"]
    assert all(operation["summary"] for operations in paths.values() for operation in operations.values())


@pytest.mark.needs("curl")
@pytest.mark.one_database
def test_reference_has_runnable_example_for_every_operation(live_server, client):
    ada, server = make_user(), add_server("org.example/tides")
    env = {"PATH": os.environ["PATH"], "PLAZA_TOKEN": make_token(ada)}
    page = client.get("/api/docs", headers={"Host": live_server.url.removeprefix("http://")}).text
    examples = dict(re.findall(r'<article class="card[^>]* id="(\w+)".*?<pre[^>]*><code>(.*?)</code>', page, re.S))
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    assert set(examples) == {
        operation["operationId"] for operations in paths.values() for operation in operations.values()
    }

    for operation, example in examples.items():
        ada.profiles.all().delete()
        if operation != "profiles_create":
            profiles.enable_server(profiles.get_or_create_profile(ada, "work"), server)
        command = html.unescape(example) + " -s -w '%{http_code}'"
        output = subprocess.run(command, shell=True, env=env, capture_output=True, text=True, check=True).stdout
        assert int(output[-3:]) in (200, 201, 204, EXPECTED_ERROR_STATUSES.get(operation)), f"{command}\n{output}"


@pytest.mark.django_db
def test_reference_anchors_resolve(client):
    page = client.get("/api/docs").text
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(re.findall(r' id="([^"]+)"', page))
    assert 'href="#ServerHit">ServerHit[]<' in page
