import json

import pytest
from playwright.sync_api import expect

from tests.marketplace.accounts.support import sign_up
from tests.marketplace.servers.audit import audit_current_page
from tests.mock_servers.runner import run_mock_servers
from tests.support.browser import open_page
from tests.support.catalog import build_document
from tests.support.waiting import wait_until


@pytest.mark.needs("chromium")
@pytest.mark.one_database
@pytest.mark.slow
def test_server_published_from_url_can_be_added_to_another_users_profile(site, page, browser):
    site.start()
    with run_mock_servers("modern", servers=1, hosts=1) as mock_servers:
        sign_up(page, site.url, "ada")
        page.goto(f"{site.url}/publish")
        page.fill("[name=source]", mock_servers.expected[0]["url"])
        page.get_by_role("button", name="Continue").click()
        expect(page.locator("#preview")).to_contain_text("listed just now")
        name = page.input_value("main [name=name]")
        page.click("[name=publish]")
        expect(page.locator("#ownership")).to_contain_text("ada")
        wait_until(lambda: site.get(f"/api/v1/servers/{name}").json()["status"] == "up")

    bob = open_page(browser)
    sign_up(bob, site.url, "bob")
    bob.goto(f"{site.url}/?q={name}")
    bob.locator(f"main a[href='/servers/{name}']").first.click()
    bob.click("#enable-default")
    expect(bob.locator("#enable")).to_contain_text("Added")
    page.goto(f"{site.url}/dashboard")
    expect(page.locator("main")).to_contain_text("In the profiles of 1 user")
    page.goto(f"{site.url}/servers/{name}/manage")
    assert audit_current_page(page) == []

    (site.directory / "server.json").write_text("\ufeff// Ours\r\n" + json.dumps(build_document(name, "99.0.0")))
    environment = {
        "PLAZA_URL": site.url,
        "PLAZA_TOKEN": site.create_token("ada"),
        "PLAZA_CLIENT_DIR": str(site.directory / "client"),
    }
    assert f"Published {name} 99.0.0" in site.run("publish", **environment).stdout
    assert "already published" in site.run("publish", **environment).stdout
    (site.directory / "server.json").write_text(json.dumps(build_document(name, "99.0.0", description="Other.")))
    assert "duplicate version" in site.run("publish", check=False, **environment).stderr
