"""A mock host that sends raw JSON-RPC to a real `plaza connect` or `plaza run`, and upstream servers."""

import itertools
import json
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.marketplace.client.support import build_package_server, is_listening
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until

SDK_SERVER = Path(__file__).with_name("sdk_server.py")
PLAIN_SERVER = Path(__file__).with_name("plain_server.py")
MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def make_tool(name, description="Does something.", **fields):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}, **fields}


def make_listing(*tools, **lists):
    return {"tools": [make_tool(item) if isinstance(item, str) else item for item in tools], **lists}


class MockPackage:
    """`plain_server.py`, installed as `npx`. `item` is its entry in the profile payload."""

    def __init__(self, client_env, key, config, *variables, **fields):
        self.home, self.key = client_env.home, key
        client_env.install_program("npx", PLAIN_SERVER.read_text())
        self.set_config(config)
        self.item = build_package_server(key, *variables, **{"listing": config, "snapshot": "first", **fields})

    def set_config(self, config):
        (self.home / "next.json").write_text(json.dumps(config))
        (self.home / "next.json").replace(self.home / f"{self.key}.json")

    def get_events(self, field):
        log = self.home / f"{self.key}.log"
        events = map(json.loads, log.read_text().split("\n")[:-1] if log.exists() else [])
        return [event[field] for event in events if field in event]


class MockHost:
    def __init__(self, client_env, *options, command="connect", modern=False, env=None):
        self.modern = modern
        self.log_path = client_env.home / "gateway.log"
        with self.log_path.open("a") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = client_env.start(command, *options, env=env, **pipes)
        self.notifications = []
        self._responses = {}
        self._ids = itertools.count(1)
        self._condition = threading.Condition()
        threading.Thread(target=self._read_messages, daemon=True).start()
        if not modern:
            params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
            self.initialize_result = self.send_request("initialize", **params)
            self.write_message(method="notifications/initialized")

    def write_message(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        self.process.stdin.flush()

    def start_request(self, method, **params):
        request_id = next(self._ids)
        self.write_message(
            id=request_id, method=method, params=({"_meta": MODERN_META} if self.modern else {}) | params
        )
        return request_id

    def wait_for_response(self, request_id):
        """Return the response's `result` or `error`."""
        with self._condition:
            self._condition.wait_for(lambda: self._responses.keys() & {request_id, "end"}, 120)
            assert request_id in self._responses, self.log_path.read_text()
            return self._responses.pop(request_id)

    def send_request(self, method, **params):
        return self.wait_for_response(self.start_request(method, **params))

    def list_tools(self):
        return {item["name"]: item for item in self.send_request("tools/list")["tools"]}

    def call_tool(self, name, /, **arguments):
        return self.send_request("tools/call", name=name, arguments=arguments)

    def get_tool_text(self, name, /, **arguments):
        return get_text(self.call_tool(name, **arguments))

    def get_notifications(self, method):
        return [message.get("params") for message in self.notifications if message["method"] == method]

    def close(self):
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        return self.process.wait(60)

    def _is_message(self, line):
        """`plaza run` forwards the banner of a package."""
        return self.process.args[1] == "connect" or line.startswith("{")

    def _read_messages(self):
        with self.process.stdout as lines:
            for message in itertools.chain(map(json.loads, filter(self._is_message, lines)), [{"id": "end"}]):
                with self._condition:
                    if "method" in message:
                        self.notifications.append(message)
                    else:
                        self._responses[message["id"]] = message.get("result", message.get("error"))
                    self._condition.notify_all()


def get_text(response):
    return response.get("message") or response["content"][0]["text"]


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def run_sdk_server(port=None):
    """Yield the base URL and the process of `sdk_server.py`."""
    port = port or allocate_port()
    with subprocess.Popen([sys.executable, SDK_SERVER], env={"DEMO_PORT": str(port)}) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.kill()
