"""The install sandbox's only network access: a read-only proxy for the operator's package indexes.

The installer sees each index at a loopback address in its own network namespace. It never sees passwords,
certificates, or the index's path, in which some providers put a token.
"""

import html
import json
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urljoin, urlsplit

import httpx

from registry.protocol.http.httpx_transport import create_transport
from registry.sandbox.indexes import PackageIndex

PORT = 4873
MAX_PAGE_BYTES = 128 << 20
_PYPI_ACCEPT_HEADER = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
_PROJECT_PATH = re.compile(r"[a-z0-9-]+/")
_LINK = re.compile(r"""(?<=\shref=)(?:"([^"]*)"|'([^']*)')""", re.IGNORECASE)


def _get_local_origin(position: int) -> str:
    return f"http://127.0.0.{position + 1}:{PORT}"


def build_installer_options(indexes: list[PackageIndex]) -> list[str]:
    return [f"{index.option}={_get_local_origin(position)}/" for position, index in enumerate(indexes)]


class IndexProxy(ThreadingHTTPServer):
    def __init__(
        self, listener: socket.socket, registry: str, indexes: list[PackageIndex], client: httpx.Client
    ) -> None:
        super().__init__(("", PORT), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.registry, self.client = registry, client
        self.indexes = {_get_local_origin(position): index for position, index in enumerate(indexes)}
        # A Python index may store its files on another host. Only the URLs that its pages link to are allowed.
        self.file_urls: dict[str, str] = {}

    def resolve_upstream(self, origin: str, path: str) -> tuple[str, bool] | None:
        """Return `(upstream_url, is_page)` for a request, or None if it is not allowed."""
        if not (index := self.indexes.get(origin)):
            return None
        if file_url := self.file_urls.get(path.removesuffix(".metadata")):
            parts = urlsplit(file_url)
            return parts._replace(path=parts.path + ".metadata" * path.endswith(".metadata")).geturl(), False
        relative_path = path.removeprefix("/")
        if not path.startswith("/") or re.search(r"[?#\\%;]|(?:^|/)\.\.(?:/|$)", unquote(relative_path)):
            return None
        if self.registry == "npm":
            return f"{index.url}{relative_path}", "/-/" not in relative_path
        return (f"{index.url}{relative_path}", True) if _PROJECT_PATH.fullmatch(relative_path) else None

    def rewrite_links(self, origin: str, response: httpx.Response, page: bytes) -> bytes:
        """Return `page` with its links pointing to this proxy."""
        if self.registry == "npm":
            url = self.indexes[origin].url.copy_with(userinfo=b"")
            return page.replace(f'"{url}'.encode(), f'"{origin}/'.encode())

        def register_link(link: str) -> str:
            file_url, separator, digest = urljoin(str(response.url), link).partition("#")
            path = f"/-/{hash(file_url) % (1 << 64):x}/{urlsplit(file_url).path.rpartition('/')[2]}"
            self.file_urls[path] = file_url
            return origin + path + separator + digest

        def rewrite_href(match: re.Match[str]) -> str:
            return f'"{html.escape(register_link(html.unescape(match[1] or match[2] or "")))}"'

        if "json" not in response.headers.get("content-type", ""):
            return _LINK.sub(rewrite_href, page.decode(errors="replace")).encode()
        project = json.loads(page)
        for file in project["files"]:
            file["url"] = register_link(file["url"])
        return json.dumps(project).encode()

    def handle_error(self, request: object, client_address: object) -> None:
        """Log nothing: the connection closes, and the installer reports the error."""


class _Handler(BaseHTTPRequestHandler):
    server: IndexProxy
    timeout = 60

    def do_GET(self) -> None:
        origin = f"http://{self.headers['Host']}"
        if not (upstream := self.server.resolve_upstream(origin, self.path)):
            return self.send_error(HTTPStatus.FORBIDDEN)
        url, is_page = upstream
        is_pypi_page = is_page and self.server.registry != "npm"
        accept = _PYPI_ACCEPT_HEADER if is_pypi_page else self.headers.get("Accept", "*/*")
        headers = {"Accept": accept, "Accept-Encoding": "gzip" if is_page else "identity"}
        try:
            request = self.server.client.build_request(self.command, url, headers=headers)
            response = self.server.client.send(request, stream=True)
        except httpx.HTTPError:
            return self.send_error(HTTPStatus.BAD_GATEWAY)
        with closing(response):
            return self._forward_response(origin, response, is_page and self.command == "GET")

    do_HEAD = do_GET

    def _forward_response(self, origin: str, response: httpx.Response, is_page: bool) -> None:
        if not response.is_success:
            self.send_error(response.status_code)
            return
        headers = {name: response.headers.get(name) for name in ("Content-Type", "Content-Length", "Content-Encoding")}
        body = response.iter_raw()
        if is_page:
            page = bytearray()
            for chunk in response.iter_bytes():
                page += chunk
                if len(page) > MAX_PAGE_BYTES:
                    self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
                    return
            content = self.server.rewrite_links(origin, response, bytes(page))
            body, headers = iter([content]), {"Content-Type": headers["Content-Type"], "Content-Length": len(content)}
        self.send_response(HTTPStatus.OK)
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.writelines(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def run_index_proxy(channel: socket.socket, registry: str, indexes: list[PackageIndex]) -> Iterator[None]:
    """Serve on the listening socket that the sandbox sends over `channel`, unless it exits before sending one."""
    descriptors = []
    with suppress(OSError):
        descriptors = socket.recv_fds(channel, 1, 1)[1]
    if not descriptors:
        yield
        return
    transport = create_transport(httpx, *sorted({index.cafile for index in indexes if index.cafile}))
    with (
        httpx.Client(transport=transport, follow_redirects=True, timeout=60) as client,
        IndexProxy(socket.socket(fileno=descriptors[0]), registry, indexes, client) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield
        finally:
            proxy.shutdown()
