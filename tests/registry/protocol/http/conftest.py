import pytest

from tests.marketplace.client.conftest import client_env, stub_site  # noqa: F401
from tests.marketplace.gateway.conftest import connect, start_process  # noqa: F401
from tests.support.proxy import CertificateAuthority, run_proxy, stub_resolver


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def server_context(authority):
    return authority.create_server_context("mcp.example", "wiki.corp", "wiki")


@pytest.fixture(autouse=True)
def company_network(monkeypatch, authority):
    """A private certificate authority, and no external DNS."""
    monkeypatch.setenv("SSL_CERT_FILE", authority.cafile)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    stub_resolver(monkeypatch)


@pytest.fixture
def proxy(monkeypatch):
    with run_proxy(credentials="ada:p@ss wörd") as proxy:
        proxy.url = proxy.url.replace("//", "//ada:p%40ss%20w%C3%B6rd@")
        monkeypatch.setenv("ALL_PROXY", proxy.url)
        yield proxy
