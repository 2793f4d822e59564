import json
from html.parser import HTMLParser

from django.test import Client
from django.utils import timezone

from registry.catalog.services import snapshots
from registry.monitor.models import Revision
from tests.marketplace.accounts.support import make_auth_headers

WEATHER = "com.example/weather"
PACKAGE = {
    "registryType": "npm",
    "identifier": "weather-mcp",
    "version": "1.0.0",
    "transport": {"type": "stdio"},
    "environmentVariables": [
        {"name": "REGION"},
        {"name": "UNITS", "choices": ["metric", "imperial"]},
        {"name": "WEATHER_KEY", "isSecret": True, "isRequired": True},
        {"name": "LICENCE"},
    ],
}


class ProfileApi:
    """A client of the profile API, authenticated as `user`."""

    def __init__(self, user, *scopes):
        self.client = Client(headers=make_auth_headers(user, *scopes))

    def send_request(self, method, path, body=None, **options):
        data = "" if body is None else json.dumps(body)
        return self.client.generic(method, f"/api/v1/{path}", data, "application/json", **options)

    def enable_server(self, name=WEATHER, profile="default", **body):
        return self.send_request("PUT", f"profiles/{profile}/servers/{name}", body or None)

    def disable_server(self, name=WEATHER, profile="default"):
        return self.send_request("DELETE", f"profiles/{profile}/servers/{name}")

    def approve_change(self, change_id, name=WEATHER, profile="default"):
        return self.send_request("POST", f"profiles/{profile}/servers/{name}/approve", {"id": change_id})

    def get_sync(self, etag="", **query):
        return self.client.get("/api/v1/sync", query, headers={"If-None-Match": etag})

    def get_only_server(self, **query):
        [server] = self.get_sync(**query).json()["servers"]
        return server


def record_snapshot(server, *tools):
    """Store a snapshot and a revision, as a probe does."""
    snapshot = snapshots.store_snapshot(
        {"tools": [{"name": tool} if isinstance(tool, str) else tool for tool in tools]}
    )
    snapshots.assign_snapshot(server, snapshot, timezone.now())
    server.save(update_fields=snapshots.SNAPSHOT_FIELDS)
    Revision.objects.create(server=server, snapshot=snapshot, observed_at=timezone.now())
    return snapshot


class FormReader(HTMLParser):
    """Collects the fields that a browser would submit from each form."""

    def __init__(self):
        super().__init__()
        self.forms, self.open_name = [{}], None

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form":
            self.forms.append({})
        elif tag in ("select", "textarea"):
            self.open_name = attributes["name"]
            self.forms[-1][self.open_name] = [""]
        elif tag == "option" and "selected" in attributes:
            self.forms[-1][self.open_name] = [attributes["value"]]
        elif tag == "input" and "name" in attributes:
            is_choice = attributes.get("type") in ("checkbox", "radio")
            if "checked" in attributes or not is_choice:
                value = attributes.get("value", "on" if is_choice else "")
                self.forms[-1].setdefault(attributes["name"], []).append(value)

    def handle_data(self, text):
        if self.lasttag == "textarea" and self.open_name:
            self.forms[-1][self.open_name] = [text.removeprefix("\n").replace("\n", "\r\n")]

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self.open_name = None


def read_form(response, field_name="baseline"):
    reader = FormReader()
    reader.feed(response.text)
    return next(form for form in reader.forms if field_name in form)
