import pytest
from django.template import Context, Template

from registry.catalog.models import Server
from registry.catalog.services import metadata
from registry.search.keywords import reader
from tests.registry.search.support import build_tool, set_server_fields
from tests.support.catalog import build_record, import_test_records

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def catalog():
    import_test_records(
        build_record(
            "com.a/tracker",
            description="Issue tracker.",
            tools=["list_issues", build_tool("createIssue", "Opens one.")],
        ),
        build_record(
            "com.b/tracker", description="Another <issue> tracker.", tools=[build_tool("add", "Create an issue.")]
        ),
        build_record("com.c/tracker", description="A third issue tracker."),
        build_record("com.d/sky", description="Weather."),
    )


def test_tool_search_api_returns_matching_tools(client):
    page = client.get("/api/v1/tools?q=create_issue&limit=1").json()
    first = page["results"][0]
    assert (first["name"], first["description"], first["server"]["name"]) == (
        "createIssue",
        "Opens one.",
        "com.a/tracker",
    )
    assert [hit["name"] for hit in client.get(page["next"]).json()["results"]] == ["add"]
    assert client.get("/api/v1/tools?q=issue&namespace=com.b").json()["count"] == 1
    assert client.get("/api/v1/tools").json() == {"count": 0, "indexing": 0, "next": None, "results": []}


def test_similar_servers_exclude_down_and_hidden(client):
    def get_similar_names():
        return {result["name"] for result in client.get("/api/v1/servers/com.a/tracker/similar").json()["results"]}

    assert get_similar_names() == {"com.b/tracker", "com.c/tracker"}
    set_server_fields("com.b/tracker", status="down")
    metadata.update_metadata(Server.objects.get(name="com.c/tracker"), hidden=True)
    assert get_similar_names() == set()


def test_server_page_indexes_only_if_that_server_is_pending(client):
    reader.index_pending_servers()
    import_test_records(build_record("com.e/tracker", description="A later issue tracker."))
    assert "com.b/tracker" in client.get("/servers/com.a/tracker").text
    assert reader.count_pending_servers() == 1
    assert "com.b/tracker" in client.get("/servers/com.e/tracker").text
    assert reader.count_pending_servers() == 0


@pytest.mark.parametrize(
    ("path", "status_code"),
    [
        ("tools?q=x&sort=best", 400),
        ("servers/com.a/tracker/similar?limit=x", 400),
        ("servers/com.no/such/similar", 404),
    ],
)
def test_invalid_request_returns_error_message(client, path, status_code):
    response = client.get(f"/api/v1/{path}")
    assert (response.status_code, list(response.json())) == (status_code, ["error"])


def test_down_server_page_suggests_alternatives():
    def render_section(name):
        tag = Template("{% load servers %}{% similar_servers server %}")
        return tag.render(Context({"server": Server.objects.get(name=name)}))

    set_server_fields("com.a/tracker", status="down")
    assert "Alternatives" in render_section("com.a/tracker")
    assert "Another &lt;issue&gt; tracker." in render_section("com.a/tracker")
    assert render_section("com.d/sky").strip() == ""


def test_keyword_similarity_ignores_tools_and_other_categories(client):
    import_test_records(
        build_record(
            "com.e/suite", description="Everything.", tools=[build_tool(f"t{n}", "Issue tracker.") for n in range(9)]
        ),
        build_record("com.f/sleep", description="Sleep tracker.", category="sports"),
    )
    for name in ("com.a/tracker", "com.b/tracker"):
        metadata.update_metadata(Server.objects.get(name=name), category="productivity")
    metadata.update_metadata(Server.objects.get(name="com.e/suite"), category="productivity")
    results = client.get("/api/v1/servers/com.a/tracker/similar").json()["results"]
    assert [result["name"] for result in results] == ["com.b/tracker"]
