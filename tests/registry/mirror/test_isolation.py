import socket

import pytest

from tests.support.catalog import build_document
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_unresponsive_mirror_does_not_delay_another(site, upstream):
    site.import_records({"server": build_document("com.example/own")})
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        urls = [f"http://127.0.0.1:{silent_server.getsockname()[1]}/v0/servers", f"{upstream.url}/v0/servers"]
        script = f"from registry.mirror.models import Mirror; [Mirror.objects.create(url=url) for url in {urls}]"
        site.run("manage", "shell", "-c", script)
        site.start()
        silent_server.settimeout(90)
        connection, _ = silent_server.accept()
        with connection:
            wait_until(lambda: site.get("/api/v1/servers/com.example/c").is_success)
            connection.recv(65536)
            connection.setblocking(False)
            try:
                is_still_waiting = connection.recv(1) != b""
            except BlockingIOError:
                is_still_waiting = True
            assert is_still_waiting, "The second mirror was copied only after the first had timed out."
