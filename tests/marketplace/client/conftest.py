import pytest

from tests.marketplace.client.support import ClientEnvironment, StubSite, run_keyed_server


@pytest.fixture
def stub_site():
    server = StubSite()
    yield server
    server.stop()


@pytest.fixture
def client_env(tmp_path, stub_site):
    return ClientEnvironment(tmp_path / "home", stub_site.url)


@pytest.fixture(scope="session")
def mcp_url():
    with run_keyed_server() as url:
        yield url
