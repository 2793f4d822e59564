import asyncio
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from marketplace.cli.main import main
from registry.protocol.stdio import probe_command
from tests.registry.protocol.peers import run_stub_server
from tests.support.ports import allocate_port

pytestmark = pytest.mark.one_database

SERVER = [sys.executable, str(Path(__file__).with_name("stdio_server.py"))]


def probe_stub(modes, timeout=60):
    return asyncio.run(probe_command([*SERVER, *modes.split()], timeout=timeout))


@pytest.mark.slow
def test_protocol_variant_is_detected_in_every_mode():
    variants = {"": "legacy", "modern": "modern", "banner": "legacy", "fragile": "legacy", "deaf": "legacy"}
    variants |= {"slow": "legacy", "slow modern": "modern", "slow fragile banner": "legacy"}

    async def probe_all():
        return await asyncio.gather(*(probe_command([*SERVER, *modes.split()], timeout=120) for modes in variants))

    results = dict(zip(variants, asyncio.run(probe_all()), strict=True))

    assert {modes: result.protocol_variant for modes, result in results.items()} == variants
    for modes, result in results.items():
        assert (result.transport, len(result.capabilities["tools"])) == ("stdio", 1)
        assert bool(result.warnings) == ("banner" in modes)


def test_crash_reports_stderr_tail():
    result = probe_stub("crash")

    assert (result.status, result.error_code, result.exit_code) == ("down", "exited", 1)
    assert result.stderr.endswith("noise\nAPI_KEY is not set")
    assert len(result.stderr) <= 4000


@pytest.mark.parametrize(("mode", "timeout", "error_code"), [("mute", 1, "timeout"), ("flood", 60, "too_large")])
def test_unresponsive_command_is_stopped(mode, timeout, error_code):
    assert probe_stub(mode, timeout).error_code == error_code


@pytest.mark.parametrize("modes", ["parent", "parent deaf"])
@pytest.mark.slow
def test_process_group_is_terminated(modes):
    pids = [int(arg) for arg in probe_stub(modes).stderr.split()]

    assert len(pids) == 2
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            assert any(has_exited(process) for _ in range(600))


def has_exited(process):
    with suppress(psutil.TimeoutExpired):
        process.wait(0.1)
    return process.status() == psutil.STATUS_ZOMBIE


def run_probe_cli(*arguments):
    return CliRunner().invoke(main, ["probe", *arguments], color=True)


def test_cli_output_has_no_control_characters():
    for options in (["-v"], ["--json"]):
        result = run_probe_cli(*options, "--", *SERVER)

        assert (result.exit_code, "echo" in result.output) == (0, True)
        assert result.output.replace("\n", "").isprintable()


def test_cli_ignores_site_allowlist(monkeypatch):
    monkeypatch.setenv("PLAZA_ALLOWED_NETWORKS", "public")
    with run_stub_server() as server:
        result = run_probe_cli(server.url, "--json", "-H", "X-Key: a:b")

    data = json.loads(result.output)
    assert [tool["name"] for tool in data["tools"]] == ["echo"]
    assert [data[key] for key in ("status", "reason", "prompts", "resources", "warnings")] == ["up", "", [], [], []]
    assert server.requests[0].headers["X-Key"] == "a:b"


def test_cli_exits_1_only_for_down_status():
    with run_stub_server(lambda request: request.send_reply(401)) as server:
        assert run_probe_cli(server.url).exit_code == 0
    refused = run_probe_cli(f"http://127.0.0.1:{allocate_port()}/mcp")
    missing = run_probe_cli("--", "no-such-program-anywhere")

    assert (refused.exit_code, "refused" in refused.output) == (1, True)
    assert (missing.exit_code, "could not be started" in missing.output) == (1, True)


def test_cli_does_not_import_django():
    script = (
        "import sys; from marketplace.cli.main import main\ntry: main()\nfinally: assert 'django' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, "probe", "--", *SERVER], check=True, capture_output=True)
