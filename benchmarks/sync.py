"""How long `plaza sync` takes, as a whole process against a real site: `python -m benchmarks.sync [SERVERS…]`.

Every host that has a file is installed. A third of the servers are packages, and a third need a secret.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import resource_usage
from registry.hosts.loader import load_hosts
from tests.marketplace.client.support import (
    PLAZA_EXECUTABLE,
    ClientEnvironment,
    build_package_server,
    build_remote_server,
    get_secret_variable,
)
from tests.support.site import Site

RUN_COUNT = 9


def measure_runs(command: list[str], env: dict[str, str], run_count: int = 1) -> str:
    costs = [resource_usage.measure_command(command, env) for _ in range(run_count)]
    wall, cpu = median(cost.seconds for cost in costs), median(cost.cpu_seconds for cost in costs)
    return f"{wall * 1000:7.0f} ms{cpu * 1000:7.0f} ms of CPU"


def main(sizes: list[int]) -> None:
    factories = [build_remote_server, build_package_server, lambda key: build_remote_server(key, requires_key=True)]
    items = [factories[number % 3](f"demo-{number}") for number in range(max(sizes))]
    secrets = {get_secret_variable(item): "hunter2" for item in items[2::3]}
    hosts = [host.id for host in load_hosts().values() if host.get_default_config_paths()]
    settings = {"PLAZA_RATE_LIMITS": "off", "PLAZA_EMBEDDING_MODEL": ""}
    with tempfile.TemporaryDirectory() as directory, Site(Path(directory, "site"), **settings) as site:
        site.import_records(*({"server": {"description": "A demo.", **item["server"]}} for item in items))
        site.start("--no-worker")
        print(f"{'Python doing nothing':44}{measure_runs([sys.executable, '-c', ''], {}, RUN_COUNT)}")
        for size in sizes:
            environment = ClientEnvironment(Path(directory, str(size)), site.url, site.create_token(f"user{size}"))
            for item in items[:size]:
                path = f"/api/v1/profiles/default/servers/{item['name']}"
                site.send_request("PUT", path, environment.env["PLAZA_TOKEN"]).raise_for_status()
            for host in hosts:
                environment.get_config_path(host, "")
            env, sync = environment.build_environment(), [PLAZA_EXECUTABLE, "sync"]
            label = f"{size} servers, {len(hosts)} hosts"
            print(f"{label + ', first sync':44}{measure_runs(sync, env | secrets)}")
            assert len(environment.read_entries()) == size
            print(f"{label + ', nothing to do':44}{measure_runs(sync, env, RUN_COUNT)}")
            one_host_cost = measure_runs([*sync, "--host", "cursor"], env, RUN_COUNT)
            print(f"{f'{size} servers, 1 host, nothing to do':44}{one_host_cost}")
            environment.get_output("remove", items[0]["name"])
            print(f"{label + ', one removed':44}{measure_runs(sync, env)}")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [5, 200])
