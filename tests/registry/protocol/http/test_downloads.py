"""Requests to URLs that the operator configured: the model, package indexes and identity providers."""

import os
import socket
import subprocess
import sys

import httpx
import pytest
import requests

from marketplace.accounts.provider_session import create_provider_session
from registry.sandbox import index_proxy
from registry.sandbox.indexes import PackageIndex
from tests.registry.protocol.peers import run_stub_server
from tests.support.proxy import CertificateAuthority, run_proxy

pytestmark = pytest.mark.one_database

# Stands in for the public authorities, since no test can reach a public server.
DOWNLOAD_MODEL = """
import certifi, sys
certifi.where = lambda: sys.argv[1]
from registry.search.vectors.model import fetch_model_files
print(open(fetch_model_files("acme/model").weights).read())
"""


def serve_model_file(incoming):
    headers = {"X-Repo-Commit": "a" * 40, "ETag": '"b"', "Content-Length": "7"}
    incoming.send_reply(200, b"weights" * (incoming.command == "GET"), headers)


def test_model_download_trusts_public_and_private_authorities(monkeypatch, tmp_path, server_context):
    public_authority = CertificateAuthority(tmp_path)
    with (
        run_proxy(tls=server_context) as proxy,
        run_stub_server(serve_model_file, tls=public_authority.create_server_context("hub.example")) as hub,
        monkeypatch.context() as patch,
    ):
        patch.setattr(
            "tests.registry.protocol.peers.StubRequest.do_HEAD",
            lambda incoming: incoming.dispatch_request(),
            raising=False,
        )
        environment = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"https://hub.example:{hub.port}"}
        environment |= {"HTTPS_PROXY": proxy.url, "SSL_CERT_FILE": os.environ["SSL_CERT_FILE"]}
        command = [sys.executable, "-c", DOWNLOAD_MODEL, public_authority.cafile]
        completed = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    assert completed.stdout == "weights\n", completed.stderr
    assert set(proxy.targets) == {"hub.example"}


def test_index_proxy_uses_forward_proxy_and_cidr_exclusions(monkeypatch, proxy, server_context):
    monkeypatch.setenv("NO_PROXY", "127.0.0.2/31")
    sandbox_end, relay_end = socket.socketpair()
    with (
        sandbox_end,
        relay_end,
        socket.create_server(("127.0.0.1", 0)) as listener,
        run_stub_server(lambda incoming: incoming.send_reply(200, {"name": "demo"}), address="127.0.0.2") as storage,
        run_stub_server(
            lambda incoming: incoming.send_reply(307, headers={"Location": storage.url}), tls=server_context
        ) as index,
    ):
        socket.send_fds(sandbox_end, [b"x"], [listener.fileno()])
        with index_proxy.run_index_proxy(
            relay_end, "npm", [PackageIndex("--registry", httpx.URL(f"https://mcp.example:{index.port}/"))]
        ):
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/demo"
            response = httpx.get(url, headers={"Host": f"127.0.0.1:{index_proxy.PORT}"}, trust_env=False)

    assert (response.json(), proxy.targets) == ({"name": "demo"}, ["mcp.example"])


def test_identity_provider_is_reached_through_the_proxy(proxy, server_context):
    def serve_token(incoming):
        if incoming.path == "/old":
            return incoming.send_reply(307, headers={"Location": "/token"})
        return incoming.send_reply(200, {"received": [incoming.message, incoming.headers["Authorization"]]})

    with run_stub_server(serve_token, tls=server_context) as provider, create_provider_session() as session:
        url = f"https://wiki.corp:{provider.port}/old"
        response = session.post(url, json={"code": "é"}, auth=("id", "secret"))
        proxy.error_status = 502
        with pytest.raises(requests.ConnectionError, match="The proxy could not connect"):
            session.get(url)

    assert response.json() == {"received": [{"code": "é"}, "Basic aWQ6c2VjcmV0"]}
