"""Probing after the system clock steps back."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from registry.monitor.models import Endpoint
from registry.monitor.run_once import probe_due_endpoints
from registry.monitor.selectors.lag import get_probe_lag
from tests.registry.monitor.probes import create_monitored_server, run_probe_worker
from tests.registry.protocol.peers import TOOL, handle_mcp_request, run_stub_server
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("fast_probes")


@pytest.mark.parametrize("step", [timedelta(hours=1), timedelta(days=400)])
def test_sweep_probes_and_lag_reports_endpoints_scheduled_before_the_step(step):
    tools = [TOOL]
    with run_stub_server(lambda request: handle_mcp_request(request, tools)) as peer:
        probed = create_monitored_server(url=peer.url)
        probe_due_endpoints()
        create_monitored_server("com.example/new", url=peer.url)
        tools.append(TOOL | {"name": "added"})
        with time_machine.travel(timezone.now() - step):
            lag = get_probe_lag()
            assert (lag.overdue_count, lag.max_delay_seconds > 0) == (2, True)
            assert probe_due_endpoints().remote_count == 2
            assert (get_probe_lag().overdue_count, probe_due_endpoints().remote_count) == (0, 0)
    probed.refresh_from_db()
    assert probed.tool_count == 2


def test_running_worker_continues_after_the_step(settings):
    settings.PLAZA_CHECK_INTERVAL = 0.5
    with run_stub_server() as peer, run_probe_worker():
        create_monitored_server(url=peer.url)
        wait_until(lambda: Endpoint.objects.get().checked_at)
        with time_machine.travel(timezone.now() - timedelta(hours=1)):
            wait_until(lambda: Endpoint.objects.get().checked_at < timezone.now(), timeout_seconds=20)
