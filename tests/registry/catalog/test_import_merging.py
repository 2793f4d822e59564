"""What an import keeps of the data that is already stored."""

import pytest

from registry.catalog.models import Server
from registry.catalog.services import metadata, snapshots
from tests.registry.catalog.test_importer import assert_export_round_trips
from tests.support.catalog import add_server, build_record, import_test_records

pytestmark = pytest.mark.django_db
OBSERVED, CATALOG = "local.plaza/observed", "local.plaza/catalog"


@pytest.fixture
def seed_server():
    seed_record = build_record(version="2.0.0", title="Weather Service", tools=["forecast"])
    seed_record["_meta"][CATALOG] = {"starter": True, "category": "travel", "tags": ["rain"], "readme": "Hi"}
    import_test_records(seed_record)


def test_seed_title_and_description_apply_until_release_sets_them(seed_server):
    import_test_records(build_record(description=""))
    assert_export_round_trips()
    server = add_server(version="3.0.0", description="")
    assert (server.title, server.description) == ("Weather Service", "Forecasts.")
    assert (server.category, server.tags, server.readme) == ("travel", ["rain"], "Hi")
    assert add_server(version="4.0.0", title="Weather").title == "Weather"


@pytest.mark.parametrize("versions", [["2.0.0"], ["1.0.0", "2.0.0"], ["2.0.0", "1.0.0"]])
@pytest.mark.parametrize("is_one_file", [True, False])
def test_import_keeps_seed_tools_of_same_version(seed_server, versions, is_one_file):
    records = [build_record(version=version) for version in versions]
    for batch in [records] if is_one_file else [[record] for record in records]:
        import_test_records(*batch)
    server = Server.objects.get()
    assert (server.origin, server.tool_count, server.snapshot_source) == ("imported", 1, "tests")


def test_imported_tools_replace_seed_tools(seed_server):
    assert add_server(version="2.0.0", tools=["forecast", "alerts"]).tool_count == 2


def test_newer_name_only_tools_keep_existing_definitions():
    tool = {"name": "forecast", "description": "Forecasts.", "inputSchema": {"type": "object"}}
    import_test_records(build_record(tools=[tool]))
    for names, expected in [(["forecast"], [tool]), (["alerts"], [{"name": "alerts"}])]:
        later_record = build_record(tools=names)
        later_record["_meta"][OBSERVED]["observedAt"] = "2026-02-01T00:00:00Z"
        import_test_records(later_record)
        assert Server.objects.get().snapshot.data["tools"] == expected


def test_repeated_import_keeps_local_edits():
    imported = build_record()
    imported["_meta"][CATALOG] = {"readme": "Hi", "tags": ["rain"], "hidden": True}
    import_test_records(imported)
    metadata.update_metadata(Server.objects.get(), readme="", tags=[], hidden=False)
    import_test_records(imported)
    assert Server.objects.values_list("readme", "tags", "hidden").get() == ("", [], False)


def test_export_round_trips_tool_at_max_probe_depth():
    schema = {}
    for _ in range(61):
        schema = {"items": schema}
    server = add_server()
    snapshots.assign_snapshot(
        server, snapshots.store_snapshot({"tools": [{"name": "a", "inputSchema": schema}]}), None, "elsewhere"
    )
    server.save()
    assert_export_round_trips()
