"""Syncing changes to servers that a mirror has already imported."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from registry.catalog.models import Release, Server
from registry.catalog.services import metadata, releases
from registry.mirror import client as mirror_client
from registry.mirror import services
from registry.mirror.models import Mirror
from tests.marketplace.accounts.support import make_user, make_user_client
from tests.registry.mirror.support import build_dated_record, get_latest_versions, run_worker
from tests.support.catalog import add_server, import_test_records

pytestmark = pytest.mark.django_db
CATALOG_META_KEY = "local.plaza/catalog"
FIRST = {"readme": "First", "tags": ["first"], "category": "travel"}
SECOND = {"readme": "Second", "tags": ["second"], "category": "location"}
EMPTY = {"readme": "", "tags": [], "category": ""}


@pytest.fixture
def sync_records(upstream):
    services.add_mirror(upstream.url)

    def sync_records(*records):
        upstream.records = list(records)
        run_worker()

    return sync_records


def build_record(server_details):
    record = build_dated_record("a")
    record["_meta"][CATALOG_META_KEY] = server_details
    return record


def get_stored_details():
    server = Server.objects.get()
    return {
        "readme": server.readme,
        "tags": server.tags,
        "category": server.category if server.is_category_manual else "",
    }


@pytest.mark.parametrize(("upstream_metadata", "expected"), [(SECOND, SECOND), (EMPTY, EMPTY), ({}, FIRST)])
def test_sync_updates_metadata(sync_records, upstream_metadata, expected):
    sync_records(build_record(FIRST))
    sync_records(build_record(upstream_metadata))
    assert get_stored_details() == expected


@pytest.mark.parametrize("edit", [{"readme": "Ours"}, {"readme": ""}, {"tags": ["ours"]}, {"category": "agents"}])
def test_sync_keeps_only_locally_edited_field(sync_records, edit):
    sync_records(build_record(FIRST))
    metadata.update_metadata(Server.objects.get(), **edit)
    sync_records(build_record(SECOND))
    assert get_stored_details() == SECOND | edit


def test_sync_replaces_but_never_clears_metadata_from_file(sync_records):
    import_test_records(build_record(FIRST))
    sync_records(build_record(EMPTY))
    assert get_stored_details() == FIRST
    sync_records(build_record(SECOND))
    import_test_records(build_record(FIRST))
    assert get_stored_details() == SECOND


@pytest.mark.parametrize("edit", [SECOND, EMPTY])
def test_stored_records_include_edited_metadata(client, edit):
    import_test_records(build_record(FIRST))
    Release.objects.update(stored_at=timezone.now() - timedelta(hours=2))
    query = {"as": "stored", "updated_since": f"{timezone.now() - timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"}
    assert client.get("/v0.1/servers", query).json()["servers"] == []
    metadata.update_metadata(Server.objects.get(), **edit)
    records = client.get("/v0.1/servers", query).json()["servers"]
    assert [{field: record["_meta"][CATALOG_META_KEY][field] for field in edit} for record in records] == [edit]


def test_withdrawal_applies_to_hidden_and_restored_server(sync_records):
    sync_records(build_dated_record("a"))
    for hidden in (True, False):
        metadata.update_metadata(Server.objects.get(), hidden=hidden)
    restored_at = Release.objects.get().updated_at
    sync_records(build_dated_record("a", status="deleted", day=2))
    assert get_latest_versions() == {}
    assert Release.objects.get().updated_at >= restored_at


def test_withdrawal_applies_to_release_imported_without_dates(sync_records):
    add_server("com.example/a")
    sync_records(build_dated_record("a", status="deleted", day=2))
    assert get_latest_versions() == {}


def test_local_status_persists_until_source_withdraws(sync_records):
    sync_records(build_dated_record("a"))
    releases.set_release_status(Server.objects.get(), "deprecated", "Use b.")
    later_record = build_dated_record("a")
    later_record["_meta"]["io.modelcontextprotocol.registry/official"]["updatedAt"] = "2099-01-01T00:00:00Z"
    sync_records(later_record)
    assert Server.objects.get().lifecycle == "deprecated"
    sync_records(build_dated_record("a", status="deleted", day=2))
    assert get_latest_versions() == {}


def test_oversized_record_is_skipped_and_still_reported_after_later_syncs(sync_records):
    oversized = build_dated_record("a")
    oversized["server"]["description"] = "a" * 17 * 2**20
    sync_records(oversized, build_dated_record("b"))
    sync_records()
    assert list(get_latest_versions()) == ["com.example/b"]
    admin_client = make_user_client(make_user("ada", is_staff=True, is_superuser=True))
    assert "larger than 16 MiB" in admin_client.get("/admin/mirror/mirror/").text


def test_deeply_nested_record_does_not_block_its_page(sync_records, monkeypatch):
    serialize = json.dumps
    monkeypatch.setattr(
        json, "dumps", lambda *a, **k: serialize(*a, **k).replace('"DEEP"', "[" * 99_999 + "]" * 99_999)
    )
    sync_records(build_record("DEEP"), build_dated_record("b"))
    assert list(get_latest_versions()) == ["com.example/b"]
    assert Mirror.objects.values_list("skipped_count", "error").get() == (1, "")


def test_oversized_page_is_requested_in_smaller_pages(sync_records, monkeypatch):
    monkeypatch.setattr(mirror_client, "MAX_PAGE_BYTES", len(json.dumps(build_dated_record("a"))) + 100)
    sync_records(build_dated_record("a"), build_dated_record("b"), build_dated_record("c"))
    assert len(get_latest_versions()) == 3
