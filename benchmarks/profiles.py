"""CPU time of the profile API and pages, through Django's whole stack, for profiles of several sizes.

    python -m benchmarks.profiles CATALOG.jsonl.gz [--sizes 5 200]

The profile contains the catalog's first servers that have tools. The database is a temporary SQLite file.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks import records
from marketplace.runtime.bootstrap import initialize_site

ROUND_COUNT = 15


def measure_cpu_ms(send_request: Callable[[], Any], status: int) -> float:
    times = []
    for _ in range(ROUND_COUNT):
        start = time.process_time()
        response = send_request()
        times.append(time.process_time() - start)
        assert response.status_code == status, response.content[:500]
    return statistics.median(times) * 1000


def import_catalog(catalog: Path, count: int) -> None:
    from tests.support import catalog as test_catalog

    with_tools = list(islice(filter(records.get_tools, records.read_records(catalog)), count))
    if not with_tools:
        raise SystemExit(f"No server in {catalog} has tools. Use an export of a site that has probed some.")
    test_catalog.import_test_records(*with_tools)


def measure_profile(size: int) -> dict[str, float]:
    from django.test import Client

    from marketplace.accounts.services import tokens
    from marketplace.accounts.services.users import get_or_create_user
    from marketplace.profiles.services.profiles import enable_servers
    from registry.catalog.models import Server

    user = get_or_create_user(f"size-{size}")
    servers = list(Server.objects.filter_visible().order_by("pk")[:size])
    enable_servers(user, "default", dict.fromkeys(servers, ""))
    api = Client(
        headers={"Host": "localhost", "Authorization": f"Bearer {tokens.create_token(user, 'timing', ['sync'])[1]}"}
    )
    pages = Client(headers={"Host": "localhost"})
    pages.force_login(user)
    conditional_headers = {"If-None-Match": api.get("/api/v1/sync")["ETag"]}
    entry_path = f"/profiles/default/servers/{servers[0].name}"
    return {
        "sync, unchanged": measure_cpu_ms(lambda: api.get("/api/v1/sync", headers=conditional_headers), 304),
        "sync": measure_cpu_ms(lambda: api.get("/api/v1/sync"), 200),
        "sync with listings": measure_cpu_ms(lambda: api.get("/api/v1/sync?listings=1"), 200),
        "sync with a host's config": measure_cpu_ms(lambda: api.get("/api/v1/sync?host=cursor"), 200),
        "enable again": measure_cpu_ms(lambda: api.put(f"/api/v1{entry_path}"), 200),
        "page: profiles": measure_cpu_ms(lambda: pages.get("/profiles"), 200),
        "page: a profile": measure_cpu_ms(lambda: pages.get("/profiles/default"), 200),
        "page: its export": measure_cpu_ms(lambda: pages.get("/profiles/default/export"), 200),
        "page: one of its servers": measure_cpu_ms(lambda: pages.get(entry_path), 200),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("catalog", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[5, 200])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.environ |= {"PLAZA_DATA_DIR": directory, "DATABASE_URL": "", "PLAZA_ALLOWED_NETWORKS": "127.0.0.0/8"}
        initialize_site()
        import_catalog(options.catalog, 2 * max(options.sizes))
        columns = {size: measure_profile(size) for size in options.sizes}
    print(f"{'CPU ms, by servers enabled':28}", *(f"{size:>8}" for size in columns))
    for name in columns[options.sizes[0]]:
        print(f"{name:28}", *(f"{column[name]:8.1f}" for column in columns.values()))


if __name__ == "__main__":
    main()
