import pytest

from registry.catalog.models import Change
from registry.hosts.connection_options import list_connection_options
from registry.monitor.models import Endpoint
from registry.monitor.selectors.connection_status import get_option_endpoints, select_default_option
from registry.monitor.services import endpoints
from registry.monitor.transitions import get_endpoint_transitions
from tests.registry.monitor.probes import (
    AUTH_REQUIRED,
    DEGRADED,
    NOT_FOUND,
    build_remotes,
    build_up_result,
    create_monitored_server,
    record_results,
)

pytestmark = pytest.mark.django_db

URLS = [f"http://127.0.0.1:9/{index}" for index in range(22)]


@pytest.mark.parametrize(
    ("results", "expected_index"),
    [
        ([NOT_FOUND, build_up_result()], 1),
        ([AUTH_REQUIRED, build_up_result()], 0),
        ([DEGRADED, build_up_result()], 1),
        ([NOT_FOUND], 1),
        ([NOT_FOUND, NOT_FOUND], 0),
        ([], 0),
    ],
)
def test_default_option_has_the_best_status(results, expected_index):
    server = create_monitored_server(remotes=build_remotes(*URLS[:2]))
    for position, result in enumerate(results):
        record_results(server, result, position=position)
    options = list_connection_options(server.document)
    assert select_default_option(options, get_option_endpoints(server, options)).target == URLS[expected_index]


def test_remote_beyond_the_limit_is_unknown_and_has_a_row_only_on_request():
    server = create_monitored_server(remotes=build_remotes(*URLS))
    record_results(server, build_up_result())
    options = list_connection_options(server.document)
    assert get_option_endpoints(server, options)[options[-1].id].status == "unknown"
    endpoint = endpoints.get_or_create_endpoint(server.latest, options[-1])
    assert (endpoint.address, endpoint.is_current, endpoint.host.endpoint_count) == (URLS[-1], False, 21)
    assert endpoint.due_at
    assert endpoints.get_or_create_endpoint(server.latest, options[-1]) == endpoint
    endpoints.sync_pinned_endpoints()
    assert Endpoint.objects.count() == 20


def test_status_change_holds_only_the_endpoints_that_changed():
    server = create_monitored_server(remotes=build_remotes(*URLS[:2]))
    record_results(server, build_up_result())
    record_results(server, NOT_FOUND, position=1)
    (transition,) = get_endpoint_transitions(Change.objects.filter(kind="status").latest("id"))
    assert transition.endpoint_id == Endpoint.objects.get(address=URLS[1]).pk
    assert (transition.old_status, transition.new_status, transition.error_code) == ("unknown", "down", "not_found")
