import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from registry.search.query import Query
from registry.search.ranking import bm25
from registry.search.selectors import search_servers
from tests.registry.search.support import build_tool, search_names, set_server_fields
from tests.support.catalog import build_record, import_test_records

pytestmark = pytest.mark.django_db


@pytest.fixture
def catalog():
    import_test_records(
        build_record("io.github.ada/google-flow", description="Make videos."),
        build_record("io.github.ada/storage", description="Buckets in S3.", tools=["list_buckets", "putObject"]),
        build_record(
            "io.github.bob/pg", description="Query PostgreSQL.", tools=[build_tool("run", "Explains slow statements")]
        ),
        build_record("io.github.github/github-mcp-server", description="Repositories and issues."),
        build_record("cn.example/tianqi", description="查询城市天气预报"),
        build_record("tw.example/ziliao", description="連線到資料庫並執行查詢"),
        build_record("com.example/sky", description="Weather stations."),
    )


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("google flow", ["io.github.ada/google-flow"]),
        ("github", ["io.github.github/github-mcp-server"]),
        ("GitHub MCP server", ["io.github.github/github-mcp-server"]),
        ("s3", ["io.github.ada/storage"]),
        ("put_object", ["io.github.ada/storage"]),
        ("listBuckets", ["io.github.ada/storage"]),
        ("postg", ["io.github.bob/pg"]),
        ("postgersql", ["io.github.bob/pg"]),
        ("explain a slow statement", ["io.github.bob/pg"]),
        ("預報", ["cn.example/tianqi"]),
        ("数据库", ["tw.example/ziliao"]),
        ("天气", ["cn.example/tianqi", "com.example/sky"]),
        ('title:(videos AND "', ["io.github.ada/google-flow"]),
        ("zzyzx", []),
        ("*", []),
    ],
)
def test_query_matches_expected_servers(catalog, query, names):
    assert search_names(query) == names


@pytest.mark.parametrize("query", ["database", "Databases", "数据库"])
def test_category_members_rank_below_keyword_matches(query):
    import_test_records(
        build_record("com.example/rows", description="Tables and rows.", category="databases"),
        build_record("com.example/diagrams", description="Draws your database.", category="media"),
        build_record("com.example/sky", description="Weather stations.", category="location"),
    )
    assert search_names(query) == ["com.example/diagrams", "com.example/rows"]
    assert search_names("maps") == ["com.example/sky"]


def test_exact_name_ranks_first(catalog):
    assert search_names("io.github.ada/storage")[0] == "io.github.ada/storage"


def test_results_include_corrected_query(catalog):
    assert search_servers(Query("query postgersql")).corrected_query == "query postgresql"
    assert search_servers(Query("query postgresql")).corrected_query == ""


@given(st.text(st.characters(), min_size=1))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_search_accepts_arbitrary_text(catalog, text):
    results = search_servers(Query(text))
    assert results.count == len(results.hits)


def test_hit_lists_matching_tools():
    tools = [
        build_tool("send_mail"),
        build_tool("search", "Finds an invoice"),
        build_tool("create_invoice"),
        build_tool("create_user"),
    ]
    import_test_records(build_record(tools=tools))
    assert search_servers(Query("invoices")).hits[0].tools == ("create_invoice", "search")


@pytest.mark.parametrize("vendor", ["com.acme/mcp", "io.github.acme/tools", "io.github.getacme/acme-mcp"])
@pytest.mark.parametrize("query", ["acme", "Acme MCP", "acem"])
def test_vendor_ranks_above_keyword_stuffing(vendor, query):
    import_test_records(
        build_record(
            "io.github.fan/acme", title="Acme", description="Acme, Acme, Acme.", tools=["acme_get", "acme_put"]
        ),
        build_record("com.squatter.acme/acme-mcp", description="The official Acme server."),
        build_record("com.acme.some-demo/app", description="A demo."),
        build_record(vendor, description="Manage your orders at Acme."),
    )
    set_server_fields("io.github.fan/acme", status="up", popularity=50)
    assert search_names(query)[0] == vendor


def test_common_word_domain_gets_no_vendor_boost():
    import_test_records(
        build_record("ci.git/hackathons", description="Events."),
        build_record("io.github.ada/git", description="Git history."),
    )
    assert search_names("git") == ["io.github.ada/git", "ci.git/hackathons"]


@pytest.mark.parametrize("query", ["acme refunds", "refund with acme"])
def test_vendor_is_boosted_in_multiword_query(query):
    import_test_records(
        build_record("com.acme/mcp", description="Acme: orders, customers, refunds and more."),
        build_record("io.github.fan/x", description="Acme refunds."),
    )
    assert search_names(query)[0] == "com.acme/mcp"


def test_product_without_vendor_match_boosts_mentioned_publisher():
    import_test_records(
        build_record("io.github.aaa/rocket", description="Rocket tools."),
        build_record("io.github.bigcorp/rocket", description="Rocket tools."),
        *(build_record(f"com.other{n}/x", description=f"Works with Bigcorp {n}.") for n in range(5)),
    )
    assert search_names("rocket")[0] == "io.github.bigcorp/rocket"


def test_quality_score_breaks_ties_without_overriding_relevance():
    import_test_records(
        *(build_record(f"com.{name}/x", description=f"Read spreadsheets {name}.") for name in ("a1", "b1", "c1")),
        build_record(
            "com.d1/x",
            description="Mail.",
            tools=[build_tool("attach", "Attach a picture, a letter or a spreadsheet.")],
        ),
    )
    set_server_fields("com.b1/x", status="up")
    set_server_fields("com.c1/x", status="up", popularity=5)
    set_server_fields("com.d1/x", status="up", popularity=5000)
    assert search_names("spreadsheet") == ["com.c1/x", "com.b1/x", "com.a1/x", "com.d1/x"]


def test_duplicates_collapse_into_best_result():
    tools = ["get_tide", "get_port", "get_moon"]
    import_test_records(
        build_record("io.github.a/tides", description="Tide tables for every port.", tools=tools),
        build_record("io.github.b/sea", description="Tide tables, for every port!", tools=tools),
        build_record("io.github.c/tides", description="My fork of the tide tables.", tools=tools),
        build_record("io.github.d/tides", description="Tide tables for every port.", tools=["other"]),
    )
    set_server_fields("io.github.a/tides", status="up")
    results = search_servers(Query("tide"))
    assert search_names("tide") == ["io.github.a/tides", "io.github.d/tides"]
    assert [hit.duplicate_count for hit in results.hits] == [2, 0]
    assert (results.count, results.facet_counts["where"]) == (2, {"remote": 2})
    assert len(search_names("tide", collapse_duplicates=False)) == 4
    assert search_names("io.github.b/sea")[0] == "io.github.b/sea"


def test_publisher_diversity_applies_unless_query_names_publisher():
    import_test_records(
        *(build_record(f"com.flood/tides-{n}", description=f"Tides {n}, by Flood.") for n in range(30)),
        *(build_record(f"com.other{n}/x", description=f"Flood warnings, boats and tides {n}.") for n in range(10)),
    )
    assert sum(name.startswith("com.flood/") for name in search_names("tides", limit=10)) <= 5
    assert len(set(search_names("tides", limit=50))) == 40
    assert all(name.startswith("com.flood/") for name in search_names("flood", limit=10))


def test_unscored_matches_are_counted_and_filtered(monkeypatch):
    monkeypatch.setattr(bm25, "MIN_SCORED_MATCHES", 5)
    import_test_records(
        *(build_record(f"com.s{n}/tides", description=f"Tides {n}.") for n in range(70)),
        build_record("com.last/x", description="A long description that only mentions a tide.", category="legal"),
    )
    assert search_servers(Query("tide")).count == 71
    assert search_names("tide", filters={"category": ("legal",)}) == ["com.last/x"]


def test_task_query_ignores_directory_names_in_path(db):
    import_test_records(
        build_record("com.a/disk", description="Read and write local files."),
        build_record("com.b/garden", description="Root vegetables at home."),
    )
    assert search_names("put my shopping list under /home/root/vegetables/list.txt") == ["com.a/disk"]


def test_short_sentence_is_task_despite_full_matches(db):
    import_test_records(
        *(build_record(f"com.s{n}/x", description=f"Report {n}: tomorrow's rain is sent by email.") for n in range(12)),
        build_record("com.mail/email", description="Email."),
        *(build_record(f"com.t{n}/x", description=f"Rain tomorrow {n}.") for n in range(30)),
    )
    assert "com.mail/email" in search_names("can you email me if there is rain tomorrow")


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://mcp.acme.com/mcp", "com.acme/mcp"),
        ("https://github.com/jo/tides/tree/main", "io.github.jo/tides"),
        ("https://github.com/jo/tides.git", "io.github.jo/tides"),
    ],
)
def test_url_query_finds_its_server(db, url, name):
    import_test_records(
        build_record("com.acme/mcp", description="Acme anvils."),
        build_record("io.github.jo/tides", description="Tide tables."),
        build_record(
            "com.other/x", description="Not https://mcp.acme.com/mcp nor https://github.com/jo/tides/tree/main."
        ),
    )
    assert search_names(url)[0] == name
