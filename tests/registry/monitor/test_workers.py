"""The embedded worker and Celery, as subprocesses."""

import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil
import psycopg
import pytest
from celery import Celery
from redis import Redis

from marketplace.runtime.jobs import JOBS
from marketplace.runtime.supervisor import PARENT_PID_VARIABLE
from tests.mock_servers.runner import run_mock_servers
from tests.registry.protocol.peers import handle_mcp_request, run_stub_server
from tests.support.catalog import build_record
from tests.support.ports import allocate_port
from tests.support.services import Redis as RedisServer
from tests.support.site import PLAZA, Site
from tests.support.waiting import wait_until

CELERY = (sys.executable, "-m", "celery", "-A", "marketplace")
PROBE_TIMEOUT_SECONDS = 4


@pytest.fixture
def mock_servers():
    with run_mock_servers("modern,legacy-json,auth,gone", servers=8, hosts=2) as mock_servers:
        yield mock_servers


@pytest.fixture
def site(tmp_path, mock_servers):
    with Site(tmp_path, PLAZA_CHECK_INTERVAL="1", PLAZA_HOST_RATE="50") as site:
        site.run("import", mock_servers.catalog_path)
        yield site


@contextmanager
def run_process(site, *command, **options):
    with subprocess.Popen(command, env=site.env, cwd=site.directory, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def query_column(site, query):
    """Uses SQL, because starting Django for each query would take seconds."""
    connect = psycopg.connect if site.postgres_url else sqlite3.connect
    with closing(connect(site.env.get("DATABASE_URL") or site.directory / "data" / "plaza.sqlite3")) as connection:
        return [row[0] for row in connection.execute(query)]


def wait_for_statuses(site, mock_servers, **status_by_kind):
    expected = [status_by_kind.get(row["kind"], row["status"][0]) for row in mock_servers.expected]
    wait_until(lambda: query_column(site, "SELECT status FROM catalog_server ORDER BY id") == expected, 180)


def fail_modern_servers(site, mock_servers):
    for index, row in enumerate(mock_servers.expected):
        if row["kind"] == "modern":
            mock_servers.update_server(index, kind="gone")
    wait_for_statuses(site, mock_servers, modern="down")
    assert len(query_column(site, "SELECT id FROM monitor_statuschange")) == 8 + 2


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def suspend_process(process):
    """SIGSTOP is asynchronous, so wait until it has taken effect."""
    process.suspend()
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED)


@pytest.mark.slow
def test_worker_probes_concurrently_with_sweep_runs_jobs_and_exits_cleanly(site, mock_servers):
    with run_process(site, PLAZA, "worker") as worker:
        wait_for_statuses(site, mock_servers)
        output = site.run("sweep", "--all").stdout
        assert "Probed 8 remotes and 0 packages" in output and "4  up" in output
        fail_modern_servers(site, mock_servers)
        finished_query = "SELECT name FROM schedule_jobstate WHERE finished_at IS NOT NULL"
        wait_until(lambda: set(query_column(site, finished_query)) == {job.name for job in JOBS}, 180)
        children = psutil.Process(worker.pid).children()
        worker.terminate()
        assert worker.wait(90) == 0
        assert children and all(map(has_ended, children))


@pytest.mark.slow
@pytest.mark.one_database
@pytest.mark.parametrize("method", ["initialize", "prompts/list"])
def test_timeout_during_worker_suspension_is_not_a_server_failure(tmp_path, method):
    def suspend_worker_once(request):
        if request.rpc_method != method or was_suspended.is_set():
            return handle_mcp_request(request)
        was_suspended.set()
        process = psutil.Process(sweep.pid)
        suspend_process(process)
        time.sleep(PROBE_TIMEOUT_SECONDS)  # The probe started earlier, so its deadline passes during the suspension.
        process.resume()
        return request.wait_for_shutdown()

    was_suspended, status_query = threading.Event(), "SELECT new_status FROM monitor_statuschange"
    site = Site(tmp_path, PLAZA_PROBE_TIMEOUT=str(PROBE_TIMEOUT_SECONDS))
    with site, run_stub_server(suspend_worker_once) as peer:
        site.import_records(build_record(url=peer.url))
        # Under CPU load the retry can be discarded too, which changes no status. Repeat until a result counts.
        while not query_column(site, status_query):
            with run_process(site, PLAZA, "sweep", "--all") as sweep:
                assert sweep.wait(120) == 0
        assert was_suspended.is_set() and query_column(site, status_query) == ["up"]
        assert "timeout" not in query_column(site, "SELECT content FROM monitor_probereport")[0].lower()


@pytest.mark.slow
@pytest.mark.one_database
def test_worker_exits_with_its_parent(site, mock_servers):
    with run_process(site, "sh", "-c", f'{PARENT_PID_VARIABLE}=$$ "$0" worker & wait', PLAZA) as parent:
        wait_for_statuses(site, mock_servers)
        descendants = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
        wait_until(lambda: all(map(has_ended, descendants)))
        assert len(descendants) >= 2


@pytest.mark.slow
@pytest.mark.needs("redis-server")
def test_celery_probes_and_runs_jobs_after_redis_restart(site, mock_servers):
    port = allocate_port()
    site.env["REDIS_URL"] = f"redis://127.0.0.1:{port}/0"
    redis = ("redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--loglevel", "warning")
    pruned_query = "SELECT name FROM schedule_jobstate WHERE name = 'prune-history' AND finished_at IS NOT NULL"
    with ExitStack() as stack:
        with run_process(site, *redis):
            stack.enter_context(run_process(site, *CELERY, "beat"))
            probe_worker = stack.enter_context(
                run_process(site, *CELERY, "worker", "-Q", "probes", "-c", "2", "-n", "probes")
            )
            wait_for_statuses(site, mock_servers)
            assert not query_column(site, pruned_query)
        with (
            run_process(site, *redis),
            run_process(site, *CELERY, "worker", "-Q", "general,sandbox", "-c", "2", "-n", "rest"),
        ):
            fail_modern_servers(site, mock_servers)
            wait_until(lambda: query_column(site, pruned_query), 180)
            probe_worker.terminate()
            assert probe_worker.wait(90) == 0


@pytest.mark.slow
@pytest.mark.one_database
@pytest.mark.needs("redis-server")
def test_celery_worker_with_unacknowledged_message_survives_redis_restart(site):
    def send_job(job):
        with Celery(broker=server.url, set_as_current=False) as sender:
            sender.send_task("plaza.run_job", [job], queue="general")
        wait_until(lambda: not broker.llen("general"), 180)

    def suspend_if_polling(process):
        """The worker may be between two BRPOP commands, so check only after it has stopped."""
        suspend_process(process)
        if not (is_polling := broker.info()["blocked_clients"]):
            process.resume()
        return is_polling

    finished_query = "SELECT name FROM schedule_jobstate WHERE finished_at IS NOT NULL"
    log = site.directory / "worker.log"
    with RedisServer(site.directory) as server, Redis(port=server.port) as broker, log.open("w") as errors:
        site.env |= {"REDIS_URL": server.url, "TMPDIR": str(site.directory)}
        with run_process(site, *CELERY, "worker", "-Q", "general", "-c", "2", stderr=errors) as worker:
            send_job("prune-alerts")
            wait_until(lambda: query_column(site, finished_query), 180)
            for process in psutil.Process(worker.pid).children():
                suspend_process(process)
            send_job("prune-alerts")
            # The worker must detect the disconnect on its subscriptions, while it also polls for another message.
            wait_until(lambda: suspend_if_polling(psutil.Process(worker.pid)))
            broker.client_kill_filter(_type="pubsub")
            server.stop()
            worker.send_signal(signal.SIGCONT)
            wait_until(lambda: "Connection to broker lost" in log.read_text(), 180)
            server.start()
            os.killpg(worker.pid, signal.SIGCONT)
            send_job("prune-history")
            wait_until(lambda: "prune-history" in query_column(site, finished_query), 180)


@pytest.mark.one_database
@pytest.mark.parametrize("name", ["PLAZA_SANDBOX", "PLAZA_ALLOWED_NETWORKS", "PLAZA_HOST_RATE"])
def test_invalid_setting_error_names_the_variable(tmp_path, name):
    with Site(tmp_path, **{name: "-1"}) as site:
        process = site.run("sweep", check=False)
    assert process.returncode == 1 and name in process.stderr and "Traceback" not in process.stderr
