from urllib.parse import quote

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from marketplace.profiles.services import profiles
from registry.catalog.services import releases
from tests.marketplace.publishing.support import create_publisher
from tests.support.catalog import build_document
from tests.support.needs import SHARED_DIRECTORY

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

NAME = "user.ada/weather"
EXISTING_VALUES = {"serverName": NAME, "name": NAME, "version": "1.0.0", "profile": "work"}
EXAMPLES_PER_OPERATION = 50
CHECKS = [not_a_server_error, response_schema_conformance]


@pytest.fixture
def application(db, settings):
    """The WSGI application. Like Django's test client, it keeps the test's transaction open between requests."""
    settings.PLAZA_RATE_LIMITS, settings.ALLOWED_HOSTS = False, ["localhost"]
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield get_wsgi_application()
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def send_generated_requests(schema, application):
    """Return the methods that succeeded. Many requests use resources of the caller, to get past 403 and 404."""
    (ada, token), successful_methods = create_publisher(), set()
    profiles.enable_server(
        profiles.get_or_create_profile(ada, "work"), releases.publish_release(build_document(NAME)).server
    )
    for operation in (result.ok() for result in schema.get_all_operations()):
        existing = {
            item.name: EXISTING_VALUES[item.name] for item in operation.path_parameters if item.name in EXISTING_VALUES
        }

        @settings(
            max_examples=EXAMPLES_PER_OPERATION,
            phases=[Phase.generate],
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(case=operation.as_strategy(path_parameters=existing), path_value=st.none() | st.text(min_size=1))
        def send_request(case, path_value):
            if path_value:
                case.path_parameters = dict.fromkeys(case.path_parameters, quote(path_value, safe=""))
            with transaction.atomic():
                response = case.call(app=application, headers=token | {"Accept-Encoding": "identity"})
                transaction.set_rollback(True)
            if (case.method, response.status_code) != ("PUT", 501):  # Specified for immutable releases.
                case.validate_response(response, checks=CHECKS)
            if response.status_code < 300:
                successful_methods.add(case.method)

        send_request()
    return successful_methods


@pytest.mark.needs("shared")
def test_registry_api_conforms_to_official_openapi_schema(application):
    schema = schemathesis.openapi.from_path(SHARED_DIRECTORY / "spec" / "registry-openapi.yaml")
    schema.app = application
    assert send_generated_requests(schema, application) >= {"GET", "DELETE"}


def test_v1_api_conforms_to_its_openapi_schema(application):
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", application)
    assert send_generated_requests(schema, application) >= {"GET", "DELETE"}
