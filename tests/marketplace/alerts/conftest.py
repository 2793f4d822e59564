import pytest

from tests.marketplace.alerts.support import run_webhook_server


@pytest.fixture
def receiver():
    with run_webhook_server() as server:
        yield server
