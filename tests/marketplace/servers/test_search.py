import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from registry.catalog.models import Server
from registry.catalog.services import metadata
from tests.marketplace.servers.html_parsing import extract_text, find_link, list_server_names
from tests.support.catalog import build_record, import_test_records

pytestmark = pytest.mark.usefixtures("catalog")


def add_servers(count):
    import_test_records(
        *(
            build_record(
                f"com.maker{index}/gauge{index}", description=f"Weather at site {index}.", tools=[f"forecast_{index}"]
            )
            for index in range(count)
        )
    )


def test_home_links_to_categories(client):
    home = client.get("/")
    assert "4 servers 2 tools" in extract_text(home)
    assert list_server_names(client.get(find_link(home, "category=travel"))) == ["org.example/tides"]


def test_server_result_links_to_matched_tools(client):
    response = client.get("/?q=rain")
    assert list_server_names(response) == ["com.example/weather"]
    assert "Rain and wind for a city." in extract_text(client.get(find_link(response, "name=get_forecast")))


def test_tool_search_links_to_tool(client):
    response = client.get("/tools?q=forecast")
    assert list_server_names(response) == ["com.example/weather/tools?name=get_forecast"]


def test_filters_have_counts_and_toggle(client):
    unfiltered = client.get("/servers")
    assert "Remote server 2 Your computer 1" in extract_text(unfiltered)
    local = client.get(find_link(unfiltered, 'id="where-local"'))
    assert list_server_names(local) == ["net.example/notes"]
    assert find_link(local, 'id="where-local"') == "/servers"


def test_facet_without_effect_is_omitted(client):
    response = client.get("/?q=weather").text
    assert 'id="category-travel"' in response
    assert 'id="where-remote"' not in response


def test_home_has_no_duplicate_servers(client):
    add_servers(8)
    names = list_server_names(client.get("/"))
    assert len(names) == len(set(names)) > 6


def test_server_without_endpoint_is_listed_only_with_status_all(client):
    response = client.get("/servers")
    assert "io.example/husk" not in list_server_names(response)
    assert "io.example/husk" in list_server_names(client.get(find_link(response, "status=all")))


def test_hidden_server_is_removed_from_all_lists_immediately(client):
    paths = ("/", "/servers", "/?q=tides", "/feed.atom", f"/sitemap-{Server.objects.get(title='Tides').pk // 1000}.xml")
    assert all("org.example/tides" in client.get(path).text for path in paths)
    metadata.update_metadata(Server.objects.get(title="Tides"), hidden=True)
    assert not any("org.example/tides" in client.get(path).text for path in paths)


def test_pagination_returns_each_server_once(client):
    add_servers(45)
    page = client.get("/servers?sort=newest")
    names = list_server_names(page)
    while 'rel="next"' in page.text:
        page = client.get(find_link(page, 'rel="next"'))
        names += list_server_names(page)
    assert len(names) == len(set(names)) == 48
    assert "Page 3 of 3" in extract_text(page)


@pytest.mark.parametrize("path", ["/", "/servers", "/?q=weather", "/tools?q=forecast", "/statistics", "/feed.atom"])
def test_query_count_is_independent_of_result_count(client, path):
    def count_queries():
        client.get(path)
        with CaptureQueriesContext(connection) as captured:
            assert client.get(path).status_code == 200
        return len(captured)

    initial_count = count_queries()
    add_servers(40)
    assert count_queries() == initial_count <= 6


def test_error_page_names_invalid_filter(client):
    response = client.get("/servers?status=sleepy")
    assert response.status_code == 400
    assert "status must be one of: up," in extract_text(response)


@pytest.mark.parametrize(
    "query", ["q=%00", "q=%ED%A0%80", "namespace=%00", "offset=999999999999999", "cursor=x", "limit=1"]
)
@pytest.mark.parametrize("path", ["/", "/tools"])
def test_malformed_parameters_return_200(client, path, query):
    assert client.get(f"{path}?{query}").status_code == 200


def test_htmx_fragment_varies_on_target_header(client):
    fragment = client.get("/?q=tides&limit=3", headers={"HX-Request": "true", "HX-Target": "results"})
    assert "<html" not in fragment.text
    assert fragment["HX-Push-Url"] == "/?q=tides"
    assert "HX-Target" in client.get("/?q=tides")["Vary"]


@pytest.mark.parametrize("path", ["/?", "/servers?", "/servers?q=sky&copies=show&", "/tools?q=forecast&copies=show&"])
@pytest.mark.parametrize("offset", [45, 60, 500])
def test_offset_within_or_past_the_last_page_shows_the_last_page(client, path, offset):
    import_test_records(*(build_record(f"org.sky/sky-{index}", tools=["forecast"]) for index in range(47)))
    page = client.get(f"{path}namespace=org.sky&offset={offset}")
    assert "Page 3 of 3" in extract_text(page)
    assert page.text.count('class="server-link') == 7
    assert find_link(page, 'rel="prev"').endswith("offset=20")


def test_unknown_token_cost_sorts_last_and_matches_no_limit(client):
    complete_tool = {"name": "forecast", "description": "Long. " * 100, "inputSchema": {"type": "object"}}
    import_test_records(
        build_record("com.example/names", tools=["forecast"]),
        build_record("com.example/defined", tools=[complete_tool]),
    )
    assert list_server_names(client.get("/servers?sort=tokens"))[0] == "com.example/defined"
    assert list_server_names(client.get("/servers?max_tokens=10000")) == ["com.example/defined"]
    assert "Context cost Unknown" in extract_text(client.get("/servers/com.example/names"))
    assert client.get("/api/v1/servers/com.example/names").json()["token_cost"] is None
