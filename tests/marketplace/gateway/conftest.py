from functools import partial

import pytest

from tests.marketplace.client.conftest import client_env, stub_site  # noqa: F401
from tests.marketplace.gateway.support import MockHost, run_sdk_server


@pytest.fixture
def connect(start_process):
    """Return a function that starts a gateway with a short poll interval."""
    return partial(start_process, "--interval", "0.1")


@pytest.fixture
def run_server(start_process):
    return partial(start_process, command="run")


@pytest.fixture
def start_process(client_env):  # noqa: F811
    """At teardown, assert that no process logged a traceback."""
    hosts = []

    def start_host(*options, **kwargs):
        hosts.append(MockHost(client_env, *options, **kwargs))
        return hosts[-1]

    yield start_host
    for host in hosts:
        host.close()
        assert "Traceback" not in host.log_path.read_text(), host.log_path.read_text()


@pytest.fixture(scope="session")
def demo_url():
    with run_sdk_server() as (url, _):
        yield url
