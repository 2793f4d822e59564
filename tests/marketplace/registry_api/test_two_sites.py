import gzip
import json
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from marketplace.publishing.models import NamespaceVerification
from registry.catalog.json_stream import ParsedRecord
from registry.catalog.services.importer import import_records
from tests.marketplace.publishing.support import call_api, create_publisher, post_release
from tests.marketplace.registry_api.support import iter_pages
from tests.support.catalog import build_document
from tests.support.needs import SHARED_DIRECTORY
from tests.support.site import PLAZA

pytestmark = [pytest.mark.slow, pytest.mark.needs("shared"), pytest.mark.one_database]

KILL_AT_REQUEST, LAST_WRITING_REQUEST = 6, 12  # Request counts, unlike times, do not depend on CPU speed.


def fetch_all_records(get):
    records = [
        record for page in iter_pages(get, "limit=100&include_deleted=true&as=stored") for record in page["servers"]
    ]
    return [
        json.dumps(record, sort_keys=True) for record in records if record["server"]["name"] != "local.plaza/catalog"
    ]


def test_mirror_killed_during_sync_resumes_and_matches_source(db, client, site):
    with gzip.open(SHARED_DIRECTORY / "data" / "registry-versions.jsonl.gz") as lines:
        import_records((ParsedRecord(number, json.loads(line)) for number, line in enumerate(lines, 1)), "tests")
    (ada, token), request_paths = create_publisher(), []
    NamespaceVerification.objects.create(user=ada, namespace="aa.example")

    def publish_and_withdraw(number):
        for name in ("aa.example/behind-the-cursor", "user.ada/ahead-of-it"):
            assert post_release(token, build_document(name, f"1.0.{number}")).status_code == 200
            if number % 2 == 0:
                assert (
                    call_api("delete", f"/v0.1/servers/{name}/versions/1.0.{number - 1}", headers=token).status_code
                    == 200
                )

    class SourceHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            request_paths.append(self.path)
            if len(request_paths) <= LAST_WRITING_REQUEST:
                publish_and_withdraw(len(request_paths))
            page = client.get(self.path)
            self.send_response(page.status_code)
            self.end_headers()
            self.wfile.write(page.content)
            if len(request_paths) == KILL_AT_REQUEST:
                self.server.import_process.kill()

    def run_import(source):
        with subprocess.Popen([PLAZA, "import", f"http://127.0.0.1:{source.server_port}"], env=site.env) as process:
            source.import_process, source.timeout = process, 0.1
            while process.poll() is None:
                source.handle_request()
        return process.returncode

    site.import_records({"server": build_document("com.example/own")})  # Prevents loading the seed catalog.
    with HTTPServer(("127.0.0.1", 0), SourceHandler) as source:
        assert (run_import(source), run_import(source)) == (-9, 0)
    assert "cursor=" in request_paths[KILL_AT_REQUEST + 1], "The sync restarted without its cursor."
    site.start("--no-worker")
    copied = [record for record in fetch_all_records(site.get) if "com.example/own" not in record]
    assert copied == fetch_all_records(client.get)
    assert len(set(copied)) == len(copied) == 2628 + 2 * LAST_WRITING_REQUEST
