"""Runs the containers' commands directly, so no container engine is needed."""

import signal
import subprocess
from contextlib import ExitStack

import pytest

from tests.faults import deployment
from tests.faults.deployment import WebProcess
from tests.mock_servers.runner import run_mock_servers
from tests.support.ports import allocate_port
from tests.support.services import ChildProcess, Postgres, Redis
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.one_database]


@pytest.mark.parametrize("omitted_name", deployment.build_dotenv(0))
def test_compose_has_no_default_secret(omitted_name):
    variables = {name: value for name, value in deployment.build_dotenv(0).items() if name != omitted_name}
    with pytest.raises(KeyError, match=omitted_name):
        deployment.load_compose_services(**variables)


def test_compose_publishes_only_the_web_port_on_loopback():
    services = deployment.load_compose_services(**deployment.build_dotenv(0))
    assert [port for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1:8000:8000"]


def test_image_command_serves_and_health_check_reports_state(tmp_path):
    port, env = allocate_port(), deployment.build_image_environment(tmp_path / "data")
    env["PLAZA_PUBLIC_URL"] = "https://plaza.example.com"
    health_check = deployment.bind_to_loopback(deployment.get_image_command("HEALTHCHECK"), port)
    with WebProcess(deployment.get_image_command("CMD"), port, tmp_path / "web.log", env=env, cwd=tmp_path) as web:
        assert subprocess.run(health_check, env=env).returncode == 0
        assert "Notion" in web.send_request("GET", "/servers/com.notion/mcp").text
        assert web.stop(signal.SIGTERM) == 0
    assert subprocess.run(health_check, env=env, capture_output=True).returncode == 1


@pytest.mark.needs("postgres", "redis-server", "unshare")
def test_compose_services_start_probe_and_exit_cleanly(tmp_path):
    port = allocate_port()
    services = deployment.load_compose_services(**deployment.build_dotenv(port))
    with ExitStack() as stack:
        mock_servers = stack.enter_context(run_mock_servers("modern"))
        postgres = stack.enter_context(Postgres(tmp_path / "postgres", "fsync=off"))
        redis = stack.enter_context(Redis(tmp_path, *services["redis"]["command"][1:]))
        subprocess.run([*services["postgres"]["healthcheck"]["test"][1:], "--port", str(postgres.port)], check=True)

        def get_process_options(name):
            """Each service has its own data directory, as on separate machines."""
            env = deployment.build_service_environment(services[name], tmp_path / name, postgres, redis)
            return {"log": tmp_path / f"{name}.log", "env": env, "cwd": tmp_path}

        workers = [
            stack.enter_context(ChildProcess(services[name]["command"], **get_process_options(name)))
            for name in ("worker", "beat")
        ]
        web = stack.enter_context(WebProcess(services["web"]["command"], port, **get_process_options("web")))
        subprocess.run(
            ["plaza", "import", mock_servers.catalog_path], env=get_process_options("worker")["env"], check=True
        )

        tool = wait_until(lambda: web.send_request("GET", "/api/v1/servers/test.fleet/modern-0").json()["tools"], 180)[
            0
        ]
        response = web.send_request("GET", "/api/v1/tools", params={"q": tool["name"]})
        assert "test.fleet/modern-0" in response.text
        assert web.send_request("GET", "/readyz").json() == {"status": "ok", "database": "ok", "redis": "ok"}
        assert [process.stop(signal.SIGTERM) for process in (web, *workers)] == [0, 0, 0]


@pytest.mark.needs("postgres", "unshare")
def test_web_process_without_worker_builds_its_own_index(tmp_path):
    port, env = allocate_port(), deployment.build_image_environment(tmp_path / "data")
    with Postgres(tmp_path / "postgres", "fsync=off") as postgres:
        # With no model in the directory, loading fails and writes an error file. Nothing is downloaded.
        env |= {"DATABASE_URL": postgres.get_url(), "PLAZA_EMBEDDING_MODEL": str(tmp_path)}
        with WebProcess(["plaza", "serve", "--port", "8000", "--no-worker"], port, tmp_path / "web.log", env=env):
            wait_until(lambda: list(tmp_path.glob("data/search/vectors-*/problem.txt")), 180)
            assert list(tmp_path.glob("data/search/keywords-*/meta.json"))
