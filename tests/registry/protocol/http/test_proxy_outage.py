"""The monitor behind a proxy: only a server's own failure marks it down."""

import pytest

from registry.catalog.models import Server
from registry.monitor import connectivity, state_machine
from registry.monitor.run_once import probe_due_endpoints
from tests.registry.monitor.conftest import fast_probes  # noqa: F401
from tests.registry.monitor.probes import create_monitored_server
from tests.registry.protocol.peers import run_stub_server
from tests.support.ports import allocate_port

pytestmark = pytest.mark.usefixtures("fast_probes")


@pytest.mark.parametrize("uses_tls", [False, True])
def test_failing_proxy_marks_no_server_down(monkeypatch, proxy, server_context, uses_tls):
    monkeypatch.setattr(connectivity, "REFERENCE_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setenv("NO_PROXY", "127.0.0.2")
    with (
        run_stub_server(tls=server_context if uses_tls else None) as proxied,
        run_stub_server(address="127.0.0.2") as direct,
    ):
        create_monitored_server("com.example/proxied", url=proxied.url)
        create_monitored_server("com.example/direct", url=direct.url)
        assert probe_due_endpoints().server_count_by_status == {"up": 2}
        proxy.error_status = 503
        for _ in range(state_machine.FAILURE_THRESHOLD + 1):
            probe_due_endpoints(probe_all=True)
    assert proxy.targets
    assert not Server.objects.filter(status="down").exists()


def test_server_is_down_when_another_responds_through_proxy(proxy, server_context):
    with run_stub_server(tls=server_context) as healthy:
        create_monitored_server("com.example/healthy", url=healthy.url)
        create_monitored_server("com.example/dead", url=f"https://127.0.0.3:{allocate_port()}/mcp")
        assert probe_due_endpoints().server_count_by_status == {"up": 1, "down": 1}
    assert set(proxy.targets) == {"127.0.0.1", "127.0.0.3"}
