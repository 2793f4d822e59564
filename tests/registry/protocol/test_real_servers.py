import asyncio
import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest

from registry.protocol.spool import IDENTIFIER_BY_LIST
from registry.protocol.stdio import probe_command
from tests.registry.protocol.peers import probe_url
from tests.support.ports import allocate_port

pytestmark = pytest.mark.one_database

TEST_DIRECTORY = Path(__file__).parent
LOOPBACK_ENVIRONMENT = {"NODE_OPTIONS": f'--require "{TEST_DIRECTORY / "loopback.cjs"}"'}
SDK_SERVER = [
    sys.executable,
    "-P",
    str(TEST_DIRECTORY / "sdk_server.py"),
]  # Without -P, ./http would shadow the standard library.
PLAZA_PROBE = shlex.join([str(Path(sys.executable).with_name("plaza")), "probe"])
TRANSPORTS = ["stdio", "streamable-http", "sse"]


@contextmanager
def run_http_server(command, port, directory):
    env = os.environ | LOOPBACK_ENVIRONMENT | {"PORT": str(port)}
    with subprocess.Popen(command, env=env, cwd=directory) as process:
        try:
            deadline = time.monotonic() + 120
            while True:
                with socket.socket() as client_socket:
                    if client_socket.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            yield
        finally:
            process.kill()


def probe_transport(transport, command, port, directory):
    """The transport is not declared, so the prober must detect it."""
    if transport == "stdio":
        with chdir(directory):
            result = asyncio.run(probe_command(command, timeout=120))
    else:
        with run_http_server(command, port, directory):
            result = probe_url(f"http://localhost:{port}/{'sse' if transport == 'sse' else 'mcp'}")
    assert (result.status, result.transport) == ("up", transport), result.error_message
    assert len(result.warnings) == (transport == "sse"), result.warnings
    return result


def count_items(result):
    return [len(result.capabilities[key]) for key in IDENTIFIER_BY_LIST]


@pytest.mark.needs("mcp-server-everything")
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_server_everything(transport, tmp_path):
    command = ["mcp-server-everything", transport.replace("-http", "Http")]

    result = probe_transport(transport, command, allocate_port(), tmp_path)

    assert (count_items(result), result.protocol_version) == ([13, 4, 7, 2], "2025-11-25")


@pytest.mark.needs("playwright-mcp")
@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.slow
def test_playwright(transport, tmp_path):
    port = allocate_port()
    options = [] if transport == "stdio" else ["--host", "127.0.0.1", "--port", str(port)]

    result = probe_transport(transport, ["playwright-mcp", "--headless", *options], port, tmp_path)

    assert count_items(result) == [25, 0, 0, 0]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_python_sdk_server(transport, tmp_path):
    port = allocate_port()

    result = probe_transport(transport, [*SDK_SERVER, transport, *[str(port)] * (transport != "stdio")], port, tmp_path)

    assert (count_items(result), result.capabilities["instructions"]) == ([1, 1, 1, 1], "Adds numbers.")
    assert result.protocol_version == ("2025-11-25" if transport == "sse" else "2026-07-28")
    assert result.server_info["name"] == "sums"


@pytest.mark.needs("conformance")
@pytest.mark.parametrize(
    ("scenario", "version", "options"),
    [
        ("initialize", "2025-06-18", ""),
        ("initialize", "2025-11-25", ""),
        ("http-standard-headers", "2026-07-28", ""),
        ("json-schema-ref-no-deref", "2026-07-28", ""),
        ("request-metadata", "2026-07-28", "--era modern"),
    ],
)
@pytest.mark.slow
def test_conformance(scenario, version, options, tmp_path):
    command = ["conformance", "client", "--command", f"{PLAZA_PROBE} {options}", "--timeout", "120000"]

    result = subprocess.run(
        [*command, "--scenario", scenario, "--spec-version", version],
        env=os.environ | LOOPBACK_ENVIRONMENT,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert result.returncode == 0, result.stdout + result.stderr
