import os

import pytest
from click.testing import CliRunner

from marketplace.cli.commands import export
from registry.catalog import json_stream
from registry.catalog.models import Server
from registry.catalog.services import snapshots
from tests.support.catalog import add_server

pytestmark = pytest.mark.django_db


@pytest.fixture
def run_export(monkeypatch):
    monkeypatch.setattr(export, "initialize_site", lambda: None)
    add_server("com.example/weather")
    return lambda path: CliRunner().invoke(export.command, [str(path)]).exit_code


def test_export_writes_to_symlink_target(run_export, tmp_path):
    link, target = tmp_path / "latest.jsonl", tmp_path / "monday.jsonl"
    link.symlink_to(target)
    assert run_export(link) == 0
    assert link.is_symlink() and "com.example/weather" in target.read_text()


def test_export_writes_to_named_pipe_without_replacing_it(run_export, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert run_export(pipe) == 0
        assert b"com.example/weather" in reader.read()
    assert pipe.is_fifo()


def test_export_omits_snapshot_that_exceeds_import_size_limit(run_export, tmp_path):
    capabilities = {"tools": [{"name": "a", "description": "a" * (json_stream.MAX_RECORD_BYTES - 100)}]}
    Server.objects.update(snapshot=snapshots.store_snapshot(capabilities))
    result = CliRunner().invoke(export.command, [str(path := tmp_path / "catalog.jsonl")])
    assert "tools of com.example/weather exceed the record limit" in result.stderr
    with path.open("rb") as file:
        assert [record.value["server"]["name"] for record in json_stream.read_records(file)] == ["com.example/weather"]
