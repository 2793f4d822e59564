"""Search as you type, history and the keyboard."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import open_page

pytestmark = [
    pytest.mark.needs("chromium"),
    pytest.mark.one_database,
    pytest.mark.usefixtures("live_server", "catalog"),
]


def assert_results(page, *titles):
    expect(page.locator(".hits .server-link")).to_have_text(list(titles))
    expect(page.locator(".htmx-request, .htmx-settling")).to_have_count(0)


@pytest.mark.slow
def test_typing_updates_results_and_back_restores_each_search(live_server, page):
    page.goto(live_server.url)
    page.keyboard.press("/")
    page.keyboard.type("weath")
    assert_results(page, "Weather", "Tides")
    page.keyboard.type("er")
    expect(page).to_have_url(f"{live_server.url}/?q=weather")
    expect(page).to_have_title("weather · Servers · Plaza")
    expect(page.locator("#announcement")).to_have_text("2 servers")

    page.locator("#category-travel").press("Enter")
    assert_results(page, "Tides")
    expect(page.locator("#category-travel")).to_be_focused()
    expect(page).to_have_url(f"{live_server.url}/?q=weather&category=travel")

    page.get_by_role("searchbox").fill("notes")
    expect(page.get_by_text("No servers found")).to_be_visible()
    expect(page).to_have_url(f"{live_server.url}/?q=notes&category=travel")

    page.go_back()
    assert_results(page, "Tides")
    expect(page.get_by_role("searchbox")).to_have_value("weather")
    page.wait_for_load_state()
    page.go_back()
    assert_results(page, "Weather", "Tides")
    page.wait_for_load_state()
    page.go_back()
    expect(page.get_by_role("heading", name="Browse by category")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_have_value("")


@pytest.mark.slow
def test_arrow_keys_open_result_and_back_restores_search(live_server, page):
    page.goto(f"{live_server.url}/servers")
    page.keyboard.press("/")
    page.keyboard.type("weather")
    expect(page).to_have_url(f"{live_server.url}/servers?q=weather")
    assert_results(page, "Weather", "Tides")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text("Tides")
    page.go_back()
    assert_results(page, "Weather", "Tides")
    expect(page.get_by_role("searchbox")).to_have_value("weather")


def test_theme_defaults_to_system_and_switch_persists(live_server, browser):
    page = open_page(browser, color_scheme="dark")
    page.goto(live_server.url)
    body = page.locator("body")
    expect(body).to_have_css("background-color", "rgb(16, 17, 22)")
    page.get_by_role("button", name="Change theme").click()
    page.reload()
    expect(body).to_have_css("background-color", "rgb(251, 250, 247)")


def test_search_and_filters_work_without_javascript(live_server, browser):
    page = open_page(browser, java_script_enabled=False, viewport={"width": 360, "height": 700})
    page.goto(f"{live_server.url}/servers")
    page.locator("#category-location").click()
    page.get_by_role("searchbox").fill("weather")
    page.get_by_role("button", name="Search").click()
    expect(page).to_have_url(f"{live_server.url}/servers?q=weather&category=location")
    assert_results(page, "Weather")


def test_first_result_stays_visible_with_filters_open_on_mobile(live_server, page):
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(f"{live_server.url}/servers")
    page.get_by_role("button", name="Filters").click()
    expect(page.locator(".filters")).to_be_visible()
    expect(page.locator(".hits .server-link").first).to_be_in_viewport(timeout=2000)
    page.locator("#has-tools").click()
    assert_results(page, "Weather")
    expect(page.locator("#has-tools")).to_be_in_viewport()
    expect(page.locator(".hits .server-link")).to_be_in_viewport()
