"""Page latency and alert delay while stalled uploads, and hanging checks, webhooks and a mirror, are all pending.

python -m benchmarks.isolation [--uploads 200] [--checks 20] [--webhooks 100] [--seconds 15]

DATABASE_URL chooses PostgreSQL. The exit status is 1 if a target is missed.
"""

import argparse
import json
import queue
import select
import socket
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice
from statistics import quantiles
from urllib.parse import urlencode

import httpx

from benchmarks.records import iter_scaled_catalog
from benchmarks.resource_usage import print_table
from tests.support.site import Site
from tests.support.waiting import wait_until

SERVER_NAME = "user.author/weather"
SCHEMA = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
CATALOG_SIZE = 1000
PAGES = ("/", "/servers", "/?q=weather", f"/servers/{SERVER_NAME}", "/api/v1/servers")
CSRF_TOKEN = "a" * 32
MAX_P95_RATIO = 3
MAX_ALERT_SECONDS = 10

CREATE_USERS = """
import json, os
from django.test import Client
from marketplace.accounts.services import tokens
from marketplace.accounts.models import User
from marketplace.alerts.models import AlertSettings
users = []
for index, webhook_url in enumerate(json.loads(os.environ["WEBHOOK_URLS"])):
    user, client = User.objects.create_user(f"member{index}"), Client()
    client.force_login(user)
    AlertSettings.objects.update_or_create(user=user, defaults={"webhook_url": webhook_url})
    users.append({"session": client.session.session_key, "token": tokens.create_token(user, "benchmark", ["sync"])[1]})
print(json.dumps(users))
"""
CREATE_MIRROR = "from registry.mirror.models import Mirror; Mirror.objects.create(url={url!r})"


class UpstreamHandler(BaseHTTPRequestHandler):
    """Responds to `/healthy`, and hangs on every other path."""

    def do_POST(self) -> None:
        kind = self.path.split("/")[1]
        if kind == "healthy":
            self.server.alert_times.put(time.monotonic())
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(204)
            self.end_headers()
        else:
            self.server.hanging_paths.add(self.path.partition("?")[0])
            self.rfile.read()

    do_GET = do_POST


class Upstream(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), UpstreamHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.alert_times: queue.Queue[float] = queue.Queue()
        self.hanging_paths: set[str] = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def count_hanging(self) -> Counter[str]:
        return Counter(path.split("/")[1] for path in self.hanging_paths.copy())


def send_post(site: Site, path: str, body: str, headers: dict[str, object]) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", site.port))
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", *(f"{name}: {value}" for name, value in headers.items())]
    connection.sendall("\r\n".join([*lines, "", body]).encode())
    return connection


def start_check(site: Site, session: str, url: str) -> socket.socket:
    body = urlencode({"url": url, "csrfmiddlewaretoken": CSRF_TOKEN})
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Content-Length": len(body)}
    return send_post(site, "/check", body, headers | {"Cookie": f"sessionid={session}; csrftoken={CSRF_TOKEN}"})


def measure_p95_ms(site: Site, seconds: float) -> float:
    durations, deadline = [], time.monotonic() + seconds
    with httpx.Client(base_url=site.url, timeout=30, trust_env=False) as client:
        for path in cycle(PAGES):
            if (started := time.monotonic()) > deadline:
                break
            client.get(path).raise_for_status()
            durations.append(time.monotonic() - started)
    return quantiles(durations, n=20)[-1] * 1000


def prepare_site(site: Site, webhook_urls: list[str]) -> tuple[str, list[dict[str, str]]]:
    """Return the author's token, and the users, who each have the author's server in a profile."""
    records = islice(iter_scaled_catalog(None, CATALOG_SIZE), CATALOG_SIZE)
    site.import_records(*(record | {"server": record["server"] | {"remotes": []}} for record in records))
    output = site.run("manage", "shell", "--no-imports", "-c", CREATE_USERS, WEBHOOK_URLS=json.dumps(webhook_urls))
    author_token, users = site.create_token("author"), json.loads(output.stdout)
    site.start()
    # A URL template is not probed, so the deprecation is the only alert.
    remote = {"type": "streamable-http", "url": "https://{tenant}.example/mcp", "variables": {"tenant": {}}}
    release = {
        "$schema": SCHEMA,
        "name": SERVER_NAME,
        "description": "Weather.",
        "version": "1.0.0",
        "remotes": [remote],
    }
    site.send_request("POST", "/v0.1/publish", author_token, json=release).raise_for_status()
    for user in users:
        site.send_request("PUT", f"/api/v1/profiles/default/servers/{SERVER_NAME}", user["token"]).raise_for_status()
    return author_token, users


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("uploads", 200), ("checks", 20), ("webhooks", 100), ("seconds", 15)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with ExitStack() as stack:
        upstream, directory = Upstream(), stack.enter_context(tempfile.TemporaryDirectory())
        site = stack.enter_context(Site(directory, PLAZA_EMBEDDING_MODEL="", PLAZA_SANDBOX="off"))
        # The healthy user is last, so their delivery is queued behind all that hang.
        webhook_urls = [*(f"{upstream.url}/webhook/{n}" for n in range(options.webhooks)), f"{upstream.url}/healthy"]
        author_token, users = prepare_site(site, webhook_urls)
        measure_p95_ms(site, options.seconds)
        idle_p95 = measure_p95_ms(site, options.seconds)

        site.run("manage", "shell", "-c", CREATE_MIRROR.format(url=f"{upstream.url}/mirror/v0.1/servers"))
        wait_until(lambda: upstream.count_hanging()["mirror"])
        sessions = [user["session"] for user in islice(cycle(users), options.checks)]
        checks = [start_check(site, session, f"{upstream.url}/check/{n}") for n, session in enumerate(sessions)]
        upload_headers = {"Content-Type": "application/json", "Content-Length": 100}
        status_path = f"/v0.1/servers/{SERVER_NAME}/versions/1.0.0/status"
        uploads = [send_post(site, "/mcp", "{", upload_headers) for _ in range(options.uploads)]
        deprecated_at = time.monotonic()
        site.send_request("PATCH", status_path, author_token, json={"status": "deprecated"}).raise_for_status()
        loaded_p95 = measure_p95_ms(site, options.seconds)

        pending = [
            len(connections) - len(select.select(connections, [], [], 0)[0]) for connections in (uploads, checks)
        ]
        alert_seconds = upstream.alert_times.get(timeout=600) - deprecated_at
        rows = [
            ("Uploads and checks still pending at the end", f"{pending[0]}, {pending[1]}"),
            ("Webhooks that hung", upstream.count_hanging()["webhook"]),
            ("Pages' p95 when idle, ms", idle_p95),
            ("Pages' p95 under load, ms", loaded_p95),
            ("Ratio", loaded_p95 / idle_p95),
            ("Seconds until the healthy user's alert", alert_seconds),
        ]
        print_table("", ["PostgreSQL" if site.postgres_url else "SQLite"], rows)
        for connection in (*uploads, *checks):
            connection.close()
    is_loaded = pending == [options.uploads, options.checks]
    return int(not is_loaded or loaded_p95 > MAX_P95_RATIO * idle_p95 or alert_seconds > MAX_ALERT_SECONDS)


if __name__ == "__main__":
    raise SystemExit(main())
