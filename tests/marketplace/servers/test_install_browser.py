import re
import shlex

import pytest
from playwright.sync_api import expect

from registry.hosts.exports import ServerSelection, build_server_entry
from registry.hosts.loader import find_host
from tests.registry.hosts.support import HOSTS, SECRET, decode_install_link, make_named, make_package, make_remote
from tests.registry.hosts.test_url_templates import URL_CASES
from tests.support.browser import open_page
from tests.support.catalog import add_server

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.one_database]

SPECIAL_CHARACTERS = "hunter2 \"'\\ &=+%(é)😀"
REMOTE_DOCUMENT = make_remote(
    url="https://mcp.example.com/{team}/mcp",
    headers=[{"name": "Authorization", "description": "Bearer token", **SECRET}],
)
PACKAGE_DOCUMENT = make_package(
    packageArguments=[make_named("--team", isRequired=True), make_named("--verbose", format="boolean", default="true")],
    environmentVariables=[{"name": "EXTRA", "isSecret": True}],
)


@pytest.fixture
def server():
    return add_server(remotes=REMOTE_DOCUMENT["remotes"], packages=PACKAGE_DOCUMENT["packages"])


@pytest.fixture
def server_url(live_server, server):
    return live_server.url + server.get_absolute_url()


def select_chip(page, label, exact=True):
    page.locator("#install").get_by_role("link", name=label, exact=exact).click()


def locate_snippet(page):
    return page.locator("[data-part=output]:not([inert]) [data-snippet] code")


def test_install_link_takes_three_clicks_and_host_is_remembered(page, live_server):
    server = add_server()
    page.goto(live_server.url)

    page.locator(f'a[href="{server.get_absolute_url()}"]').first.click()
    select_chip(page, "Cursor")
    link = page.get_by_role("link", name="Add to Cursor")

    assert decode_install_link(link.get_attribute("href")) == {"url": "http://127.0.0.1:9/mcp"}
    page.goto(live_server.url + add_server("com.example/other").get_absolute_url())
    expect(link).to_have_attribute("href", re.compile("name=other"))


@pytest.mark.slow
def test_typed_values_match_server_rendering_and_are_never_sent(page, server_url, server):
    requests = []
    page.on("request", lambda request: requests.append(f"{request.url} {request.post_data} {request.headers}"))
    page.goto(server_url + "?host=cursor")
    expect(locate_snippet(page)).to_contain_text("Bearer ${env:MCP_WEATHER_")
    expect(locate_snippet(page)).to_contain_text("/<team>/")

    page.get_by_label("team").fill(SPECIAL_CHARACTERS)
    page.get_by_label("Authorization").press_sequentially(f"Bearer {SPECIAL_CHARACTERS}")

    for host in HOSTS:
        select_chip(page, host.name)
        entry = build_server_entry(
            host,
            ServerSelection(server.document, values={"team": SPECIAL_CHARACTERS, "Authorization": SPECIAL_CHARACTERS}),
        )
        assert locate_snippet(page).text_content() == host.render_config([entry])
        links = page.locator("[data-url-prefix]").evaluate_all("links => links.map((link) => link.href)")
        assert links == [link.url for link in [host.build_link([entry])] if link]
        assert shlex.split("".join(page.locator("[data-add-command] code").all_text_contents())) == host.build_add_argv(
            entry
        )
    assert not [request for request in requests if "hunter" in request]
    assert "hunter" not in page.evaluate(
        "JSON.stringify([localStorage, sessionStorage, document.cookie, location.href])"
    )


@pytest.mark.slow
def test_switching_option_keeps_values_and_updates_command(page, server_url):
    page.goto(server_url + "?host=cursor")
    page.get_by_label("team").fill("a team's")

    select_chip(page, "npm", exact=False)
    command = page.locator("[data-launch]")
    expect(command).to_have_text("""npx -y weather-mcp@1.2.3 --team 'a team'"'"'s' --verbose""")
    page.get_by_text("1 optional setting").click()
    page.get_by_label("verbose").select_option("false")
    expect(command).not_to_contain_text("--verbose")
    page.get_by_label("Include without entering a value").check()
    expect(locate_snippet(page)).to_contain_text('"EXTRA": "${env:MCP_WEATHER_')

    page.locator("[data-snippet]").get_by_role("button", name="Copy").click()
    expect(page.locator(".toast")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == locate_snippet(page).text_content()


def test_config_file_stays_expanded_while_typing(page, server_url):
    page.goto(server_url + "?host=claude-code")
    expect(locate_snippet(page)).to_be_hidden()
    page.get_by_text("Or edit its config file").click()
    page.get_by_label("team").fill("blue")
    expect(locate_snippet(page)).to_contain_text("/blue/")
    expect(locate_snippet(page)).to_be_visible()


def test_panel_reports_network_error_and_recovers(page, server_url):
    page.goto(server_url)
    page.context.set_offline(True)

    select_chip(page, "Zed")
    expect(page.get_by_text("The config could not be loaded")).to_be_visible()
    expect(locate_snippet(page)).to_have_count(0)

    page.context.set_offline(False)
    select_chip(page, "Zed")
    expect(locate_snippet(page)).to_contain_text("context_servers")


@pytest.mark.slow
def test_panel_and_hosts_page_work_on_mobile_without_javascript(browser, live_server, server_url, server):
    page = open_page(browser, java_script_enabled=False, viewport={"width": 360, "height": 700})
    page.goto(server_url)

    select_chip(page, "npm", exact=False)
    page.wait_for_url("**way=npm*")
    select_chip(page, "Codex CLI")
    page.wait_for_url("**host=codex*")

    codex = find_host("codex")
    assert locate_snippet(page).text_content() == codex.render_config(
        [build_server_entry(codex, ServerSelection(server.document, connection_id="npm"))]
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.goto(live_server.url + "/hosts")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_browser_url_substitution_matches_server(page, live_server):
    templates = list(dict.fromkeys(template for template, _, _ in URL_CASES))
    server = add_server(remotes=[{"type": "streamable-http", "url": template} for template in templates])
    host = find_host("claude-desktop")  # its bridge has a flag that depends on the scheme
    page.goto(f"{live_server.url}{server.get_absolute_url()}?host={host.id}")

    for template, value, expected in URL_CASES:
        choice = page.locator("[data-option]").nth(templates.index(template))
        option_id = choice.get_attribute("data-option")
        choice.click()
        page.locator(f'[data-for="{option_id}"] [data-input=v]').fill(value)
        if expected:
            entry = build_server_entry(
                host, ServerSelection(server.document, connection_id=option_id, values={"v": value})
            )
            assert locate_snippet(page).text_content() == host.render_config([entry])
        else:
            expect(page.locator("#install .errorlist")).to_contain_text("v must be")
            expect(page.locator("[data-snippet]")).to_have_count(0)


def test_value_that_host_would_expand_is_invalid(page, server_url):
    page.goto(server_url + "?host=gemini-cli")

    page.get_by_label("Authorization").fill("pa$sword")

    expect(page.get_by_text("Gemini CLI would interpret part of this value as a variable.")).to_be_visible()
    select_chip(page, "Zed")
    expect(locate_snippet(page)).to_contain_text("Bearer pa$sword")


def test_repeated_input_takes_one_value_per_line(page, live_server):
    argument = {"type": "positional", "valueHint": "directory", "isRequired": True, "isRepeated": True}
    server = add_server(url=None, packages=make_package(packageArguments=[argument])["packages"])
    page.goto(live_server.url + server.get_absolute_url())

    page.locator("#install").get_by_label("directory").fill("/a\n\n/b c\n")

    expect(page.locator("[data-launch]")).to_have_text("npx -y weather-mcp@1.2.3 '/a' '/b c'")
