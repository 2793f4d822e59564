"""A client environment with an empty home directory, and a stub site with configurable responses."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from marketplace.cli.main import main
from registry.hosts.connection_options import find_connection_option
from registry.hosts.loader import find_host
from registry.hosts.platforms import Platform
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until

PLAZA_EXECUTABLE = str(Path(sys.executable).with_name("plaza"))
TOKEN = "plaza_test"
NO_KEYRING = "keyring.backends.fail.Keyring"
# Test packages use an index that cannot exist, and stub runners precede the real ones on PATH.
PACKAGE_INDEX_URL = "https://packages.example"
RUNNERS = ("npx", "uvx", "dnx", "docker")
REPORTER_SCRIPT = (
    "import json, os, sys; print(json.dumps({'argv': sys.argv[1:], 'env': dict(os.environ)})); sys.exit(7)"
)
# A config file with a user-written entry.
USER_CONFIG = '{\n  "mcpServers": {\n    "mine": {"command": "x", "env": {"KEY": "my-own-key"}}\n  }\n}\n'


def build_profile_server(key, document, **fields):
    name = f"com.example/{key}"
    server = {"name": name, "version": "1.0.0", **document}
    return {"name": name, "key": key, "version": "1.0.0", "server": server, "pending": None, **fields}


def build_remote_server(key, url=None, transport="streamable-http", requires_key=False, **fields):
    secret = {"key": {"isSecret": True, "isRequired": True}}
    headers = [{"name": "Authorization", "value": "Bearer {key}", "variables": secret}] if requires_key else []
    remote = {"type": transport, "url": url or f"http://127.0.0.1:9/{key}", "headers": headers}
    return build_profile_server(key, {"remotes": [remote]}, **fields)


def build_package_server(key, *variables, transport=None, **fields):
    spec = {
        "registryType": "npm",
        "registryBaseUrl": PACKAGE_INDEX_URL,
        "identifier": f"@made.up/{key}",
        "version": "1.0.0",
    }
    spec["environmentVariables"] = list(variables)
    return build_profile_server(key, {"packages": [{**spec, "transport": transport or {"type": "stdio"}}]}, **fields)


def build_secret_input(name, required=True):
    return {"name": name, "isSecret": True, "isRequired": required}


def get_secret_variable(server_record):
    """Return the environment variable that supplies the server's first secret."""
    inputs = find_connection_option(server_record["server"]).inputs
    return next(item.variable for item in inputs if item.secret)


class StubSite(ThreadingHTTPServer):
    """Serves `profiles` as the sync API does, unless `response_override` is `(status, body[, headers])`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), StubSiteHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.profiles = {"default": []}
        self.response_override = None
        self.requests = []
        self.may_respond = threading.Event()
        self.may_respond.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def set_profile(self, *servers, profile="default"):
        self.profiles[profile] = list(servers)

    def stop(self):
        self.shutdown()
        self.server_close()


class StubSiteHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.may_respond.wait(120)
        if self.server.response_override:
            return self.write_response(*self.server.response_override)
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.write_response(401, {"error": "This token was revoked."})
        if self.path == "/api/v1/me":
            return self.write_response(200, {"username": "ada", "scopes": ["sync"]})
        servers = self.server.profiles[self.path.partition("profile=")[2].partition("&")[0]]
        etag = f'"{sha256(json.dumps(servers).encode()).hexdigest()}"'
        if self.headers["If-None-Match"] == etag:
            return self.write_response(304, b"")
        return self.write_response(200, {"count": len(servers), "servers": servers}, {"ETag": etag})

    def do_POST(self):
        self.write_response(200, {})

    def write_response(self, status, body, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.server.requests.append((self.command, self.path, status))
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class ClientEnvironment:
    def __init__(self, home, url, token=TOKEN):
        self.home = Path(home)
        self.bin = self.home / "bin"
        self.bin.mkdir(parents=True)
        self.env = {"HOME": str(home), "PATH": str(self.bin), "PYTHON_KEYRING_BACKEND": NO_KEYRING}
        self.env |= {"PLAZA_URL": url, "PLAZA_TOKEN": token, "PLAZA_CLIENT_DIR": str(self.home / "plaza")}
        self.state_directory = self.home / "plaza"
        for runner in RUNNERS:
            self.install_program(runner, f"raise SystemExit('This test has not installed its {runner}.')")

    def build_environment(self, **env):
        env = {name: value for name, value in (self.env | env).items() if value is not None}
        assert env["PATH"].split(os.pathsep)[0] == str(self.bin), "The stub runners must be first on PATH."
        return env

    def run(self, *arguments, status=0, input=None, **env):
        """Run a command in this process. A variable set to None is unset."""
        with mock.patch.dict(os.environ, self.build_environment(**env), clear=True), _reset_keyring_backend():
            result = CliRunner().invoke(main, arguments, input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def get_output(self, *arguments, **options):
        """Return standard output and standard error."""
        return self.run(*arguments, **options).output

    def run_sync(self, *arguments, **options):
        return self.get_output("sync", "--host", "cursor", *arguments, **options)

    def start(self, *arguments, env=None, **options):
        return subprocess.Popen(
            [PLAZA_EXECUTABLE, *arguments], env=self.build_environment(**env or {}), text=True, **options
        )

    def run_process(self, *arguments, **env):
        """Run a command in its own process. `stdout` includes standard error."""
        return _run_process([PLAZA_EXECUTABLE, *arguments], self.build_environment(**env))

    def run_suggestion(self, output, marker, **env):
        """Run in a shell the first command in backticks in `output` that contains `marker`, and return its output."""
        command = next(command for command in re.findall("`([^`]+)`", output) if marker in command)
        path = os.pathsep.join([str(self.bin), str(Path(PLAZA_EXECUTABLE).parent)])
        result = _run_process(["/bin/sh", "-c", command], self.build_environment(PATH=path, **env))
        assert result.returncode == 0, result.stdout
        return result.stdout

    def start_package(self, key, **env):
        """Start Cursor's entry as a host does, and return the `argv` and `env` that the runner received."""
        for runner in RUNNERS:
            self.install_program(runner, REPORTER_SCRIPT)
        env = {"PATH": str(self.bin), "PYTHONPATH": str(Path(__file__).parents[3])} | env
        result = _run_process(self.get_entry_command(key), env | self.read_entries()[key].get("env", {}))
        assert result.returncode == 7, result.stdout
        return json.loads(result.stdout)

    def find_files_containing(self, text):
        return [path.name for path, content in self.read_files().items() if text.encode() in content]

    def get_config_path(self, host="cursor", content=None):
        path = Path(find_host(host).get_config_path(Platform(Platform.detect_current().system, self.home, self.env)))
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read_entries(self, host="cursor"):
        return json.loads(self.get_config_path(host).read_text())[find_host(host).key_path[0]]

    def get_entry_command(self, key):
        entry = self.read_entries()[key]
        return [entry["command"], *entry["args"]]

    def read_files(self):
        return {path: path.read_bytes() for path in self.home.rglob("*") if path.is_file()}

    def install_program(self, name, source):
        """Put a Python program on PATH."""
        (self.bin / name).write_text(f"#!{sys.executable}\n{source}")
        (self.bin / name).chmod(0o755)


def _run_process(command, env):
    return subprocess.run(
        command, env=env, input="", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120
    )


@contextmanager
def _reset_keyring_backend():
    """The library selects its backend once per process."""
    with mock.patch("keyring.core._keyring_backend", None):
        yield


KEYED_SERVER = Path(__file__).with_name("keyed_server.py")


@contextmanager
def run_keyed_server(port=None):
    """Run the test server over HTTP, and yield its URL."""
    port = port or allocate_port()
    process = subprocess.Popen([sys.executable, KEYED_SERVER], env={"DEMO_PORT": str(port)})
    try:
        wait_until(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
