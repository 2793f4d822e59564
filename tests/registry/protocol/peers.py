"""Stub HTTP servers whose handler a test defines, and helpers that probe them."""

import asyncio
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from registry.protocol.http.ip_allowlist import IpAllowlist
from registry.protocol.prober import Prober, ProbeTarget

LOOPBACK = IpAllowlist.parse("127.0.0.0/8")
TOOL = {"name": "echo", "inputSchema": {"type": "object"}}


def probe_url(url, *, allowlist=LOOPBACK, timeout=60, **target):
    return asyncio.run(Prober(allowlist, timeout).probe_capabilities(ProbeTarget(url, **target)))


class OffsetClockLoop(asyncio.SelectorEventLoop):
    offset_seconds = 0

    def time(self):
        return super().time() + self.offset_seconds


def probe_with_clock_jump(seconds, is_blocked, url, **target):
    """Probe with a 600 s timeout, and advance the loop clock by `seconds` once `is_blocked()`, to avoid races."""

    async def run_probe():
        task = asyncio.create_task(Prober(LOOPBACK, 600).probe_capabilities(ProbeTarget(url, **target)))
        while not task.done() and not is_blocked():
            await asyncio.sleep(0.01)
        asyncio.get_running_loop().offset_seconds = seconds
        return await task

    with asyncio.Runner(loop_factory=OffsetClockLoop) as runner:
        return runner.run(run_probe())


class StubRequest(BaseHTTPRequestHandler):
    def dispatch_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.message = json.loads(self.body or "{}")
        self.rpc_method = self.message.get("method")
        self.server.peer.requests.append(self)
        with suppress(OSError):
            self.server.handler(self)

    do_GET = do_POST = do_DELETE = dispatch_request

    def send_reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def send_result(self, result):
        self.send_reply(200, {"jsonrpc": "2.0", "id": self.message["id"], "result": result}, {"Mcp-Session-Id": "s-1"})

    def wait_for_shutdown(self):
        self.server.peer.stopped.wait()

    def log_message(self, *args):
        pass


def handle_mcp_request(request, tools=(TOOL,)):
    """Respond as a minimal legacy server."""
    if request.rpc_method == "initialize":
        capabilities = {"tools": {}, "prompts": {}}
        request.send_result(
            {"protocolVersion": "2025-03-26", "capabilities": capabilities, "serverInfo": {"name": "peer"}}
        )
    elif "id" in request.message:
        request.send_result({"tools": list(tools), "prompts": []})
    else:
        request.send_reply(202)


@dataclass
class StubServer:
    port: int
    url: str
    requests: list = field(default_factory=list)
    stopped: threading.Event = field(default_factory=threading.Event)


@contextmanager
def run_stub_server(handler=handle_mcp_request, address="127.0.0.1", tls=None):
    with ThreadingHTTPServer((address, 0), StubRequest) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.handler = handler
        server.peer = StubServer(server.server_port, f"http{'s' if tls else ''}://{address}:{server.server_port}/mcp")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.peer
        finally:
            server.peer.stopped.set()
            server.shutdown()
