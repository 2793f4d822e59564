import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import transaction
from filelock import FileLock

from registry.catalog import change_log
from registry.catalog.models import Change, Server
from registry.catalog.services import metadata
from registry.search import services
from registry.search.categories.services import categorize_servers
from registry.search.keywords import index, reader
from registry.search.query import Query
from registry.search.selectors import find_similar_servers, search_servers, search_tools
from registry.search.status import get_index_status
from registry.search.vectors import embedding
from registry.search.vectors.model import ModelUnavailableError
from tests.registry.monitor.test_workers import query_column
from tests.registry.search.support import search_names, set_server_fields
from tests.support.catalog import add_server, build_record, import_test_records
from tests.support.site import PLAZA
from tests.support.waiting import wait_until

WEATHER = "com.example/weather"


def get_index_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in directory.glob("keywords-*/*")}


def test_search_reflects_all_prior_changes(db):
    server = add_server(description="Rainfall.")
    assert search_names("rainfall") == [WEATHER]
    import_test_records(build_record(version="2.0.0", description="Sunshine."))
    assert (search_names("rainfall"), search_names("sunshine")) == ([], [WEATHER])
    metadata.update_metadata(server, tags=["umbrella"])
    assert search_names("umbrella") == [WEATHER]
    metadata.update_metadata(server, hidden=True)
    assert search_servers(Query("sunshine")).count == search_servers(Query(include_unavailable=True)).count == 0
    metadata.update_metadata(server, hidden=False)
    assert search_names("sunshine") == [WEATHER]


def test_status_change_does_not_write_index(db, search_directory):
    add_server()
    services.update_keyword_index()
    before = get_index_mtimes(search_directory)
    set_server_fields(WEATHER, status="up")
    assert search_names("forecasts", filters={"status": ("up",)}) == [WEATHER]
    assert get_index_mtimes(search_directory) == before != {}


def test_search_detects_restored_database(db):
    with transaction.atomic():
        import_test_records(*(build_record(f"com.example/first{n}", description="Rainfall.") for n in range(5)))
        assert search_names("rainfall")
        transaction.set_rollback(True)
    add_server("com.example/second", description="Sunshine.")
    assert (search_servers(Query("rainfall")).count, search_names("sunshine")) == (0, ["com.example/second"])


def test_search_reloads_after_change_log_is_pruned(db):
    add_server()
    services.update_keyword_index()
    add_server("com.example/second")
    add_server("com.example/third")
    Change.objects.filter(id__lt=change_log.get_head_offset()).delete()
    assert len(search_names("forecasts")) == 3


def test_search_uses_stale_index_if_unwritable(db, search_directory, monkeypatch):
    monkeypatch.setattr(reader, "RETRY_SECONDS", 0)
    add_server()
    services.update_keyword_index()
    lock = reader.get_keyword_directory().with_suffix(".lock")
    lock.unlink(missing_ok=True)
    lock.mkdir()
    add_server("com.example/second", tools=["get_tide"])
    assert (len(search_names("forecasts")), search_names("tide"), search_servers(Query("tide")).unindexed_count) == (
        2,
        [],
        1,
    )
    with pytest.raises(reader.IndexWriteError):
        services.update_keyword_index()
    lock.rmdir()
    assert search_names("tide") == ["com.example/second"]


def test_search_does_not_block_on_large_rebuild(transactional_db, search_directory, monkeypatch):
    monkeypatch.setattr(reader, "MAX_SYNCHRONOUS_SERVERS", 2)
    monkeypatch.setattr(index, "COMMIT_BATCH_SIZE", 2)
    import_test_records(
        *(build_record(f"com.s{n}/x", description=f"Rainfall {n}.", tools=["get_tide"]) for n in range(5))
    )
    search_directory.mkdir()
    with FileLock(reader.get_keyword_directory().with_suffix(".lock")):  # Simulates another process that is rebuilding.
        during_rebuild = search_servers(Query("rainfall"))
        assert (during_rebuild.count, during_rebuild.unindexed_count) == (5, 5)
        assert search_names("s3") == ["com.s3/x"]
        assert find_similar_servers(Server.objects.first()) == []
        assert search_tools(Query("tide")).unindexed_count == 5
    reader._writer_thread.join()
    after_rebuild = search_servers(Query("tide"))
    assert (after_rebuild.count, after_rebuild.unindexed_count) == (5, 0)


def test_search_works_if_index_cannot_be_created(db, search_directory):
    add_server()
    search_directory.write_text("not a directory")
    assert search_names("forecasts") == [WEATHER]


def test_tool_search_pages_return_each_server_once(db):
    import_test_records(
        *(build_record(f"com.s{n}/x{n}", description=f"Coast {n}.", tools=["get_tide", f"other{n}"]) for n in range(70))
    )
    first = page = search_tools(Query("tide", limit=15))
    servers = [hit.id for hit in page.hits]
    while page.next_cursor:
        page = search_tools(Query("tide", limit=15, cursor=page.next_cursor))
        servers += [hit.id for hit in page.hits]
    assert (len(servers), len(set(servers)), page.count, page.is_count_exact, first.is_count_exact) == (
        70,
        70,
        70,
        True,
        False,
    )


def patch_header(path):
    content = path.read_bytes()
    path.write_bytes(bytes(byte ^ 0xFF for byte in content[:8]) + content[8:])


@pytest.mark.parametrize(
    "corrupt_index",
    [
        lambda directory: shutil.rmtree(directory),
        lambda directory: [path.write_bytes(b"junk") for path in directory.rglob("*") if path.is_file()],
        lambda directory: [path.write_bytes(b"") for path in directory.rglob("*.idx")],
        lambda directory: [path.unlink() for path in directory.rglob("*.term")],
        lambda directory: [patch_header(path) for path in directory.rglob("*.store")],
    ],
    ids=["deleted", "overwritten", "truncated", "incomplete", "altered"],
)
def test_corrupt_keyword_index_is_rebuilt(db, search_directory, corrupt_index):
    add_server(tools=["get_tide"])
    assert search_names("tide") == [WEATHER]
    corrupt_index(search_directory)
    add_server("com.example/other")
    assert [hit.tools for hit in search_servers(Query("tide")).hits] == [("get_tide",)]


def test_categorize_servers_keeps_manual_category(db):
    import_test_records(
        build_record("com.example/pg", description="Run SQL queries against a PostgreSQL database."),
        build_record("com.example/x", description="Zzyzx.", tools=["search_flights", "book_hotel", "airport_info"]),
        build_record("com.example/qq", description="Zzyzx."),
    )
    manual_server = add_server(
        "com.example/sql", description="Run SQL queries against a MySQL database.", category="legal"
    )
    categorize_servers()
    assert list(Server.objects.order_by("id").values_list("category", flat=True)) == [
        "databases",
        "travel",
        "other",
        "legal",
    ]
    head_offset = change_log.get_head_offset()
    categorize_servers()
    assert change_log.get_head_offset() == head_offset
    metadata.update_metadata(manual_server, category="")
    categorize_servers()
    assert search_names(filters={"category": ("databases",)}, sort="added") == ["com.example/pg", "com.example/sql"]


def test_missing_model_falls_back_to_keywords_and_reports_error(db, settings, tmp_path):
    add_server()
    assert (get_index_status().words_waiting, get_index_status().vectors_off) == (1, "PLAZA_EMBEDDING_MODEL is empty.")
    settings.PLAZA_EMBEDDING_MODEL = str(tmp_path)
    with pytest.raises(ModelUnavailableError):
        embedding.embed_backlog()
    assert search_names("forecasts") == [WEATHER]
    assert get_index_status().words_waiting == 0
    assert "contains none of" in get_index_status().vectors_off


def test_missing_model_is_logged_once(transactional_db, settings, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(embedding, "RETRY_SECONDS", 0)
    settings.PLAZA_EMBEDDING_MODEL = str(tmp_path)
    add_server()
    assert (services.update_vectors(), services.update_vectors()) == (False, False)
    assert caplog.text.count("Search uses keywords only") == 1


@pytest.mark.slow
def test_web_processes_and_cli_share_index(site):
    site.import_records(*(build_record(f"com.s{n}/x", description=f"Rainfall {n}.") for n in range(20)))
    site.start("--processes", "2", "--no-worker")

    def fetch_result_counts():
        with ThreadPoolExecutor(6) as pool:
            return set(pool.map(lambda _: site.get("/api/v1/servers?q=rainfall").json()["count"], range(12)))

    assert fetch_result_counts() == {20}
    site.import_records(build_record("com.late/x", description="Rainfall in a PostgreSQL database, queried with SQL."))
    shutil.rmtree(site.directory / "data" / "search")
    assert fetch_result_counts() == {21}
    status = json.loads(site.run("index", "--json").stdout)
    assert (status["servers"], status["words_waiting"]) == (site.get("/api/v1/servers").json()["count"], 0)
    assert site.get("/api/v1/servers/com.late/x").json()["category"] == "databases"


@pytest.mark.slow
@pytest.mark.one_database
def test_index_watch_indexes_and_categorizes_new_server(site):
    directory = site.directory / "data" / "search" / reader.get_keyword_directory().name

    def is_searchable():
        """Read the index directly, because a search would update it."""
        return len(index.open_index(directory, None).search_all(index.build_term_query("words", "postgresql"))) == 1

    site.import_records(build_record())
    with subprocess.Popen([PLAZA, "index", "--watch"], env=site.env, cwd=site.directory) as watcher:
        try:
            site.import_records(build_record("com.late/x", description="Run SQL queries on a PostgreSQL database."))
            wait_until(lambda: query_column(site, "SELECT name FROM catalog_server WHERE category = 'databases'"))
            # `plaza import` indexes its own records. After this, only the watcher can write them.
            with FileLock(directory.with_suffix(".lock")):
                shutil.rmtree(directory)
            wait_until(is_searchable)
        finally:
            watcher.terminate()


def test_index_of_previous_format_is_ignored_and_pruned(db, search_directory):
    old_directory = search_directory / f"keywords-{index.FORMAT_VERSION - 1}"
    old_directory.mkdir(parents=True)
    (old_directory / "meta.json").write_text('{"segments": []}')
    add_server()
    assert search_names("forecasts") == [WEATHER]
    services.prune_index()
    assert not old_directory.exists()
