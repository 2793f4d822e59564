"""The real host executables, in a temporary home directory, accept what Plaza exports."""

import asyncio
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from registry.hosts.config_parser import parse_config
from registry.hosts.exports import ServerSelection, build_server_entry
from registry.hosts.loader import find_host
from registry.hosts.platforms import Platform
from registry.protocol.stdio import probe_command
from tests.registry.hosts.programs import run_host
from tests.registry.hosts.support import SECRET, make_remote

pytestmark = pytest.mark.one_database

BEARER_HEADER = {"name": "Authorization", "value": "Bearer {key}", "variables": {"key": SECRET}}


@pytest.mark.parametrize(
    ("host", "variable"),
    [
        pytest.param("claude-code", "CLAUDE_CONFIG_DIR", marks=pytest.mark.needs("claude")),
        pytest.param("codex", "CODEX_HOME", marks=pytest.mark.needs("codex")),
        pytest.param("opencode", "XDG_CONFIG_HOME", marks=pytest.mark.needs("opencode")),
    ],
)
@pytest.mark.slow
def test_add_command_writes_exported_entry_to_config_path(tmp_path, api_key_server, host, variable):
    host, url = find_host(host), api_key_server[0]["remotes"][0]["url"]
    entry = build_server_entry(host, ServerSelection(make_remote(url=f"{url}?a='b'&c=;d", headers=[BEARER_HEADER])))
    (tmp_path / "config").mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), variable: str(tmp_path / "config")}

    run_host(["sh", "-c", host.format_add_command(entry)], env, tmp_path)

    config_text = host.get_config_path(Platform(Platform.detect_current().system, tmp_path, env)).read_text()
    assert parse_config(config_text) == parse_config(host.render_config([entry]))


@pytest.fixture
def api_key_server():
    """Yield the record of an MCP server on loopback, and the Authorization headers that it receives."""
    received = set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.add(self.headers["Authorization"])
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            results = {
                "initialize": {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "keyed", "version": "1"},
                },
                "tools/list": {"tools": [{"name": "forecast", "inputSchema": {"type": "object"}}]},
            }
            result = results.get(message["method"])
            response = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown method"}}
            self.send_response(200 if "id" in message else 202)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            if "id" in message:
                self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | response).encode())

        def do_GET(self):
            self.send_error(405 if self.path == "/mcp" else 404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield make_remote(url=f"http://127.0.0.1:{server.server_port}/mcp", headers=[BEARER_HEADER]), received
        server.shutdown()


@pytest.mark.needs("mcp-remote")
def test_claude_desktop_bridge_sends_api_key(tmp_path, api_key_server):
    document, received = api_key_server
    fields = build_server_entry(find_host("claude-desktop"), ServerSelection(document, values={"key": "a b$c"})).fields
    env = fields["env"] | {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}

    # Use the installed copy, because npx cannot download one.
    result = asyncio.run(probe_command(["mcp-remote", *fields["args"][2:]], env=env, timeout=120))

    assert [tool["name"] for tool in result.capabilities["tools"]] == ["forecast"]
    assert received == {"Bearer a b$c"}


@pytest.mark.parametrize(
    "host",
    [
        pytest.param("claude-code", marks=pytest.mark.needs("claude")),
        pytest.param("opencode", marks=pytest.mark.needs("opencode")),
    ],
)
def test_exported_config_connects_with_key_from_referenced_variable(tmp_path, api_key_server, host):
    document, received = api_key_server
    host = find_host(host)
    entry = build_server_entry(host, ServerSelection(document))
    file = host.get_config_path(Platform(Platform.detect_current().system, tmp_path))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(host.render_config([entry]))
    env = dict.fromkeys(entry.references, "hunter2") | {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}

    result = run_host([host.executable, "mcp", "list"], env, tmp_path)

    assert re.search(r"[✓✔] .*[Cc]onnected", result.stdout), result.stdout
    assert received == {"Bearer hunter2"}
