import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from marketplace.alerts.services import creation, delivery
from marketplace.profiles.services import profiles
from registry.catalog import change_log
from registry.catalog.models import Change
from registry.monitor.services import endpoints
from tests.marketplace.accounts.support import make_user


def run_alert_jobs():
    creation.process_changes()
    delivery.send_due_deliveries()


def record_statuses(server, *statuses, url=None, error_code="", error_message="<b>Refused</b>"):
    """Append transitions of the endpoint at `url`, by default the first remote, to the change log."""
    endpoints.consume_all_changes()
    endpoint = server.endpoints.get(address=url or server.document["remotes"][0]["url"])
    for status in statuses:
        transition = {"endpoint_id": endpoint.pk, "address": endpoint.address, "is_current": True}
        transition |= {
            "old_status": endpoint.status,
            "new_status": status,
            "cause": error_code,
            "reason": error_message,
        }
        detail = {"to": status, "cause": error_code, "reason": error_message, "endpoints": [transition]}
        endpoint.status = status
        with change_log.acquire_write_lock():
            endpoint.save(update_fields=["status"])
            change_log.append_changes([Change(server=server, kind="status", detail=detail)])


def create_user_with_server(name, server, *profile_names):
    user = make_user(name)
    for profile in profile_names or ["default"]:
        profiles.enable_server(profiles.get_or_create_profile(user, profile), server)
    return user


def get_kinds(user):
    return list(user.alerts.order_by("id").values_list("kind", flat=True))


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/hang":
            self.server.hanging_requests.append(body)
            self.server.release.wait()
        else:
            self.server.requests.append((self.headers, body))
        status = self.server.statuses.pop(0) if self.server.statuses else 204
        if status == 204 and self.path != "/hang":
            self.server.accepted.append(json.loads(body))
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class WebhookServer(ThreadingHTTPServer):
    """`url` responds with each of `statuses`, and then 204. `hanging_url` responds only after `release` is set."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), WebhookHandler)
        self.url, self.hanging_url = (f"http://127.0.0.1:{self.server_port}/{path}" for path in ("hook", "hang"))
        self.requests, self.accepted, self.statuses, self.hanging_requests = [], [], [], []
        self.release = threading.Event()


@contextmanager
def run_webhook_server():
    with WebhookServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.release.set()
            server.shutdown()
