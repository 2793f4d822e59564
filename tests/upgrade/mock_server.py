"""MCP servers at the paths of one loopback port."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.marketplace.gateway.support import make_tool

API_KEY = "Bearer 7f3c9e1b5a2d4086"


class MockHandler(BaseHTTPRequestHandler):
    """A path absent from `tools_by_path` answers 404, and `/private` requires `API_KEY`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path not in self.server.tools_by_path:
            self.send_body(404)
        elif self.path == "/private" and self.headers["Authorization"] != API_KEY:
            self.send_body(401)
        elif "id" not in request:
            self.send_body(202)
        else:
            self.send_body(200, json.dumps({"jsonrpc": "2.0", "id": request["id"], **self.dispatch_request(request)}))

    def do_GET(self):
        self.send_body(405 if self.path in self.server.tools_by_path else 404)

    def dispatch_request(self, request):
        server_info = {"name": "mock", "version": "1"}
        results = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server_info},
            "tools/list": {"tools": [make_tool(name) for name in self.server.tools_by_path[self.path]]},
            "tools/call": {"content": [{"type": "text", "text": f"called at {self.path}"}]},
        }
        if request["method"] in results:
            return {"result": results[request["method"]]}
        return {"error": {"code": -32601, "message": "Method not found"}}

    def send_body(self, status, body=""):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def run_mock_server(tools_by_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHandler) as server:
        server.tools_by_path, server.url = tools_by_path, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
