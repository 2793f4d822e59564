import gzip
import json
import signal
import socket
from contextlib import suppress

import psutil
import pytest

from tests.support.catalog import build_document
from tests.support.waiting import wait_until


def filter_running(processes):
    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if is_running(process)]


@pytest.mark.slow
@pytest.mark.one_database
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_serve_starts_on_empty_directory_and_stops_all_processes(site, signal_number):
    site.start()
    assert f"Plaza is running at {site.url}" in site.log.read_text()
    assert site.get("/api/v1/servers").json()["count"] >= 60
    assert (site.directory / "data" / "secret-key").stat().st_mode & 0o077 == 0
    assert "URLconf" not in site.get("/no-such-page").text
    wait_until(lambda: len(psutil.Process(site.process.pid).children()) >= 2)
    children = psutil.Process(site.process.pid).children(recursive=True)
    site.process.send_signal(signal_number)
    site.process.wait(60)
    wait_until(lambda: not filter_running(children))


@pytest.mark.one_database
def test_serve_reports_port_in_use(site):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as listener:
        result = site.run("serve", "--port", listener.getsockname()[1], check=False)
    assert result.returncode == 1
    assert "Address already in use" in result.stderr


@pytest.mark.slow
def test_import_reports_skipped_records_and_export_writes_imported_ones(site):
    (site.directory / "in.jsonl").write_text(
        json.dumps(build_document()) + "\n" + json.dumps(build_document("bad name"))
    )
    result = site.run("import", "in.jsonl", "--json", check=False)
    assert result.returncode == 1
    assert json.loads(result.stdout) == {"added": 1, "updated": 0, "unchanged": 0, "skipped": 1}
    assert "Skipped line 2 (bad name): Field name must look like" in result.stderr
    site.run("export", "out.jsonl.gz")
    assert json.loads(gzip.decompress((site.directory / "out.jsonl.gz").read_bytes()))["server"] == build_document()
    assert site.run("import", "-", input="<html>", check=False).returncode == 1
    assert "Cannot read absent.json" in site.run("import", "absent.json", check=False).stderr
