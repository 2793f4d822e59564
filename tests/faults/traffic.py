"""Background API traffic that continues during faults, and records which writes the site acknowledged."""

import itertools
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.catalog import build_document
from tests.support.waiting import wait_until

LIVE_SERVER_NAME = "user.ada/popular"


@contextmanager
def run_periodically(function, interval_seconds):
    stop_event, errors = threading.Event(), []

    def run_loop():
        try:
            while not stop_event.wait(interval_seconds):
                function()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run_loop)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
        if errors:
            raise errors[0]


class Publisher:
    """Each cycle publishes a new server, adds it to a profile, and syncs the profile."""

    def __init__(self, web, token, live_url):
        self.web, self.live_url = web, live_url
        self.headers = {"Authorization": f"Bearer {token}"}
        self.published, self.enabled = set(), set()
        self.counter, self.cycle_count, self.failure_count = itertools.count(), 0, 0

    def send_request(self, method, path, **options):
        """Return the response, or None after HTTP 503 or a transport error."""
        with suppress(httpx.TransportError):
            response = self.web.send_request(method, path, headers=self.headers, **options)
            assert response.is_success or response.status_code == 503, (path, response.status_code, response.text)
            if response.is_success:
                return response
        self.failure_count += 1
        return None

    def publish_release(self, name, version, url):
        if response := self.send_request("POST", "/v0.1/publish", json=build_document(name, version, url)):
            self.published.add((name, version))
        return response

    def add_to_profile(self, name):
        if response := self.send_request("PUT", f"/api/v1/profiles/default/servers/{name}"):
            self.enabled.add(name)
        return response

    def sync_profile(self):
        if response := self.send_request("GET", "/api/v1/sync"):
            assert self.enabled <= {server["name"] for server in response.json()["servers"]}
        return response

    def run_cycle(self):
        name = f"user.ada/server-{next(self.counter)}"
        self.cycle_count += bool(
            self.publish_release(name, "1.0.0", None) and self.add_to_profile(name) and self.sync_profile()
        )

    def publish_live_release(self):
        wait_until(lambda: self.publish_release(LIVE_SERVER_NAME, f"1.0.{next(self.counter)}", self.live_url), 180)

    def wait_for_cycles(self):
        initial_count = self.cycle_count
        wait_until(lambda: self.cycle_count > initial_count + 1, 180)

    def wait_for_failure(self):
        initial_count = self.failure_count
        wait_until(lambda: self.failure_count > initial_count, 180)

    def assert_writes_persisted(self):
        releases, query = [], {"limit": 100}
        while True:
            page = self.send_request("GET", "/v0.1/servers", params=query).json()
            releases += [(item["server"]["name"], item["server"]["version"]) for item in page["servers"]]
            if "nextCursor" not in page["metadata"]:
                break
            query["cursor"] = page["metadata"]["nextCursor"]
        assert self.published <= set(releases) and len(releases) == len(set(releases))
        assert self.sync_profile()
        for name in {name for name, _ in self.published}:
            response = self.send_request(
                "GET", "/api/v1/servers", params={"q": name, "status": "all", "copies": "show"}
            )
            assert name in [server["name"] for server in response.json()["results"]]


@contextmanager
def run_webhook_server():
    """The server's `alerts` are keyed by id, which deduplicates repeated deliveries."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.alerts[alert["id"]] = alert
            self.send_response(204)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.alerts = {}
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()
