"""Statistics, help pages, sitemaps, the feed and error pages."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from xml.etree import ElementTree

import pytest
from django.conf import settings
from django.test import Client

from marketplace.core import labels
from marketplace.servers import statistics
from marketplace.servers.presenters import charts
from marketplace.servers.tasks import JOBS
from registry.catalog.models import Origin, Server
from registry.monitor import run_once
from registry.protocol.result import ErrorCode
from registry.search.query import FILTERS
from tests.marketplace.servers.conftest import NPM_PACKAGES
from tests.marketplace.servers.html_parsing import extract_text, find_link
from tests.support.catalog import add_server

pytestmark = pytest.mark.django_db


def get_xml_values(response, tag):
    return [element.text for element in ElementTree.fromstring(response.content).iterfind(f".//{{*}}{tag}")]


@pytest.mark.parametrize(
    "path", ["/", "/servers", "/tools", "/statistics", "/what-is-mcp", "/feed.atom", "/sitemap.xml"]
)
def test_pages_render_with_empty_catalog(client, path):
    assert client.get(path).status_code == 200


def test_statistics_page_shows_catalog_counts(client, catalog):
    page_text = extract_text(client.get("/statistics"))
    for expected in ("Servers 4 Known tools 2", "Not checked 4", "Streamable HTTP 2 npm 1", "Other 2", "Travel 1"):
        assert expected in page_text


def test_large_catalog_statistics_are_cached_until_job_runs(client, catalog, monkeypatch):
    monkeypatch.setattr(statistics, "MIN_CACHED_SERVER_COUNT", 3)
    client.get("/statistics")
    add_server("com.example/late")
    assert "Servers 4" in extract_text(client.get("/statistics"))
    JOBS[0].run()
    assert "Servers 5" in extract_text(client.get("/statistics"))


def test_growth_counts_servers_from_their_first_release():
    add_server("com.example/old", official={"publishedAt": (datetime.now(UTC) - timedelta(days=10)).isoformat()})
    add_server("com.example/new")
    Server.objects.filter(pk=add_server("com.example/undated").pk).update(origin=Origin.SEED)
    totals = [total for _, total in statistics.get_statistics().growth]
    assert (totals[0], totals[-20], totals[-1]) == (0, 1, 2)


def test_line_chart_starts_new_segment_after_gap():
    start = datetime(2026, 1, 1, tzinfo=UTC)
    points = [(start + timedelta(hours=hour), value) for hour, value in ((0, 0), (1, 100), (10, 170))]
    line = charts.build_line_chart(points, start, start + timedelta(hours=10), max_gap=timedelta(hours=3))
    assert (line.stroke, line.ticks) == ("M0,100.0 100,50.0M1000,15.0", (200, 100, 0))


def test_troubleshooting_covers_every_error_code(client):
    page = client.get("/troubleshooting").text
    assert [error_code for error_code in ErrorCode if f'id="{error_code}"' not in page] == []


@pytest.mark.django_db(transaction=True)
def test_unprobed_server_links_to_troubleshooting_entry(client):
    add_server("net.example/notes", url=None, packages=NPM_PACKAGES)
    add_server("io.example/husk", url=None)
    run_once.probe_due_endpoints(probe_all=True)
    help_html = client.get("/troubleshooting").text
    for name, error_code in (("net.example/notes", "not_picked"), ("io.example/husk", "no_endpoint")):
        assert find_link(client.get(f"/servers/{name}"), "/troubleshooting#") == f"/troubleshooting#{error_code}"
        assert f'id="{error_code}"' in help_html


def test_every_filter_value_has_a_label():
    assert {name: set(value_labels) for name, (_, value_labels) in labels.FILTERS.items()} == {
        name: set(valid_values) for name, valid_values in FILTERS.items()
    }


def test_every_icon_in_a_template_is_in_the_sprite():
    sprite_icons = set(re.findall(r'id="(.+?)"', Path(settings.ASSETS_DIRECTORY, "static/site/icons.svg").read_text()))
    templates = "".join(path.read_text() for path in Path(settings.ASSETS_DIRECTORY, "templates").rglob("*.html"))
    used_icons = set(re.findall(r'(?:{% icon | icon=)"([a-z0-9-]+)"', templates)) | set(labels.CATEGORY_ICONS.values())
    assert used_icons - sprite_icons == set()


def test_introduction_links_to_install_panel(client, catalog):
    assert 'id="install"' in client.get(find_link(client.get("/what-is-mcp"), "#install")).text


def test_robots_txt_links_to_sitemaps_with_every_server(client, catalog):
    index = client.get(re.search(r"Sitemap: (.+)", client.get("/robots.txt").text)[1])
    pages = [page for sitemap in get_xml_values(index, "loc") for page in get_xml_values(client.get(sitemap), "loc")]
    assert sum("/servers/" in page for page in pages) == 4
    assert {client.get(page).status_code for page in pages} == {200}
    assert client.get(f"/sitemap-{'9' * 30}.xml").status_code == 404


def test_category_has_one_canonical_crawlable_url(client, catalog):
    path = "/servers?category=travel"
    assert f'<link rel="canonical" href="http://testserver{path}">' in client.get("/?category=travel&sort=newest").text
    assert f"http://testserver{path}" in get_xml_values(client.get("/sitemap-pages.xml"), "loc")
    assert f"Allow: {path}$" in client.get("/robots.txt").text


def test_feed_is_newest_first_and_escapes_markup(client):
    add_server("com.example/old", title="Old", official={"publishedAt": "2025-01-01T00:00:00Z"})
    add_server("com.example/new", title="New\uffff", description="<b>Bold</b> & more")
    feed = client.get("/feed.atom")
    assert [title.strip() for title in get_xml_values(feed, "title")[1:]] == ["New", "Old"]
    assert get_xml_values(feed, "summary")[0] == "&lt;b&gt;Bold&lt;/b&gt; &amp; more"


def test_opensearch_template_returns_results(client, catalog):
    template = ElementTree.fromstring(client.get("/opensearch.xml").content).find("{*}Url").get("template")
    assert "org.example/tides" in extract_text(client.get(template.format(searchTerms="tides")))


def test_head_links_use_public_url(client, catalog, settings):
    settings.PLAZA_PUBLIC_URL = "https://plaza.example.com"
    settings.ALLOWED_HOSTS = ["testserver", "plaza.example.com"]
    page = client.get("/servers/org.example%2Ftides?host=zed").text
    assert '<link rel="canonical" href="https://plaza.example.com/servers/org.example/tides">' in page
    assert '<meta property="og:description" content="Tide tables and sea weather.">' in page


def test_language_switch_redirects_to_same_page():
    client = Client(enforce_csrf_checks=True)
    page = client.post("/language", {"language": "zh-hans", "next": "/troubleshooting"}, follow=True)
    assert page.request["PATH_INFO"] == "/troubleshooting"
    assert '<html lang="zh-hans">' in page.text


def test_errors_are_html_for_pages_and_json_for_api(client):
    assert "Page not found" in extract_text(client.get("/nowhere"))
    assert client.get("/api/v1/nowhere").json() == {"error": "There is no page at this URL."}
    assert "PLAZA_PUBLIC_URL" in extract_text(client.get("/", headers={"Host": "elsewhere.example"}))
    assert "That form has expired" in extract_text(Client(enforce_csrf_checks=True).post("/accounts/login/"))


@pytest.mark.parametrize("path", ["/", "/servers/tides", "/servers/org.example/tides/x", "/feed.atom"])
def test_private_site_hides_servers_from_anonymous_user(client, catalog, settings, path):
    settings.PLAZA_PRIVATE = True
    assert "Tide tables" not in (page := client.get(path)).text
    assert page.status_code in (302, 404)
    assert "Disallow: /\n" in client.get("/robots.txt").text


def test_500_page_omits_exception_details(monkeypatch):
    monkeypatch.setattr(statistics, "get_statistics", lambda: 1 / 0)
    response = Client(raise_request_exception=False).get("/statistics")
    assert response.status_code == 500
    assert "Something went wrong" in extract_text(response)
    assert "division" not in response.text


def test_unknown_package_types_are_counted_as_other():
    add_server(url=None, packages=[NPM_PACKAGES[0] | {"registryType": kind} for kind in ("npm", "cargo", "unknown")])
    assert statistics.get_statistics().connection_types == {"npm": 1, "other": 1}


@pytest.mark.parametrize("path", ["/feed.atom", "/sitemap-{}.xml"])
def test_feed_and_sitemap_are_validated_only_by_etag(client, path):
    response = client.get(path.format(add_server().pk // 1000))
    assert ("ETag" in response, "Last-Modified" in response) == (True, False)
