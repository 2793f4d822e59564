from datetime import UTC, datetime

import pytest
import time_machine

from registry.monitor import connectivity, probe_worker


@pytest.fixture
def clock():
    with time_machine.travel(datetime(2027, 3, 1, 12, 10, tzinfo=UTC), tick=False) as clock:
        yield clock


@pytest.fixture
def fast_probes(transactional_db, settings, monkeypatch):
    """Run real probes in this process, with a high rate limit and short poll intervals."""
    settings.PLAZA_HOST_RATE = 200
    monkeypatch.setattr(probe_worker, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(probe_worker, "SHUTDOWN_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(connectivity, "POLL_SECONDS", 0.05)
