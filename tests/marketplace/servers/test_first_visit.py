"""End-to-end browser tests against one `plaza serve` with its worker and the seed catalog."""

import json
import os
import random
import re
import string
import subprocess

import pytest
from playwright.sync_api import expect

from marketplace.servers.views.detail import MAX_INLINE_README_BYTES
from registry.catalog import readmes
from tests.marketplace.client.support import ClientEnvironment
from tests.marketplace.servers.audit import measure_first_visit_bytes
from tests.mock_servers.runner import run_mock_servers
from tests.support.catalog import build_record
from tests.support.site import Site
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.one_database, pytest.mark.slow]

STABLE_SERVER, FLAKY_SERVER, LARGE_SERVER, LONG_README_SERVER = (
    "test.fleet/modern-0",
    "test.fleet/modern-1",
    "com.example/many",
    "com.example/manual",
)
MAX_FIRST_VISIT_BYTES = 200_000


def build_largest_records():
    """Return records that reach every size limit of the server page, with text that compresses worse than English."""
    rng = random.Random(1)
    words = ["".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(5000)]

    def generate_text(length):
        return " ".join(rng.choices(words, k=length // 8))

    def generate_items(count):
        names = ("_".join(rng.sample(words, 3)) for _ in range(count))
        return [{"name": name, "uri": f"wx://{name}", "description": generate_text(3200)} for name in names]

    large_record, readme_record = (
        build_record(LARGE_SERVER, url=None, tools=generate_items(647)),
        build_record(LONG_README_SERVER, url=None),
    )
    large_record["_meta"]["local.plaza/observed"] |= {
        "prompts": generate_items(60),
        "resources": generate_items(60),
        "instructions": generate_text(9000),
    }
    large_record["_meta"]["local.plaza/catalog"] = {"readme": generate_text(MAX_INLINE_README_BYTES - 100)}
    readme_record["_meta"]["local.plaza/catalog"] = {"readme": generate_text(readmes.MAX_LENGTH)}
    return large_record, readme_record


def fetch_server(site, name):
    return site.get(f"/api/v1/servers/{name}").json()


def wait_for_status(site, name, status):
    wait_until(lambda: fetch_server(site, name)["status"] == status)


@pytest.fixture(scope="module")
def mock_servers():
    with run_mock_servers("modern", servers=2, hosts=2) as mock_servers:
        mock_servers.update_server(
            1, tools=[{"name": "get_forecast", "inputSchema": {"properties": {"city": {"type": "string"}}}}]
        )
        yield mock_servers


@pytest.fixture(scope="module")
def site(mock_servers, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.start(PLAZA_CHECK_INTERVAL="1", PLAZA_HOST_RATE="50")
        site.import_records(
            *map(json.loads, mock_servers.catalog_path.read_text().splitlines()), *build_largest_records()
        )
        for name in (STABLE_SERVER, FLAKY_SERVER):
            wait_for_status(site, name, "up")
        yield site


def assert_entry_is_up(site, entries):
    [entry] = entries.values()
    assert entry["url"].startswith("http://127.")
    assert json.loads(site.run("probe", entry["url"], "--json").stdout)["status"] == "up"


def test_anonymous_user_copies_working_config_in_three_clicks(site, page):
    page.goto(site.url)
    page.locator(".server-link").first.click()
    page.locator("#install").get_by_role("link", name="Cursor", exact=True).click()
    page.locator("#install .code", has_text="mcp.json").get_by_role("button", name="Copy").click()
    expect(page.locator(".toast")).to_have_text("Copied")
    assert_entry_is_up(site, json.loads(page.evaluate("navigator.clipboard.readText()"))["mcpServers"])


@pytest.mark.needs("claude")
def test_copied_command_connects_claude_code(site, page, tmp_path):
    page.goto(site.url)
    page.locator(f'.server-link[href="/servers/{STABLE_SERVER}"]').click()
    page.locator("#install").get_by_role("button", name="Copy").click()
    expect(page.locator(".toast")).to_have_text("Copied")
    script = page.evaluate("navigator.clipboard.readText()") + " && claude mcp list"
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    shell = subprocess.run(script, shell=True, env=env, cwd=tmp_path, input="", capture_output=True, text=True)
    assert re.search(r"modern-0: .* Connected", shell.stdout), shell.stdout + shell.stderr


def test_add_and_sync_install_working_server(site, tmp_path):
    client_env = ClientEnvironment(tmp_path / "home", site.url, site.create_token("ada"))
    client_env.get_output("add", STABLE_SERVER)
    client_env.run_sync()
    assert_entry_is_up(site, client_env.read_entries())


def test_first_visit_transfers_under_200_kb(site, page):
    list_paths = ("/", "/servers?status=all", "/?q=search", "/tools", "/tools?q=search")
    subpaths = ("", "/tools", "/prompts", "/resources", "/releases", "/history")
    server_paths = (STABLE_SERVER, f"{LONG_README_SERVER}/readme", *(LARGE_SERVER + subpath for subpath in subpaths))
    sizes = {
        path: measure_first_visit_bytes(page, site.url + path)
        for path in (*list_paths, *(f"/servers/{suffix}" for suffix in server_paths))
    }
    print(sizes)
    assert all(20_000 < size < MAX_FIRST_VISIT_BYTES for size in sizes.values())


def test_server_page_shows_outage_and_recovery(site, mock_servers, page):
    page.goto(f"{site.url}/servers/{FLAKY_SERVER}")
    expect(page.locator(".server-heading .status")).to_have_text("Up")
    page.locator(".capability summary", has_text="get_forecast").click()
    expect(page.locator(".capability[open] .parameters")).to_contain_text("city")

    mock_servers.update_server(1, kind="gone")
    wait_for_status(site, FLAKY_SERVER, "down")
    page.reload()
    expect(page.locator("#cause")).to_contain_text("404")
    page.locator("#cause").get_by_role("link").click()
    expect(page.locator(".cause:target")).to_contain_text("The URL was not found")

    mock_servers.update_server(1, kind="modern")
    wait_for_status(site, FLAKY_SERVER, "up")
    page.goto(f"{site.url}/servers/{FLAKY_SERVER}")
    assert page.locator("#status-changes .status").all_text_contents()[:3] == ["Up", "Down", "Up"]


def test_seed_servers_outside_allowlist_are_unknown_not_down(site, page):
    page.goto(site.url)
    page.locator(".categories").get_by_role("link", name="Developer tools").click()
    expect(page.locator(".active-filter")).to_contain_text("Developer tools")
    page.goto(f"{site.url}/servers?q=notion&where=remote&status=unknown")
    path = page.locator(".server-link").first.get_attribute("href")
    wait_until(lambda: "This site is not allowed to connect to" in site.get(path).text)
    assert "PLAZA_ALLOWED_NETWORKS" not in site.get(path).text
    page.goto(f"{site.url}/servers?status=down")
    expect(page.locator("#count")).to_have_text("0 servers")
