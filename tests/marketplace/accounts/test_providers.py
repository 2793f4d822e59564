"""Sign-in through a mock OpenID Connect provider on loopback, configured through environment variables."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.waiting import wait_until

pytestmark = pytest.mark.one_database


class ProviderHandler(BaseHTTPRequestHandler):
    def handle_request(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        base = f"http://127.0.0.1:{self.server.server_port}"
        endpoints = {f"{name}_endpoint": f"{base}/{name}" for name in ("authorization", "token", "userinfo")}
        body = {
            "/.well-known/openid-configuration": {"issuer": base, **endpoints},
            "/token": {"access_token": "granted", "token_type": "Bearer"},
            "/userinfo": {"sub": "7", "email": "grace@people.example", "preferred_username": "Grace.Hopper"},
        }[self.path]
        body = self.server.overrides.get(self.path, body)
        body = body() if callable(body) else body
        self.send_response(body if isinstance(body, int) else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = handle_request


@pytest.fixture
def overrides():
    """The provider's JSON body, or its HTTP status, by path."""
    return {}


@pytest.fixture
def provider(overrides):
    with ThreadingHTTPServer(("127.0.0.1", 0), ProviderHandler) as server:
        server.overrides = overrides
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def submit_form(client, path, **fields):
    csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get(path).text)[1]
    return client.post(path, data={"csrfmiddlewaretoken": csrf, **fields})


@pytest.mark.slow
def test_private_site_allows_oidc_signup(site, provider):
    clients = {f"PLAZA_{name}_CLIENT_{part}": "made-up" for name in ("OIDC", "GITHUB") for part in ("ID", "SECRET")}
    oidc = {"PLAZA_OIDC_URL": provider, "PLAZA_OIDC_NAME": "Acme", "PLAZA_OIDC_SIGNUP": "1"}
    site.start("--no-worker", PLAZA_PRIVATE="1", NO_PROXY="127.0.0.1", **clients, **oidc)

    with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as client:
        sign_in = client.get("/accounts/login/").text
        assert ">Acme<" in sign_in
        assert ">GitHub<" in sign_in
        state = httpx.URL(submit_form(client, "/accounts/oidc/oidc/login/").headers["Location"]).params["state"]
        callback = client.get("/accounts/oidc/oidc/login/callback/", params={"code": "once", "state": state})
        form = callback.headers["Location"]
        assert "single hyphens" in submit_form(client, form, username="Grace.Hopper", email="grace@people.example").text
        submit_form(client, form, username="grace", email="grace@people.example")
        assert client.get("/account/tokens").status_code == 200


@pytest.mark.slow
def test_provider_failure_renders_error_page_and_blocks_no_request_thread(site, provider, overrides):
    client_settings = {f"PLAZA_OIDC_CLIENT_{part}": "made-up" for part in ("ID", "SECRET")}
    site.start("--no-worker", NO_PROXY="127.0.0.1", PLAZA_OIDC_URL=provider, **client_settings)
    discovery_path = "/.well-known/openid-configuration"

    def sign_in():
        with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as client:
            response = submit_form(client, "/accounts/oidc/oidc/login/")
            if response.status_code != 302:
                return response
            state = httpx.URL(response.headers["Location"]).params["state"]
            return client.get("/accounts/oidc/oidc/login/callback/", params={"code": "once", "state": state})

    for path in (discovery_path, "/token", "/userinfo"):
        for body in (503, {}, [], "text", None):
            overrides[path] = body
            response = sign_in()
            assert (response.status_code, "provider is unavailable" in response.text) == (401, True), (path, body)
        overrides.clear()

    pending_requests, release = [], threading.Event()
    overrides[discovery_path] = lambda: (pending_requests.append(1), release.wait(), 503)[-1]
    with ThreadPoolExecutor(8) as executor:
        try:
            attempts = [executor.submit(sign_in) for _ in range(8)]
            wait_until(lambda: len(pending_requests) == 8)
            assert site.get("/accounts/login/").status_code == 200
            assert not any(attempt.done() for attempt in attempts)
        finally:
            release.set()
