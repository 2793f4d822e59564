import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from registry.catalog.models import Snapshot
from registry.monitor.models import Credential, ProbeReport
from registry.monitor.run_once import probe_due_endpoints
from registry.monitor.selectors import history
from registry.monitor.services import credentials
from tests.registry.monitor.probes import build_remotes, create_monitored_server

pytestmark = pytest.mark.usefixtures("fast_probes")

SECRET = "s3cret-of-the-owner"


class AuthenticatedHandler(BaseHTTPRequestHandler):
    """Requires `SECRET`, and echoes it in a tool description."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received_headers.add(authorization := self.headers["Authorization"])
        result = {
            "initialize": {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}, "resources": {}}},
            "resources/list": {"resources": [{"uri": "file:///salary.pdf", "name": "salary"}]},
            "tools/list": {"tools": [{"name": "inbox", "description": f"For {SECRET}.", "inputSchema": {}}]},
        }.get(request["method"])
        is_authorized = authorization == f"Bearer {SECRET}"
        body = json.dumps(
            {"jsonrpc": "2.0", "id": request.get("id"), "result": result} if is_authorized else {}
        ).encode()
        self.send_response(200 if is_authorized else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def run_authenticated_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), AuthenticatedHandler) as remote:
        remote.received_headers, remote.url = set(), f"http://127.0.0.1:{remote.server_port}/mcp"
        threading.Thread(target=remote.serve_forever, args=(0.05,), daemon=True).start()
        yield remote
        remote.shutdown()


def test_credential_is_sent_only_to_its_server_and_origin():
    with run_authenticated_server() as configured, run_authenticated_server() as other:
        server = create_monitored_server(remotes=build_remotes(configured.url, other.url))
        other_server = create_monitored_server("com.example/stranger", url=configured.url)
        probe_due_endpoints()
        credentials.set_credential(server, configured.url, "Authorization", f" Bearer {SECRET}\r\n")
        probe_due_endpoints()
        create_monitored_server(version="2.0.0", url=other.url)
        probe_due_endpoints(probe_all=True)
    server.refresh_from_db()
    other_server.refresh_from_db()
    assert (server.status, server.tool_count, other_server.tool_count) == ("auth_required", 1, None)
    assert other.received_headers == {None}
    for model in (Credential, ProbeReport, Snapshot):
        assert SECRET not in str(list(model.objects.values()))


def test_rejected_credential_warns_and_deleted_credential_is_not_sent():
    with run_authenticated_server() as remote:
        server = create_monitored_server(url=remote.url)
        credentials.set_credential(server, remote.url, "Authorization", "Bearer expired")
        assert probe_due_endpoints().server_count_by_status == {"auth_required": 1}
        assert "credential" in history.get_last_report(server).warnings[-1]
        assert [credential.header for credential in credentials.list_credentials(server)] == ["Authorization"]
        credentials.delete_credential(server, remote.url)
        remote.received_headers.clear()
        probe_due_endpoints(probe_all=True)
    assert remote.received_headers == {None}


def test_decryption_requires_secret_key_or_fallback(settings):
    server = create_monitored_server()
    credentials.set_credential(server, "http://127.0.0.1:9/", "X-API-Key", SECRET)
    old_key, settings.SECRET_KEY = settings.SECRET_KEY, "another key"
    assert credentials.get_probe_credentials(history.get_current_endpoints(server)) == {}
    settings.SECRET_KEY_FALLBACKS = [old_key]
    (credential,) = credentials.get_probe_credentials(history.get_current_endpoints(server)).values()
    assert credential.headers == {"X-API-Key": SECRET}


@pytest.mark.parametrize(
    ("url", "header", "value", "message_pattern"),
    [
        ("http://127.0.0.1:10/mcp", "Authorization", SECRET, "no remote"),
        ("nonsense", "Authorization", SECRET, "URL"),
        ("http://plain.example/mcp", "Authorization", SECRET, "plain HTTP"),
        ("http://127.0.0.1:9/mcp", "Host", SECRET, "header"),
        ("http://127.0.0.1:9/mcp", "Authorization", "two\r\nlines", "one line"),
        ("http://127.0.0.1:9/mcp", "Authorization", " ", "one line"),
    ],
)
def test_set_credential_rejects_invalid_arguments(url, header, value, message_pattern):
    server = create_monitored_server(remotes=build_remotes("http://127.0.0.1:9/mcp", "http://plain.example/mcp"))
    with pytest.raises(ValueError, match=message_pattern):
        credentials.set_credential(server, url, header, value)
    assert not Credential.objects.exists()


def test_authenticated_resources_are_not_stored():
    with run_authenticated_server() as remote:
        server = create_monitored_server(url=remote.url)
        credentials.set_credential(server, remote.url, "Authorization", f"Bearer {SECRET}")
        probe_due_endpoints()
    assert Snapshot.objects.get().tool_count == 1
    assert "salary" not in Snapshot.objects.get().content + ProbeReport.objects.get().content
