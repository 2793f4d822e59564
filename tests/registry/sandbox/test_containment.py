"""Isolation and resource limits, tested against files and listeners that the test creates."""

import uuid

import psutil
import pytest

from registry.sandbox.bubblewrap import MIB
from registry.sandbox.probe import probe_package
from tests.registry.sandbox.index import PATH_TOKEN, run_package_index
from tests.registry.sandbox.users import USERS, run_prober_as

pytestmark = [pytest.mark.needs("bwrap", "npm"), pytest.mark.one_database]

ISOLATION_CHECKS = """
import mmap, socket, subprocess
def attempt(name, action):
    try:
        action()
        observed[name] = "done"
    except (OSError, MemoryError):
        observed[name] = "refused"
def fork_many():
    for observed["forks"] in range(300):
        if os.fork() == 0:
            time.sleep(60)
            os._exit(0)
attempt("own directory", lambda: open("/tmp/work/note", "w"))
attempt("host file", lambda: open(%(host_file)r))
attempt("listener", lambda: socket.create_connection(("127.0.0.1", %(port)d), 2))
attempt("package directory", lambda: open(__file__, "a"))
attempt("allocation", lambda: bytearray(2 << 30))
attempt("shared memory", lambda: mmap.mmap(-1, 2 << 30))
attempt("disk", lambda: [open(f"/tmp/{n}", "wb").write(bytes(1 << 20)) for n in range(100)])
attempt("fork", fork_many)
observed["environment"] = os.environ.get("PLANTED_SECRET")
observed["uid"] = os.getuid()
observed["capabilities"] = int(open("/proc/self/status").read().split("CapEff:")[1].split()[0], 16)
"""


@pytest.fixture(scope="module")
def shared_index():
    with run_package_index() as instance:
        yield instance


@pytest.fixture(scope="module")
def temp_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("containment")


@pytest.fixture(scope="module")
def host_file(temp_directory):
    """Every user can read it from outside the sandbox."""
    file = temp_directory / "planted"
    file.write_text("swordfish")
    file.chmod(0o644)
    return file


@pytest.fixture(scope="module", params=USERS)
def probe(request, temp_directory, shared_index):
    with run_prober_as(
        request.param, temp_directory, shared_index.settings | {"PLANTED_SECRET": "swordfish"}
    ) as probe_function:
        yield probe_function


def test_sandbox_limits_files_network_memory_disk_and_processes(probe, shared_index, host_file):
    with run_package_index() as listener:
        result = probe(
            shared_index.publish_pypi(
                "prying", ISOLATION_CHECKS % {"host_file": str(host_file), "port": listener.server_port}
            ),
            run={"processes": 20},
        )
    assert result["starts"], result
    observed = result["observed"]
    assert 10 < observed.pop("forks") < 20
    refused = ["host file", "listener", "package directory", "allocation", "shared memory", "disk", "fork"]
    allowed = {"own directory": "done", "environment": None, "uid": 65534, "capabilities": 0}
    assert observed == dict.fromkeys(refused, "refused") | allowed


def test_node_package_runs_no_install_script_and_reads_no_host_file(probe, shared_index, host_file):
    body = f"""const {{existsSync}} = require("fs");
    Object.assign(observed, {{planted: existsSync("{host_file}"), scripted: existsSync(__dirname + "/scripted")}});
    observed.token = require("fs").readFileSync("/pkg/package-lock.json").includes("{PATH_TOKEN}");"""
    package = shared_index.publish_npm(
        "@test/scripts", body, scripts={"postinstall": "touch scripted"}, bin={"cp": "server.js"}
    )
    assert probe(package)["observed"] == {"planted": False, "scripted": False, "token": False}


def test_memory_limit_applies_to_sum_of_processes(probe, shared_index):
    body = "os.fork(); os.fork(); held = b'x' * (90 << 20); time.sleep(60)"
    result = probe(shared_index.publish_pypi("greedy", body), run={"memory_bytes": 200 * MIB})
    assert (result["starts"], result["error_message"]) == (False, "The package used more than 200 MiB of memory.")


@pytest.mark.slow
def test_empty_files_count_as_memory(probe, shared_index):
    body = "for number in range(60_000): os.mknod(f'/tmp/{number}')\ntime.sleep(60)"
    result = probe(shared_index.publish_pypi("littering", body), run={"memory_bytes": 50 * MIB})
    assert (result["starts"], result["error_message"]) == (False, "The package used more than 50 MiB of memory.")


def test_socket_count_is_limited(probe, shared_index):
    body = "import socket; held = [socket.socketpair() for _ in range(100)]; time.sleep(60)"
    result = probe(shared_index.publish_pypi("buffering", body))
    assert result["starts"] is None
    assert "than the sandbox allows" in result["error_message"]


@pytest.mark.slow
def test_timeout_kills_package_and_detached_child(probe, shared_index):
    marker = uuid.uuid4().hex
    body = (
        "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)\nif os.fork(): os.kill(1, 19)\nelse: os.setsid()"
    )
    package = shared_index.publish_pypi("hanging", body + "\ntime.sleep(600)") | {
        "packageArguments": [{"value": marker}]
    }
    result = probe(package, run={"seconds": 1.5})
    assert (result["starts"], result["error_message"]) == (False, "The package did not respond within 1.5 seconds.")
    survivors = [process for process in psutil.process_iter(["cmdline"]) if marker in (process.info["cmdline"] or [])]
    assert psutil.wait_procs(survivors, timeout=30)[1] == []


def test_oversized_package_is_not_installed(probe, shared_index):
    package = shared_index.publish_pypi("large", files={f"large{number}.txt": "x" * (4 * MIB) for number in range(5)})
    result = probe(package, install={"disk_bytes": 16 * MIB})
    assert result["starts"] is None
    assert "larger than the sandbox allows" in result["error_message"]


@pytest.mark.parametrize("dependency", ["{url}/npm/extra/-/package-1.0.0.tgz", "git+{url}/extra.git"])
def test_npm_dependency_outside_index_is_blocked(index, dependency):
    with run_package_index() as other_index:
        other_index.publish_npm("extra")
        package = index.publish_npm("leading", dependencies={"extra": dependency.format(url=other_index.url)})
        result = probe_package(package, "io.example/a")
    assert (result.starts, other_index.requests) == (None, [])
    assert "outside the package index" in result.error_message


def test_uv_dependency_outside_index_is_blocked(index):
    with run_package_index() as other_index:
        other_index.publish_pypi("extra")
        requires = f"Requires-Dist: extra @ {other_index.url}/files/extra-1.0.0-py3-none-any.whl\n"
        result = probe_package(index.publish_pypi("leading", metadata=requires), "io.example/a")
    assert (result.starts, other_index.requests) == (None, [])
    assert "outside the package index" in result.error_message
