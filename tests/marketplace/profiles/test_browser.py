import json
import re
from urllib.parse import unquote_plus

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from marketplace.accounts.models import User
from marketplace.profiles.services import profiles
from registry.hosts.exports import ServerSelection, export_servers
from registry.hosts.loader import load_hosts
from registry.monitor.services.endpoints import consume_all_changes
from tests.marketplace.accounts.support import PASSWORD, create_token, sign_in, sign_up
from tests.marketplace.profiles.support import PACKAGE, WEATHER, ProfileApi
from tests.support.catalog import add_server, build_document, build_record, import_test_records

pytestmark = [
    pytest.mark.slow,
    pytest.mark.needs("chromium"),
    pytest.mark.one_database,
    pytest.mark.django_db(transaction=True),
]

SECRET = "hunter2"
NOTES = f"http://127.0.0.1:9/{SECRET}/notes?key={SECRET}"
ENTRIES = {
    "weather": {"command": "npx", "args": ["--token", SECRET, "-y", "weather-mcp@0.9", SECRET], "env": {"url": SECRET}},
    "notes": {"url": NOTES, "headers": {"Authorization": SECRET}},
}
CONFIGS = {
    "json": json.dumps({"mcpServers": ENTRIES, "proxy": {"url": f"http://{SECRET}.example"}}),
    "fragment": f"```json\n{json.dumps(ENTRIES)[1:-1]},\n```",
    "project": json.dumps({"projects": {"/code": {"mcpServers": ENTRIES, "history": [{"url": SECRET}]}}}),
    "jsonc": f"""// "servers": {{
        {{"inputs": [], "servers": {{ /* it's mine */
          "weather": {{"command": "cmd", "args": ["/c", "npx.cmd", "--package=weather-mcp", "{SECRET}",],}},
          "notes": {{"command": "npx", "args": ["mcp-remote", "{NOTES}", "--header", "Key: {SECRET}"]}},
        }}}}""",
    "opencode": json.dumps(
        {"mcp": {"weather": {"command": ["bunx", "weather-mcp"]}, "notes": {"type": "remote", "url": NOTES}}}
    ),
    "toml": f"""model = "x"  # it's mine
[mcp_servers.weather]
command = 'npx'
args = [
  "-y",  # don't ask
  "weather-mcp",
]
http_headers = {{ url = "http://{SECRET}.example" }}
[mcp_servers.weather.env]
command = "npx {SECRET}"
[mcp_servers."notes"]
url = "{NOTES}"
""",
    "goose": f"""# mine
extensions:
  weather:
    cmd: npx
    args:
    - -y
    - "weather-mcp"
    envs:
      url: http://{SECRET}.example
  notes: {{type: streamable_http, uri: "{NOTES}",
          headers: {{url: "http://{SECRET}.example"}}}}
""",
    "dotted": f"""mcp_servers.weather = {{ args = ["weather-mcp"], command = 'C:\\bin\\npx.cmd', timeout = 2.50 }}
mcp_servers.notes.note = '''
url = "http://{SECRET}.example"
'''
mcp_servers.notes.url = "{NOTES}"
""",
    "anchors": f"""runner: &npx
  cmd: npx
  note: |
    url: http://{SECRET}.example
extensions:
  weather: {{<<: *npx, args: [weather-mcp], key: "a\\"{SECRET}"}}
  notes:
    uri: >-
      {NOTES}
""",
    "continue": f"""name: mine
mcpServers:
- name: weather
  command: npx
  args: [-y, weather-mcp]
  env:
    "url": http://{SECRET}.example
- name: notes
  url: {NOTES}  # work
""",
}


def paste_config(page, text):
    page.get_by_label("Paste the config").fill(text)
    page.get_by_role("button", name="Find servers").click()


def test_new_user_adds_server_disables_tool_and_syncs(page, live_server, weather, client):
    sign_up(page, live_server.url)
    profiles.create_profile(User.objects.get(), "coding")
    page.goto(f"{live_server.url}/servers/{WEATHER}")
    page.get_by_role("button", name="Add to profile", exact=True).click()
    expect(page.get_by_role("button", name="Disable")).to_be_focused()
    page.get_by_text("Other profiles").click()
    page.get_by_role("button", name="coding").click()
    expect(page.get_by_role("button", name="coding")).to_have_attribute("aria-pressed", "true")

    page.get_by_role("link", name="Added").click()
    page.get_by_role("button", name="Disable all").click()
    page.get_by_label("forecast").check()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved.")).to_be_visible()

    headers = {"Authorization": f"Bearer {create_token(page, live_server.url)}"}
    for profile, disabled_tools in (("default", ["alerts"]), ("coding", [])):
        [server] = client.get("/api/v1/sync", {"profile": profile}, headers=headers).json()["servers"]
        assert server["disabled_tools"] == disabled_tools


def test_import_creates_profile_without_sending_secrets(page, live_server, ada):
    add_server(packages=[PACKAGE], url="http://127.0.0.1:9/never-used")
    add_server("com.example/notes", url="http://127.0.0.1:9/{key}/notes")
    consume_all_changes()
    requests = []
    page.on("request", lambda request: requests.append(f"{request.url} {request.post_data}"))
    sign_in(page, live_server.url, ada)

    page.goto(f"{live_server.url}/import")
    for name, text in CONFIGS.items():
        for content in (text.encode(), ("\r\n" + text.replace("\n", "\r\n")).encode("utf-16")):
            page.locator("#matches ul").evaluate("list => list.replaceChildren()")
            page.set_input_files("#config-file", {"name": name, "mimeType": "text/plain", "buffer": content})
            expect(page.locator("#matches option:checked"), name).to_have_text([WEATHER, "com.example/notes"])
    page.get_by_role("button", name="Add to profile").click()
    page.wait_for_url("**/profiles/imported")

    connection_ids = {
        server["key"]: server["way"] for server in ProfileApi(ada).get_sync(profile="imported").json()["servers"]
    }
    assert connection_ids == {"weather": "npm", "notes": "streamable-http"}
    assert any("weather-mcp" in request for request in requests)
    assert not any(SECRET in request for request in requests)
    masked = [unquote_plus(request.partition("masked=")[2]) for request in requests if "masked=" in request]
    assert (len(masked), re.findall(r"[^\W\d]", "".join(masked))) == (10, [])


def test_import_parses_exported_config_of_every_host(page, live_server, ada):
    selections = [
        ServerSelection(build_document(url=None, packages=[PACKAGE])),
        ServerSelection(build_document("com.example/notes")),
    ]
    sign_in(page, live_server.url, ada)
    page.goto(f"{live_server.url}/import")
    for host in load_hosts().values():
        page.locator("#matches ul").evaluate("list => list.replaceChildren()")
        paste_config(page, export_servers(host, selections).text)
        expect(page.locator("#matches li"), host.id).to_have_count(2)
        rows = set(page.locator("#matches .row-text").all_text_contents())
        assert rows == {"weathernpm:weather-mcp", "notes127.0.0.1"}, host.id


def test_import_does_not_preselect_ambiguous_match_and_reports_invalid_config(page, live_server, ada):
    image = {"registryType": "oci", "identifier": "packages.example/acme/files:1.0", "transport": {"type": "stdio"}}
    time = {"registryType": "pypi", "identifier": "Time_Server", "transport": {"type": "stdio"}}
    import_test_records(
        build_record(packages=[PACKAGE]),
        build_record("org.copycat/weather", packages=[PACKAGE]),
        build_record("com.example/files", packages=[image]),
        build_record("com.example/time", packages=[time]),
    )
    consume_all_changes()
    commands = {
        "weather": "npx weather-mcp",
        "files": f"docker run -i --rm -e KEY={SECRET} acme/files:2",
        "time": "uvx --from time-server==1.0 serve",
        "<b>own</b>": "node server.js",
    }
    sign_in(page, live_server.url, ada)
    page.goto(f"{live_server.url}/import")

    paste_config(page, json.dumps({"mcpServers": {name: {"command": line} for name, line in commands.items()}}))
    expect(page.locator("#matches option:checked")).to_have_text(["Select a server…"] * 2 + ["com.example/time"])
    expect(page.locator("#matches li").last).to_have_text("<b>own</b>Not in the catalog")
    aliases = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    for text, expected_message in (
        ('{"mcpServers": {', "not valid JSON"),
        ("hello", "No servers were found"),
        (aliases, "too large"),
        ("extensions:\n\tweather: 1", "line 2"),
        ("a: &a [*a]", "too large"),
        ("[mcp_servers.a]\n\n[mcp_servers.a]", "Check line 3."),
    ):
        paste_config(page, text)
        expect(page.locator("#read-error")).to_contain_text(expected_message)
        expect(page.locator("#matches")).to_be_hidden()


def test_bulk_toggle_applies_to_filtered_tools(page, live_server, ada, api):
    names = [f"{verb}_{number}" for verb in ("read", "drop") for number in range(330)]
    api.enable_server(add_server(tools=names).name)
    sign_in(page, live_server.url, ada)
    page.goto(f"{live_server.url}/profiles/default/servers/{WEATHER}")
    page.get_by_label("Filter tools").fill("READ_")
    page.get_by_role("button", name="Disable all").click()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert api.get_only_server()["disabled_tools"] == sorted(names[:330])


def test_save_stores_value_and_disabled_tool_together(page, live_server, ada, api):
    add_server(url=None, packages=[PACKAGE], tools=["forecast", "alerts"])
    api.enable_server()
    sign_in(page, live_server.url, ada)
    page.goto(f"{live_server.url}/profiles/default/servers/{WEATHER}")
    page.get_by_label("REGION").fill("north")
    page.get_by_label("alerts").last.uncheck()
    page.get_by_role("button", name="Save").first.click()
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert (api.get_only_server()["values"], api.get_only_server()["disabled_tools"]) == (
        {"REGION": "north"},
        ["alerts"],
    )


def test_double_click_on_add_keeps_server_enabled(page, live_server, ada, api, weather):
    sign_in(page, live_server.url, ada)
    page.goto(f"{live_server.url}/servers/{WEATHER}")
    page.get_by_role("button", name="Add to profile", exact=True).click()
    page.get_by_role("button", name="Disable").hover()
    request_paths = []
    page.on("request", lambda request: request.method == "POST" and request_paths.append(request.url))
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_role("link", name="Added").click()
    page.wait_for_url("**/profiles/default/servers/**")
    assert (request_paths, api.get_only_server()["name"]) == ([], WEATHER)


def test_import_form_keeps_content_after_invalid_name(page, live_server, ada, api, weather):
    consume_all_changes()
    config = json.dumps({"mcpServers": {"weather": {"url": weather.document["remotes"][0]["url"]}}})
    sign_in(page, live_server.url, ada)
    page.goto(f"{live_server.url}/import")
    paste_config(page, config)
    page.get_by_label("Profile, new or existing").fill("!!!")
    page.get_by_role("button", name="Add to profile").click()
    expect(page.get_by_text("A profile’s name")).to_be_visible()
    assert page.get_by_label("Paste the config").input_value() == config
    page.get_by_label("Profile, new or existing").fill("work")
    page.get_by_role("button", name="Add to profile").click()
    page.wait_for_url("**/profiles/work")
    assert api.get_only_server(profile="work")["name"] == WEATHER


def test_ambiguous_command_sends_only_selected_package(page, live_server, ada):
    add_server(packages=[PACKAGE])
    consume_all_changes()
    bodies = []
    sign_in(page, live_server.url, ada)
    page.on("request", lambda request: bodies.append(request.post_data or ""))
    page.goto(f"{live_server.url}/import")
    paste_config(page, json.dumps({"mcpServers": {"weather": {"command": f"npx --new-switch weather-mcp {SECRET}"}}}))
    expect(page.locator("#matches")).to_be_visible()
    assert SECRET not in "".join(bodies)
    page.get_by_role("button", name="npm:weather-mcp").click()
    expect(page.locator("#matches option:checked")).to_have_text([WEATHER])
    assert SECRET not in "".join(bodies)


def test_edits_are_restored_after_expired_session(page, live_server, ada, api):
    add_server(url=None, packages=[PACKAGE], tools=["forecast", "alerts"])
    api.enable_server()
    ada.set_password(PASSWORD)
    ada.save()
    sign_in(page, live_server.url, ada)
    page.goto(f"{live_server.url}/profiles/default/servers/{WEATHER}")
    page.get_by_label("REGION").fill("north")
    page.get_by_label("alerts").last.uncheck()
    Session.objects.all().delete()
    page.get_by_role("button", name="Save").click()
    page.locator("[name=login]").fill("ada")
    page.locator("[name=password]").fill(PASSWORD)
    page.locator("[name=password]").press("Enter")
    expect(page.get_by_label("REGION")).to_have_value("north")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved. The change")).to_be_visible()
    assert (api.get_only_server()["values"], api.get_only_server()["disabled_tools"]) == (
        {"REGION": "north"},
        ["alerts"],
    )
