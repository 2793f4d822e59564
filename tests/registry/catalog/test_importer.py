import io
import json

import pytest

from registry.catalog import change_log, json_stream, seed
from registry.catalog.categories import Category
from registry.catalog.models import Release, Server, Snapshot
from registry.catalog.services import metadata, releases, snapshots
from registry.catalog.services.exporter import export_lines
from registry.catalog.services.importer import ImportCounts, import_records
from tests.support.catalog import add_server, build_document, build_record, import_test_records
from tests.support.needs import SHARED_DIRECTORY

pytestmark = pytest.mark.django_db
NAME = "com.example/weather"


def import_bytes(data):
    skipped = []
    counts = import_records(json_stream.read_records(io.BufferedReader(io.BytesIO(data))), "a file", skipped.append)
    return counts, [str(issue) for issue in skipped]


def import_values(*values):
    return import_bytes("\n".join(map(json.dumps, values)).encode())


def build_dated_record(day, status="active", **fields):
    timestamps = {"publishedAt": "2026-01-01T00:00:00Z", "updatedAt": f"2026-01-{day:02}T00:00:00Z"}
    return build_record(official={"status": status, **timestamps}, **fields)


def test_import_is_idempotent():
    records = [build_record(tools=["forecast"], category="location"), build_dated_record(2, version="2.0.0")]
    assert import_test_records(*records) == ImportCounts(added=2)
    head_offset = change_log.get_head_offset()
    assert import_test_records(*records) == ImportCounts(unchanged=2)
    assert change_log.get_head_offset() == head_offset


def test_imported_tools_record_source_and_set_no_status():
    server = add_server(tools=["forecast", "alerts"])
    assert (server.tool_count, server.snapshot_source, server.observed_at.year) == (2, "tests", 2026)
    assert (server.status, server.uptime) == ("unknown", None)


def test_imported_tools_do_not_replace_probed_tools():
    server = add_server()
    snapshots.assign_snapshot(server, snapshots.store_snapshot({"tools": [{"name": "probed"}]}), None)
    server.save()
    assert add_server(tools=["imported"]).snapshot.data["tools"] == [{"name": "probed"}]


def test_store_snapshot_ignores_item_and_key_order():
    tools = [{"name": "a", "description": "x\0"}, {"description": "y", "name": "b"}]
    reordered = [dict(reversed(tool.items())) for tool in reversed(tools)]
    assert snapshots.store_snapshot({"tools": tools}) == snapshots.store_snapshot({"tools": reordered, "prompts": []})
    assert snapshots.store_snapshot({"tools": tools}) != snapshots.store_snapshot({"prompts": tools})


def test_snapshot_digest_matches_stored_digests():
    lists = {"tools": [{"name": "a"}], "prompts": [{"name": "b"}], "resources": [{"uri": "c"}]}
    digest = snapshots.compute_digest({**lists, "resourceTemplates": [{"uriTemplate": "d"}], "instructions": "e"})
    assert digest == "459e55547e006661c8298dbcee5ce8fd07c3bfb5a8872d83b5d318cca43fc841"


def test_import_skips_existing_version_with_different_content():
    add_server()
    counts, skipped = import_values(build_document(url="http://127.0.0.1:9/other"))
    assert counts == ImportCounts(skipped=1)
    assert "already exists with different content" in skipped[0]
    assert Server.objects.get().document == build_document()


def test_import_applies_only_newer_status():
    import_test_records(build_dated_record(1), build_dated_record(1, version="0.9.0"))
    assert import_test_records(build_dated_record(5, "deleted")) == ImportCounts(updated=1)
    assert import_test_records(build_dated_record(3), build_record()) == ImportCounts(unchanged=2)
    assert Server.objects.get().version == "0.9.0"


def test_import_does_not_change_locally_published_server():
    releases.publish_release(build_document())
    assert "is published on this site" in import_values(build_document(version="9.0.0"))[1][0]
    assert import_test_records(build_dated_record(9, "deleted")) == ImportCounts(unchanged=1)
    assert Server.objects.filter_visible().get().version == "1.0.0"


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (7, "not a JSON object"),
        ({"mcpServers": {}}, "field name is missing"),
        (build_document("no-slash"), "must look like"),
        (build_document("com.example/.."), "must look like"),
        (build_document("com.example/a\nb"), "must look like"),
        (build_document(version=1.10), "version must be a string"),
        (build_document(version=""), "field version is missing"),
        (build_document(version="latest"), "not 'latest'"),
        (build_document(packages={"a": 1}), "packages must be an array"),
        (build_document(remotes=[{"url": ["a"]}]), "remotes[0].url must be a string"),
        (build_document(extra=json.loads("[" * 70 + "]" * 70)), "nested more than 64"),
        (build_record(official={"publishedAt": "yesterday"}), "publishedAt must be a timestamp"),
        (build_record(official={"status": "gone"}), "status must be one of"),
        (build_record(tools=[{}]), "must have a name"),
    ],
)
def test_import_reports_invalid_record_and_adds_others(value, reason):
    counts, skipped = import_values(build_document("com.example/before"), value, build_document("com.example/after"))
    assert counts == ImportCounts(added=2, skipped=1)
    assert skipped[0].startswith("line 2")
    assert reason in skipped[0]


def test_import_sanitizes_control_characters_and_surrogates():
    import_values(build_record(description="a\0b \x1b[31m \ud83d", tools=[{"name": "nul", "description": "a\0b"}]))
    server = Server.objects.get()
    assert server.description == "a b  [31m ?"
    assert server.snapshot.data["tools"][0]["description"] == "a\0b"


def test_import_rejects_non_utf8_record():
    _, skipped = import_bytes(json.dumps(build_document(title="café"), ensure_ascii=False).encode("cp1252"))
    assert "not UTF-8" in skipped[0]


def test_import_upgrades_old_schema_versions():
    variable = {"name": "API_KEY", "is_secret": True, "variables": {"is_secret": {"is_required": True}}}
    undated_document = {
        "id": "1",
        "name": "com.example/undated",
        "version_detail": {"version": "0.1"},
        "packages": [{"registry_name": "npm", "name": "demo", "environment_variables": [variable]}],
        "remotes": [{"transport_type": "sse", "url": "http://127.0.0.1:9/sse"}],
    }
    official = {"io.modelcontextprotocol.registry/official": {"published_at": "2025-07-10T00:00:00Z"}}
    july_2025_document = {
        "name": NAME,
        "version": "1",
        "status": "deprecated",
        "website_url": "http://a.example",
        "_meta": official,
    }
    import_test_records(undated_document, july_2025_document)
    upgraded = {"name": "API_KEY", "isSecret": True, "variables": {"is_secret": {"isRequired": True}}}
    package = {"registryType": "npm", "identifier": "demo", "transport": {"type": "stdio"}}
    assert Server.objects.get(name="com.example/undated").document == {
        "name": "com.example/undated",
        "version": "0.1",
        "packages": [{**package, "environmentVariables": [upgraded]}],
        "remotes": [{"type": "sse", "url": "http://127.0.0.1:9/sse"}],
    }
    server = Server.objects.get(name=NAME)
    assert server.document == {"name": NAME, "version": "1", "websiteUrl": "http://a.example"}
    assert (server.lifecycle, server.released_at.month) == ("deprecated", 7)


def test_import_normalizes_whitespace_and_keyword_case():
    import_test_records(
        build_document(f" {NAME} ", "1.0.0 ", remotes=[{"type": "Streamable-HTTP", "url": " http://127.0.0.1:9/mcp"}])
    )
    assert Server.objects.get(name=NAME).document == build_document()


def test_server_names_are_case_sensitive():
    import_test_records(build_record("com.example/Demo"), build_record("com.example/demo"))
    assert Server.objects.count() == 2


def assert_export_round_trips():
    exported = b"".join(export_lines())
    Server.objects.all().delete()
    Snapshot.objects.all().delete()
    assert import_bytes(exported)[1] == []
    assert b"".join(export_lines()) == exported


def test_export_round_trips():
    seed.load_seed_catalog()
    import_test_records(build_dated_record(2, "deprecated"), build_record(version="2.0.0", tools=["forecast"]))
    metadata.update_metadata(
        Server.objects.get(name=NAME), category="travel", tags=["Rain"], readme="# Hi", hidden=True
    )
    assert_export_round_trips()
    server = Server.objects.get(name=NAME)
    assert (server.category, server.tags, server.is_visible, server.tool_count) == ("travel", ["rain"], False, 1)
    assert server.readme_html == "<h2>Hi</h2>\n"


@pytest.mark.slow
@pytest.mark.needs("shared")
@pytest.mark.parametrize(("name", "count"), [("registry-latest", 2861), ("registry-versions", 2628)])
def test_official_registry_records_import_and_round_trip(name, count):
    assert import_bytes((SHARED_DIRECTORY / "data" / f"{name}.jsonl.gz").read_bytes()) == (
        ImportCounts(added=count),
        [],
    )
    assert_export_round_trips()


def test_seed_catalog_covers_all_categories_without_status():
    assert seed.load_seed_catalog() >= 60
    assert set(Server.objects.values_list("category", flat=True)) == set(Category.values) - {"other"}
    assert set(Server.objects.values_list("status", "uptime")) == {("unknown", None)}
    assert seed.load_seed_catalog() == 0


@pytest.mark.parametrize("add_release", [import_test_records, releases.publish_release])
@pytest.mark.parametrize("version", ["0.0.1", "0.0.88"])
def test_real_record_replaces_seed_record(add_release, version):
    seed.load_seed_catalog()
    exported = b"".join(export_lines())
    document = build_document("io.github.microsoft/playwright-mcp", version)
    seed_version = Server.objects.get(name=document["name"]).version
    add_release(document)
    import_bytes(exported)
    server = Server.objects.get(name=document["name"])
    assert [release.data for release in server.releases.all()] == [document] == [server.document]
    assert server.category == "browser-automation"
    assert (server.tool_count is not None) == (add_release is import_test_records and version == seed_version)


def test_real_record_replaces_seed_record_in_same_batch():
    seed_record = {"server": build_document(version="5.0.0"), "_meta": {"local.plaza/catalog": {"starter": True}}}
    import_test_records(
        build_dated_record(1, name="com.example/other"),
        seed_record,
        build_record(),
        build_dated_record(2, "deprecated", name="com.example/other"),
    )
    assert Server.objects.get(name=NAME).version == "1.0.0"
    assert Release.objects.get(server__name="com.example/other").status == "deprecated"


@pytest.mark.parametrize(
    "tools",
    [
        ["read_file"],
        [{"name": "read_file", "description": "Reads a file."}],
        ["read_file", {"name": "write_file", "inputSchema": {"type": "object"}}],
    ],
)
def test_token_cost_is_null_if_tool_has_no_schema(client, tools):
    import_test_records(build_record(tools=tools))
    body = client.get(f"/api/v1/servers/{NAME}").json()
    assert (body["tool_count"], body["token_cost"]) == (len(tools), None)
