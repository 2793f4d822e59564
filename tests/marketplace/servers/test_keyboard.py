"""The main tasks with only Tab, Enter, Space and typing. No test clicks or sets the focus directly."""

import json

import pytest
from playwright.sync_api import expect

from marketplace.accounts.services.invitations import create_admin_link
from marketplace.profiles.models import ProfileServer
from marketplace.profiles.services import profiles
from registry.catalog.services import releases
from tests.marketplace.accounts.support import PASSWORD, make_user, sign_in
from tests.marketplace.servers.audit import NARROW_VIEWPORT, audit_current_page
from tests.support.catalog import add_server, build_document

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.one_database, pytest.mark.usefixtures("live_server")]

MAX_TAB_PRESSES = 120
HAS_FOCUS_INDICATOR = (
    "(e) => { const s = getComputedStyle(e); return s.outlineStyle != 'none' || s.boxShadow != 'none' }"
)


def move_focus_to(page, target):
    page.wait_for_load_state()
    element = target.element_handle()
    for _ in range(MAX_TAB_PRESSES):
        if element.evaluate("(e) => e == document.activeElement"):
            return element
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {target}")


def activate_element(page, role, name, within="main", key="Enter"):
    element = move_focus_to(page, page.locator(within).get_by_role(role, name=name).first)
    assert element.evaluate(HAS_FOCUS_INDICATOR), f"{name} has no focus indicator"
    page.keyboard.press(key)


def activate_and_navigate(page, role, name, within="main"):
    with page.expect_navigation():
        activate_element(page, role, name, within)


def fill_fields(page, **fields):
    for name, text in fields.items():
        move_focus_to(page, page.locator(f"main [name={name}]"))
        page.keyboard.insert_text(text)


def open_account_menu_link(page, name):
    move_focus_to(page, page.locator(".site-actions summary"))
    page.keyboard.press("Enter")
    activate_and_navigate(page, "link", name, ".site-actions")


@pytest.mark.slow
def test_keyboard_install_sign_up_add_to_profile_and_create_token(live_server, page):
    add_server(title="Weather", tools=["forecast"])
    page.goto(live_server.url)
    activate_and_navigate(page, "link", "What is MCP?", "header")
    activate_and_navigate(page, "link", "Install your first server")
    activate_element(page, "link", "Cursor")
    activate_element(page, "button", "Copy", "#install .code:has-text('mcp.json')")
    expect(page.locator(".toast")).to_have_text("Copied")
    assert list(json.loads(page.evaluate("navigator.clipboard.readText()"))["mcpServers"]) == ["weather"]

    activate_and_navigate(page, "link", "Add to profile")
    activate_and_navigate(page, "link", "Sign up")
    fill_fields(page, username="ada", email="ada@people.example", password1=PASSWORD)
    activate_and_navigate(page, "button", "Sign up")
    activate_element(page, "button", "Add to profile")
    expect(page.get_by_role("button", name="Disable")).to_be_focused()

    open_account_menu_link(page, "Tokens")
    fill_fields(page, name="laptop")
    activate_and_navigate(page, "button", "Create token")
    expect(page.locator("#new-token")).to_contain_text("plaza_")
    assert audit_current_page(page) == []


def test_keyboard_menu_search_and_filters_on_mobile(live_server, catalog, page):
    page.set_viewport_size(NARROW_VIEWPORT)
    page.goto(live_server.url)
    activate_element(page, "button", "Menu", "header")
    for link in page.locator(".site-nav a").all():
        expect(link).to_be_in_viewport(ratio=1)
    activate_and_navigate(page, "link", "Servers", "header")
    fill_fields(page, q="weather")
    expect(page.locator("#announcement")).to_have_text("2 servers")
    activate_element(page, "button", "Filters")
    activate_element(page, "link", "Travel", ".filters")
    expect(page.locator(".hits .server-link")).to_have_text(["Tides"])


@pytest.mark.slow
def test_keyboard_sign_in_approve_change_and_disable_tool(live_server, page):
    ada = make_user(password=PASSWORD)
    profiles.enable_server(
        profiles.get_or_create_profile(ada, "default"), add_server(title="Weather", tools=["forecast", "seed"])
    )
    releases.publish_release(build_document(version="2.0.0", title="Weather", url="http://127.0.0.1:9/moved"))
    page.goto(live_server.url)
    activate_and_navigate(page, "link", "Sign in", "header")
    fill_fields(page, login="ada", password=PASSWORD)
    activate_and_navigate(page, "button", "Sign in")
    activate_and_navigate(page, "link", "Profiles", "header")
    activate_and_navigate(page, "link", "default")
    activate_and_navigate(page, "link", "Review")
    activate_and_navigate(page, "button", "Approve change")
    assert ProfileServer.objects.get().release.version == "2.0.0"

    page.goto(live_server.url + ProfileServer.objects.get().get_absolute_url())
    activate_element(page, "checkbox", "seed", key="Space")
    activate_and_navigate(page, "button", "Save")
    assert ProfileServer.objects.get().disabled_tools == ["seed"]


@pytest.mark.slow
def test_keyboard_publish_and_request_probe(live_server, page):
    sign_in(page, live_server.url, make_user())
    page.goto(live_server.url)
    activate_and_navigate(page, "link", "Publish", "header")
    fill_fields(page, source=json.dumps(build_document("user.ada/weather")))
    activate_and_navigate(page, "button", "Continue")
    assert audit_current_page(page) == []
    activate_and_navigate(page, "button", "Publish")
    open_account_menu_link(page, "Your servers")
    activate_and_navigate(page, "link", "Manage")
    activate_and_navigate(page, "button", "Probe now")
    expect(page.locator(".messages")).to_contain_text("probe")

    activate_and_navigate(page, "link", "Check a server", "footer")
    fill_fields(page, url=f"{live_server.url}/robots.txt")
    activate_and_navigate(page, "button", "Check")
    expect(page.locator("#result .step").first).to_be_visible()
    assert audit_current_page(page) == []


@pytest.mark.slow
def test_keyboard_set_up_private_site_and_create_invitation(live_server, page, settings):
    settings.PLAZA_PRIVATE = True
    page.goto(live_server.url)
    expect(page.locator("main")).to_contain_text("This site is private")
    expect(page.get_by_role("navigation")).to_have_count(0)
    page.goto(create_admin_link(live_server.url))
    fill_fields(page, username="olga", email="olga@people.example", password1=PASSWORD)
    activate_and_navigate(page, "button", "Sign up")
    activate_and_navigate(page, "link", "Invite a user")
    page.keyboard.insert_text("Ada")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    activate_element(page, "button", "Copy")
    expect(page.locator(".toast")).to_have_text("Copied")
    assert "/invitations/" in page.evaluate("navigator.clipboard.readText()")
    assert audit_current_page(page) == []
    activate_and_navigate(page, "link", "Back to the admin")
    activate_and_navigate(page, "link", "View site", "header")
    expect(page.locator(".theme-switch .icon:visible")).to_have_count(1)
