import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.registry.mirror.support import build_dated_record


@pytest.fixture
def upstream():
    """A stub registry with only /v0 and two records per page. `error_statuses` maps a cursor to a one-time status."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            parameters = dict(parse_qsl(url.query))
            server.requests.append(parameters)
            start = int(parameters.get("cursor", 0))
            page_size = min(int(parameters["limit"]), 2)
            page = server.records[start : start + page_size]
            self.send_response(server.error_statuses.pop(start, 200) if url.path == "/v0/servers" else 404)
            self.send_header("Retry-After", "1")
            self.end_headers()
            metadata = {"nextCursor": str(start + page_size) if len(page) == page_size else None}
            self.wfile.write(json.dumps({"servers": page, "metadata": metadata}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests, server.error_statuses = f"http://127.0.0.1:{server.server_port}", [], {}
        server.records = [
            build_dated_record("a"),
            build_dated_record("a", "2.0.0"),
            build_dated_record("b"),
            build_dated_record("c"),
        ]
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()
