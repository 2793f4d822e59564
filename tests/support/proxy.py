"""A forward HTTP proxy that connects to loopback only, a private certificate authority, and a stub resolver."""

import select
import socket
import ssl
import subprocess
import threading
from base64 import b64encode
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import urlsplit


class ProxyServer(ThreadingHTTPServer):
    """Resolves every name to 127.0.0.1. `error_status`, when set, is the response to every request."""

    def __init__(self, credentials=None, tls=None):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.authorization = credentials and f"Basic {b64encode(credentials.encode()).decode()}"
        self.error_status = None
        self.targets = []


class ProxyHandler(BaseHTTPRequestHandler):
    def forward_request(self):
        is_tunnel = self.command == "CONNECT"
        target = urlsplit(f"//{self.path}" if is_tunnel else self.path)
        if self.headers["Proxy-Authorization"] != self.server.authorization:
            return self.send_error(407)
        self.server.targets.append(target.hostname)
        if self.server.error_status:
            return self.send_error(self.server.error_status)
        address = target.hostname if target.hostname.startswith("127.0.0.") else "127.0.0.1"
        try:
            upstream = socket.create_connection((str(ip_address(address)), target.port))
        except OSError:
            return self.send_error(503)
        with upstream, suppress(OSError):
            if is_tunnel:
                self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                upstream.sendall(self.build_origin_request(target))
            copy_both_directions(self.connection, upstream)
        return None

    do_CONNECT = do_GET = do_HEAD = do_POST = do_DELETE = forward_request

    def build_origin_request(self, target):
        del self.headers["Proxy-Authorization"], self.headers["Connection"]
        lines = [f"{self.command} {target._replace(scheme='', netloc='').geturl() or '/'} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in self.headers.items()]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return "\r\n".join([*lines, "Connection: close", "", ""]).encode() + body

    def log_message(self, *arguments):
        pass


def copy_both_directions(first, second):
    while True:
        for source in select.select([first, second], [], [])[0]:
            if not (chunk := source.recv(1 << 16)):
                return
            (second if source is first else first).sendall(chunk)


@contextmanager
def run_proxy(**options):
    with ProxyServer(**options) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def stub_resolver(monkeypatch, **addresses_by_label):
    """Resolve `LABEL.example` to the given address. Other names, except localhost, fail without a DNS query."""
    getaddrinfo = socket.getaddrinfo

    def resolve_name(host, port, family=0, type=0, proto=0, flags=0):
        host = "127.0.0.1" if host == "localhost" else addresses_by_label.get(host.removesuffix(".example"), host)
        return getaddrinfo(host, port, family, type, proto, flags | socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_name)


class CertificateAuthority:
    """Created by plain `openssl req -x509`: it has no keyUsage extension, which strict verification requires."""

    def __init__(self, directory):
        self.directory = directory
        self.cafile = str(directory / "ca.pem")
        self.create_certificate("ca", f"-subj /CN={directory.name}")

    def create_certificate(self, name, options):
        command = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.pem"
        subprocess.run(
            ["openssl", *command.split(), *options.split()], cwd=self.directory, check=True, capture_output=True
        )

    def create_server_context(self, *names):
        alternative_names = ",".join(["IP:127.0.0.1", "DNS:localhost", *(f"DNS:{name}" for name in names)])
        extensions = f"-addext subjectAltName={alternative_names} -addext basicConstraints=CA:FALSE"
        self.create_certificate("server", f"-subj /CN=server -CA ca.pem -CAkey ca.key {extensions}")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.directory / "server.pem", self.directory / "server.key")
        return context
