import gzip
import json

import pytest

from tests.mock_servers.runner import run_mock_servers
from tests.support.catalog import build_document, build_record
from tests.support.site import Site


def create_and_read_backup(site, name):
    site.run("backup", name)
    return read_backup_lines(site.directory / name)


def read_backup_lines(file):
    lines_by_table = {}
    for line in map(json.loads, gzip.decompress(file.read_bytes()).splitlines()):
        if isinstance(line, dict):
            rows = lines_by_table[line.get("table") or next(iter(line))] = []
        rows.append(line)
    return lines_by_table


@pytest.mark.slow
def test_restored_site_equals_source_in_every_table(site, tmp_path):
    """The source is always on SQLite, so the PostgreSQL run moves a site across and back."""
    with Site(tmp_path / "source", DATABASE_URL="", PLAZA_HOST_RATE="100") as source:
        with run_mock_servers("modern,off-spec-tool,auth,gone") as fleet:
            source.run("import", fleet.catalog_path)
            source.run("sweep", "--all")
        token, name = source.create_token("ada"), fleet.get_server("modern")["name"]
        source.start("--no-worker")
        assert source.send_request("PUT", f"/api/v1/profiles/default/servers/{name}", token).is_success
        saved = create_and_read_backup(source, "first.gz")
        assert (source.directory / "first.gz").stat().st_mode & 0o077 == 0
        assert (
            len(saved["profiles_profileserver"])
            == len(saved["accounts_token"])
            == 2
            < len(saved["monitor_statuschange"])
        )
        assert '[{"code": "not_found", "params": {"status": ' in str(saved["monitor_endpoint"])

        site.run("restore", source.directory / "first.gz")
        assert create_and_read_backup(site, "second.gz") == saved
        site.import_records(build_record("com.example/later"))
        site.start("--no-worker")
        assert site.get("/api/v1/sync", token=token).json()["servers"][0]["name"] == name

        updated = create_and_read_backup(site, "third.gz")
        assert "--replace" in source.run("restore", site.directory / "third.gz", check=False).stderr
        source.run("restore", "--replace", site.directory / "third.gz")
        assert create_and_read_backup(source, "fourth.gz") == updated
        (replaced,) = (source.directory / "data").glob("replaced-*")
        assert read_backup_lines(replaced) == saved
        assert source.get("/api/v1/servers?q=later").json()["results"][0]["name"] == "com.example/later"


@pytest.mark.slow
def test_backup_excludes_writes_committed_while_it_runs(site):
    site.import_records(build_record())
    (site.directory / "late.json").write_text(json.dumps(build_record("com.example/late")))
    # Another process imports a server after `catalog_release` was read and before `catalog_server` is.
    script = f"""
import pathlib, subprocess
from marketplace.operations.backup import write_backup
def import_record(table):
    if table == "catalog_server":
        subprocess.run([{site.program!r}, "import", "late.json"], check=True)
write_backup(pathlib.Path("during.gz"), import_record)
"""
    site.run("manage", "shell", "--no-imports", "-c", f"exec({script!r}, {{}})")
    during, after = read_backup_lines(site.directory / "during.gz"), create_and_read_backup(site, "after.gz")
    for table in ("catalog_release", "catalog_server"):
        assert "com.example/late" not in str(during[table])
        assert len(after[table]) == len(during[table]) + 1


@pytest.mark.slow
def test_backup_with_fewer_migrations_is_migrated_on_restore(site):
    site.create_token("ada")
    site.run("manage", "migrate", "mirror", "zero")
    saved = create_and_read_backup(site, "old.gz")
    assert "mirror_mirror" not in saved
    site.create_token("bob")
    site.run("restore", "--replace", "old.gz")
    restored = create_and_read_backup(site, "after.gz")
    assert (restored["accounts_token"], len(restored["mirror_mirror"])) == (saved["accounts_token"], 1)


@pytest.mark.slow
@pytest.mark.one_database
def test_backup_overwrites_only_backups_and_requires_existing_site(site, tmp_path):
    site.import_records(build_record())
    saved = create_and_read_backup(site, "nightly.gz")
    assert create_and_read_backup(site, "nightly.gz") == saved
    before = (site.directory / "nightly.gz").read_bytes()
    mistyped = site.run("backup", "nightly.gz", check=False, PLAZA_DATA_DIR=str(tmp_path / "typo"), DATABASE_URL="")
    assert "No site found in" in mistyped.stderr and (site.directory / "nightly.gz").read_bytes() == before
    assert "is not a Plaza backup" in site.run("backup", "data/secret-key", check=False).stderr


@pytest.mark.slow
@pytest.mark.one_database
def test_restore_of_truncated_backup_changes_nothing(site):
    site.import_records(build_record())
    saved = create_and_read_backup(site, "whole.gz")
    (site.directory / "cut.gz").write_bytes((site.directory / "whole.gz").read_bytes()[:-30])
    assert "not a complete Plaza backup" in site.run("restore", "--replace", "cut.gz", check=False).stderr
    assert create_and_read_backup(site, "after.gz") == saved


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        f"from registry.catalog.services.releases import publish_release; publish_release({build_document()!r})",
        "from registry.mirror.models import Mirror; Mirror.objects.create(url='http://127.0.0.1:9/v0.1/servers')",
    ],
    ids=["published server", "mirror"],
)
def test_restore_refuses_a_site_that_has_data_but_no_users(site, script):
    site.run("export")
    site.run("backup", "empty.gz")
    site.run("manage", "shell", "-c", script)
    expected = create_and_read_backup(site, "before.gz")
    assert "--replace" in site.run("restore", "empty.gz", check=False).stderr
    assert create_and_read_backup(site, "after.gz") == expected
