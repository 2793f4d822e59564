"""Injects a fault into each component in turn, during publishes, syncs and sweeps."""

import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.faults import deployment
from tests.faults.deployment import WebProcess
from tests.faults.namespace import IsolatedNamespace
from tests.faults.traffic import LIVE_SERVER_NAME, Publisher, run_periodically, run_webhook_server
from tests.mock_servers.runner import run_mock_servers
from tests.support.ports import allocate_port
from tests.support.services import ChildProcess, Postgres, Redis
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.one_database,
    pytest.mark.needs("unshare", "nsenter"),
    pytest.mark.timeout(1200),
]

FAST_PROBE_ENV = {"PLAZA_CHECK_INTERVAL": "2", "PLAZA_HOST_RATE": "50", "PLAZA_RATE_LIMITS": "off"}
# Mock servers fail with HTTP 404, so a long timeout delays no outage, and CPU load cannot fail a healthy server.
FAST_PROBE_ENV["PLAZA_PROBE_TIMEOUT"] = "120"
HEALTHY_SERVER_COUNT = 4
UP_SERVERS_QUERY = "SELECT name FROM catalog_server WHERE status = 'up'"
ADD_WEBHOOK_SCRIPT = (
    "from marketplace.alerts.models import AlertSettings; from marketplace.accounts.models import User;"
    "AlertSettings.objects.create(user=User.objects.get(), webhook_url='http://127.0.0.1:{}/')"
)


@pytest.fixture
def directory():
    """A short path, as Unix sockets require."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)
        for log in sorted(Path(name).glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()[-6000:]}")


class Cluster:
    """The services of compose.yaml. All share a small disk, and the worker has its own network namespace."""

    def __init__(self, stack, directory, server_count):
        port, enter = allocate_port(), stack.enter_context
        services = deployment.load_compose_services(**deployment.build_dotenv(port))
        self.mock_servers = enter(run_mock_servers("modern,legacy-json", servers=server_count, hosts=2, latency_ms=20))
        self.webhook = enter(run_webhook_server())
        self.namespace = namespace = enter(IsolatedNamespace(directory, disk_megabytes=200))
        socket_setting, wal_settings = f"unix_socket_directories={directory}", ("min_wal_size=2MB", "max_wal_size=8MB")
        self.postgres = Postgres(
            namespace.disk / "postgres", socket_setting, *wal_settings, command_prefix=namespace.disk_prefix
        )
        self.postgres.log = directory / "postgres.log"
        enter(self.postgres)
        self.redis = enter(Redis(directory))

        env = (
            deployment.build_service_environment(services["web"], namespace.disk / "data", self.postgres, self.redis)
            | FAST_PROBE_ENV
        )
        # The worker keeps its database connection during a network outage, so it could record every server as down.
        self.worker_env = env | {
            "DATABASE_URL": f"postgres:///plaza?host={directory}&port={self.postgres.port}&user=plaza"
        }
        remotes = {(url.hostname, url.port) for url in (urlsplit(row["url"]) for row in self.mock_servers.expected)}
        for address in (
            *remotes,
            *(("127.0.0.1", local_port) for local_port in (port, self.redis.port, self.webhook.server_port)),
        ):
            namespace.forward_address(*address)

        self.run_plaza("import", self.mock_servers.catalog_path)
        worker = [*namespace.network_prefix, *services["worker"]["command"]]
        self.worker = enter(ChildProcess(worker, directory / "worker.log", env=self.worker_env))
        self.beat = enter(
            ChildProcess([*namespace.disk_prefix, *services["beat"]["command"]], directory / "beat.log", env=env)
        )
        self.web = enter(
            WebProcess(services["web"]["command"], port, directory / "web.log", namespace.disk_prefix, env=env)
        )
        self.publisher = Publisher(
            self.web, self.run_plaza("token", "ada").stdout.strip(), self.mock_servers.expected[-1]["url"]
        )
        self.run_plaza("manage", "shell", "-c", ADD_WEBHOOK_SCRIPT.format(self.webhook.server_port))
        self.sweep_count = 0

    def run_plaza(self, *arguments, check=True):
        command = [*self.namespace.network_prefix, "plaza", *arguments]
        process = subprocess.run(command, env=self.worker_env, capture_output=True, text=True, timeout=300)
        assert not check or process.returncode == 0, process.stderr
        return process

    def run_sweep(self):
        self.sweep_count += self.run_plaza("sweep", "--all", check=False).returncode == 0

    def execute_query(self, statement):
        return self.postgres.execute_query(statement, "plaza")

    def wait_for_all_endpoints(self, condition):
        from_clause = "FROM monitor_endpoint WHERE address LIKE '%/mcp' AND address LIKE 'http://127.%'"
        wait_until(
            lambda: self.execute_query(f"SELECT bool_and(coalesce({condition}, false)) {from_clause}")[0][0], 300
        )

    def wait_for_probes(self):
        self.wait_for_all_endpoints(
            f"checked_at > '{self.execute_query('SELECT now()')[0][0]}' AND inconclusive_since IS NULL"
        )

    def wait_for_jobs(self):
        """A job finishes only if beat, Redis and the worker all work."""
        now = self.execute_query("SELECT now()")[0][0]
        wait_until(lambda: self.execute_query(f"SELECT 1 FROM schedule_jobstate WHERE finished_at > '{now}'"), 180)


def disable_worker_network(cluster):
    with cluster.namespace.disable_network():
        cluster.wait_for_all_endpoints("inconclusive_since IS NOT NULL")


def kill_beat(cluster):
    cluster.beat.stop(signal.SIGKILL)
    cluster.publisher.wait_for_cycles()
    cluster.beat.start()


def restart_redis(cluster):
    cluster.redis.stop(signal.SIGKILL)
    cluster.publisher.wait_for_cycles()
    cluster.redis.start()


def kill_worker(cluster):
    cluster.worker.stop(signal.SIGKILL)
    cluster.worker.start()


def kill_web_process(cluster):
    cluster.web.stop(signal.SIGKILL)
    cluster.web.start()


def kill_postgres(cluster):
    cluster.postgres.stop(signal.SIGQUIT)
    assert cluster.web.send_request("GET", "/readyz").status_code == 503
    assert cluster.web.send_request("GET", "/healthz").status_code == 200
    cluster.publisher.wait_for_failure()
    cluster.postgres.start()


def fill_disk(cluster):
    with cluster.namespace.fill_disk():
        for _ in range(3):
            cluster.publisher.wait_for_failure()
    # PostgreSQL may have exited because it could not write its WAL. Compose would restart it.
    wait_until(lambda: cluster.postgres.is_ready() or cluster.postgres.process.poll() is not None, 180)
    if cluster.postgres.process.poll() is not None:
        cluster.postgres.start()


FAULTS = (disable_worker_network, kill_beat, restart_redis, kill_worker, kill_web_process, kill_postgres, fill_disk)


@pytest.mark.needs("postgres", "redis-server")
def test_cluster_loses_no_write_status_change_or_alert_under_faults(directory):
    """One more server goes down before each fault, so that each fault could lose a status change and an alert."""
    with ExitStack() as stack:
        cluster = Cluster(stack, directory, len(FAULTS) + HEALTHY_SERVER_COUNT)
        mock_servers, publisher = cluster.mock_servers, cluster.publisher
        names = [row["name"] for row in mock_servers.expected]
        failing = names[: len(FAULTS)]
        publisher.publish_live_release()
        assert all(map(publisher.add_to_profile, names))
        wait_until(
            lambda: {*names, LIVE_SERVER_NAME} <= {name for (name,) in cluster.execute_query(UP_SERVERS_QUERY)}, 180
        )

        def wait_for_alerts(*kinds):
            expected, received = {(name, kind) for name in failing for kind in kinds}, cluster.webhook.alerts
            wait_until(lambda: expected <= {(alert["server"], alert["type"]) for alert in list(received.values())}, 400)

        with run_periodically(publisher.run_cycle, 0.5), run_periodically(cluster.run_sweep, 10):
            for index, fault in enumerate(FAULTS):
                print(fault.__name__, cluster.execute_query("SELECT now()")[0][0])
                mock_servers.update_server(index, kind="gone")
                publisher.publish_live_release()
                fault(cluster)
                publisher.wait_for_cycles()
                cluster.wait_for_jobs()
            wait_for_alerts("down")
            wait_until(lambda: cluster.sweep_count, 300)

        for index, row in enumerate(mock_servers.expected[: len(FAULTS)]):
            mock_servers.update_server(index, kind=row["kind"])
        cluster.wait_for_probes()
        wait_for_alerts("down", "recovered")

        publisher.assert_writes_persisted()
        status_changes = cluster.execute_query(
            "SELECT name, array_agg(new_status ORDER BY c.id) FROM monitor_statuschange c"
            " JOIN catalog_server s ON s.id = server_id GROUP BY name"
        )
        expected = {name: ["up", "down", "up"] if name in failing else ["up"] for name in (*names, LIVE_SERVER_NAME)}
        assert {name: statuses for name, statuses in status_changes if name in expected} == expected
        alerts = [
            (alert["server"], alert["type"]) for alert in cluster.webhook.alerts.values() if alert["server"] in names
        ]
        assert sorted(alerts) == sorted((name, kind) for name in failing for kind in ("down", "recovered"))


def test_single_machine_loses_no_write_under_faults(directory):
    with run_mock_servers("modern") as mock_servers, IsolatedNamespace(directory, disk_megabytes=50) as namespace:
        env, port = deployment.build_image_environment(namespace.disk / "data") | FAST_PROBE_ENV, allocate_port()
        token = subprocess.check_output([*namespace.disk_prefix, "plaza", "token", "ada"], env=env, text=True).strip()
        with WebProcess(
            deployment.get_image_command("CMD"), port, directory / "web.log", namespace.disk_prefix, env=env
        ) as web:
            publisher = Publisher(web, token, mock_servers.expected[0]["url"])

            def get_status():
                return web.send_request("GET", f"/api/v1/servers/{LIVE_SERVER_NAME}").json()["status"]

            with run_periodically(publisher.run_cycle, 0.2):
                publisher.publish_live_release()
                publisher.wait_for_cycles()
                web.stop(signal.SIGKILL)
                web.start()
                publisher.wait_for_cycles()
                with namespace.fill_disk():
                    publisher.wait_for_failure()
                    for path in ("/", "/?q=popular", f"/servers/{LIVE_SERVER_NAME}", "/v0.1/servers"):
                        assert web.send_request("GET", path).status_code == 200, path
                publisher.wait_for_cycles()
            publisher.assert_writes_persisted()
            wait_until(lambda: get_status() == "up", 180)
            mock_servers.update_server(0, kind="gone")
            wait_until(lambda: get_status() == "down", 180)


@pytest.mark.needs("postgres")
def test_write_lock_of_hung_process_times_out(directory):
    script = "import time; from registry.catalog.change_log import acquire_write_lock\n"
    script += "with acquire_write_lock(): time.sleep(1000)"
    with Postgres(directory / "postgres", "fsync=off") as postgres:
        env = deployment.build_image_environment(directory / "data") | {"DATABASE_URL": postgres.get_url()}
        with ChildProcess(["plaza", "manage", "shell", "-c", script], directory / "hung.log", env=env):
            lock_query = "SELECT 1 FROM pg_stat_activity WHERE query ~ 'xact_lock' AND state = 'idle in transaction'"
            wait_until(lambda: postgres.execute_query(lock_query), 180)
            with run_mock_servers("modern") as mock_servers:
                subprocess.run(["plaza", "import", mock_servers.catalog_path], env=env, check=True, timeout=300)
