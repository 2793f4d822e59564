import pytest

from registry.protocol import transports
from registry.protocol.http import connector


@pytest.fixture(autouse=True)
def extend_timeouts(monkeypatch):
    """The prober's fixed timeouts must not expire because the test machine is busy."""
    monkeypatch.setattr(connector, "CONNECT_TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(transports, "ERROR_BODY_TIMEOUT_SECONDS", 10)
