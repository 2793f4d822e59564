"""“Add to profile” saves the values from the install panel, except those that may be secret."""

import pytest
from playwright.sync_api import expect

from marketplace.profiles.models import ProfileServer
from tests.marketplace.accounts.support import PASSWORD, make_user, sign_in
from tests.registry.hosts.support import SECRET, make_package
from tests.support.catalog import add_server

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.one_database]

DIRECTORIES = ["/home/john1990smith/notes", "/b c"]


@pytest.fixture
def server_url(live_server):
    document = make_package(
        packageArguments=[{"type": "positional", "valueHint": "directory", "isRequired": True, "isRepeated": True}],
        environmentVariables=[{"name": "API_KEY", **SECRET}, {"name": "BASE_URL", "isRequired": True}],
    )
    return live_server.url + add_server(packages=document["packages"]).get_absolute_url()


def fill_panel(page):
    panel = page.locator("#install")
    panel.get_by_role("link", name="npm").click()
    panel.get_by_label("directory").fill("\n".join(DIRECTORIES))
    panel.get_by_label("API_KEY").fill("hunter2")
    panel.get_by_label("BASE_URL").fill("https://ada:hunter2@a.example")


def add_to_profile(page):
    page.get_by_role("button", name="Add to profile", exact=True).click()
    expect(page.get_by_role("button", name="Disable")).to_be_visible()
    return ProfileServer.objects.values_list("connection_id", "values").get()


def test_add_to_profile_saves_option_and_settings_but_no_secret(page, live_server, server_url):
    requests = []
    page.on("request", lambda request: requests.append(f"{request.url} {request.post_data}"))
    sign_in(page, live_server.url, make_user())
    page.goto(server_url)

    fill_panel(page)

    expect(page.locator("[data-part=unsaved]")).to_contain_text("API_KEY, BASE_URL")
    assert add_to_profile(page) == ("npm", {"directory": DIRECTORIES})
    assert not [request for request in requests if "hunter2" in request]


@pytest.mark.slow
def test_panel_settings_persist_across_sign_in(page, server_url):
    make_user(password=PASSWORD)
    page.goto(server_url)
    fill_panel(page)

    page.get_by_role("link", name="Add to profile", exact=True).click()
    page.fill("[name=login]", "ada")
    assert "hunter2" not in page.evaluate("JSON.stringify(sessionStorage)")
    page.fill("[name=password]", PASSWORD)
    page.press("[name=password]", "Enter")

    expect(page.locator("[data-input=directory]")).to_have_value("\n".join(DIRECTORIES))
    assert add_to_profile(page) == ("npm", {"directory": DIRECTORIES})
