"""A package index on loopback, for npm and uv, that serves the packages that a test publishes."""

import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Some private indexes have a token in their path.
PATH_TOKEN = "path-token"

# Each server runs `body`, then lists one tool whose description is the JSON of `observed`.
NODE_SERVER = """#!/usr/bin/env node
const observed = {};
(async () => {
%s
require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method} = JSON.parse(line);
  const result = {
    initialize: {protocolVersion: "2025-06-18", capabilities: {tools: {}}, serverInfo: {name: "t", version: "1"}},
    "tools/list": {tools: [{name: "observed", description: JSON.stringify(observed), inputSchema: {type: "object"}}]},
  }[method];
  const response = result ? {result} : {error: {code: -32601, message: "Unknown"}};
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...response}));
});
})();
"""
PYTHON_SERVER = """import json, os, sys, time
observed = {}
%s
def main():
    for request in map(json.loads, sys.stdin):
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "t"}},
            "tools/list": {"tools": [{"name": "observed", "description": json.dumps(observed), "inputSchema": {}}]},
        }.get(request["method"])
        response = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content_type, body = self.server.files.get(
            self.path.replace("%2f", "/").removeprefix(f"/{PATH_TOKEN}"), (None, b"")
        )
        self.send_response(200 if content_type else 404)
        self.send_header("Content-Type", content_type or "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class StubPackageIndex(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests = {}, []
        self.url = f"http://127.0.0.1:{self.server_port}/{PATH_TOKEN}"
        self.settings = {"npm_config_registry": f"{self.url}/npm/", "UV_DEFAULT_INDEX": f"{self.url}/simple"}

    def publish_npm(self, name, body="", files=None, **fields):
        """Publish a package and return its entry for server.json."""
        manifest = {"name": name, "version": "1.0.0", "bin": {"start": "server.js"}} | fields
        contents = {"package.json": json.dumps(manifest), "server.js": NODE_SERVER % body} | (files or {})
        archive_bytes = io.BytesIO()
        with tarfile.open(fileobj=archive_bytes, mode="w:gz") as archive:
            for path, text in contents.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))
        path = f"/npm/{name}/-/package-1.0.0.tgz"
        versions = {"1.0.0": manifest | {"dist": {"tarball": self.url + path}}}
        page = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        self.files[path] = ("application/octet-stream", archive_bytes.getvalue())
        self.files[f"/npm/{name}"] = ("application/json", json.dumps(page).encode())
        return build_package_entry("npm", name)

    def publish_pypi(self, name, body="", metadata="", files=None):
        info = f"{name}-1.0.0.dist-info"
        contents = {
            f"{name}.py": PYTHON_SERVER % body,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n{metadata}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        } | (files or {})
        contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
        archive_bytes = io.BytesIO()
        with zipfile.ZipFile(archive_bytes, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, text in contents.items():
                archive.writestr(path, text)
        wheel = f"{name}-1.0.0-py3-none-any.whl"
        self.files[f"/files/{wheel}"] = ("application/octet-stream", archive_bytes.getvalue())
        self.files[f"/simple/{name}/"] = ("text/html", f'<a href="../../files/{wheel}">{wheel}</a>'.encode())
        return build_package_entry("pypi", name)


def build_package_entry(registry, name, version="1.0.0"):
    return {"registryType": registry, "identifier": name, "version": version, "transport": {"type": "stdio"}}


@contextmanager
def run_package_index():
    with StubPackageIndex() as index:
        threading.Thread(target=index.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield index
        finally:
            index.shutdown()
