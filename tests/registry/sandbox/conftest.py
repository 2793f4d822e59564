import pytest

from tests.registry.sandbox.index import run_package_index


@pytest.fixture
def index(monkeypatch):
    """A stub index, configured for npm and uv."""
    with run_package_index() as instance:
        for name, value in instance.settings.items():
            monkeypatch.delenv(name.upper(), raising=False)
            monkeypatch.setenv(name, value)
        yield instance
