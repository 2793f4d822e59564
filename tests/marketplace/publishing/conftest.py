import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, UDPServer

import dns.message
import dns.rdatatype
import dns.rrset
import httpx
import pytest

from marketplace.publishing.drafts import package_index
from marketplace.publishing.verification import domains, github
from registry.sandbox.indexes import PackageIndex
from tests.marketplace.accounts.support import make_user_client
from tests.marketplace.publishing.support import create_publisher


@pytest.fixture
def stub_responses(settings, monkeypatch):
    """The responses of stub DNS, website, GitHub and package index servers on loopback. JSON is keyed by path.

    An integer is a DNS response code or an HTTP status.
    """
    responses = {"dns": "nothing", "http": "nothing", "/user": {"id": 1, "login": "Ada"}}
    responses["/user/memberships/orgs"] = [
        {"role": role, "organization": {"login": role}} for role in ("admin", "member")
    ]

    class DnsHandler(BaseRequestHandler):
        def handle(self):
            query = dns.message.from_wire(self.request[0])
            response = dns.message.make_response(query)
            question = query.question[0]
            if isinstance(responses["dns"], int):
                response.set_rcode(responses["dns"])
            elif question.rdtype == dns.rdatatype.TXT:
                response.answer.append(dns.rrset.from_text(question.name, 1, "IN", "TXT", f'"{responses["dns"]}"'))
            elif question.rdtype == dns.rdatatype.A:
                response.answer.append(dns.rrset.from_text(question.name, 1, "IN", "A", "127.0.0.1"))
            self.request[1].sendto(response.to_wire(), self.client_address)

    class HttpHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            is_file = path.startswith("/files/")
            body = responses["http"] if is_file else responses.get(path, 404)
            responses["authorization"] = self.headers["Authorization"]
            self.send_response(body if isinstance(body, int) else 200)
            self.end_headers()
            self.wfile.write((f"\ufeff{body}\r\n" if is_file else json.dumps(body)).encode())

    with (
        UDPServer(("127.0.0.1", 0), DnsHandler) as dns_server,
        ThreadingHTTPServer(("127.0.0.1", 0), HttpHandler) as http_server,
    ):
        for server in (dns_server, http_server):
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{http_server.server_port}"
        indexes = {
            "npm": [PackageIndex("--registry", httpx.URL(f"{url}/npm/"))],
            "pypi": [PackageIndex("--index-url", httpx.URL(f"{url}/simple/"))],
        }
        settings.PLAZA_DNS_SERVER = f"127.0.0.1:{dns_server.server_address[1]}"
        monkeypatch.setattr(domains, "WELL_KNOWN_URL", f"{url}/files/{{domain}}/{{file}}")
        monkeypatch.setattr(github, "API_URL", url)
        monkeypatch.setattr(github, "ACTIONS_ISSUER", url)
        monkeypatch.setattr(package_index, "get_indexes", indexes.get)
        monkeypatch.setattr(
            package_index, "get_public_index_url", {kind: items[0].url for kind, items in indexes.items()}.get
        )
        for module in (domains, github, package_index):
            monkeypatch.setattr(module, "TIMEOUT_SECONDS", 60)
        yield responses
        dns_server.shutdown()
        http_server.shutdown()


@pytest.fixture
def ada(db, stub_responses):
    """A signed-in client, with its `user` and the `auth_headers` of an API token."""
    user, headers = create_publisher()
    user_client = make_user_client(user)
    user_client.user, user_client.auth_headers = user, headers
    return user_client
