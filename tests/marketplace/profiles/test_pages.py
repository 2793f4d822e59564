import base64
import json
import re
from urllib.parse import unquote

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from marketplace.profiles.models import Profile, ProfileServer
from marketplace.profiles.services import popularity, profiles
from registry.analysis.token_count import estimate_tool_tokens
from registry.catalog.models import Server
from registry.catalog.services.metadata import update_metadata
from registry.monitor.models import Endpoint
from registry.monitor.services.endpoints import consume_all_changes
from tests.marketplace.accounts.support import make_user, make_user_client
from tests.marketplace.mcp_server.test_tools import call_tool
from tests.marketplace.profiles.support import PACKAGE, WEATHER, ProfileApi, read_form, record_snapshot
from tests.support.catalog import add_server, build_record, import_test_records

ENTRY = f"/profiles/default/servers/{WEATHER}"


def test_add_button_works_without_javascript_and_redirects_locally(api, user_client, weather):
    assert user_client.post(f"{ENTRY}/enable", {"next": f"/servers/{WEATHER}"})["Location"] == f"/servers/{WEATHER}"
    assert api.get_only_server()["name"] == WEATHER
    assert user_client.post(f"{ENTRY}/disable", {"next": "//elsewhere.example"})["Location"] == "/profiles/default"
    assert user_client.get(f"{ENTRY}/enable").status_code == 405
    assert not ProfileServer.objects.exists()


def test_htmx_request_with_expired_session_refreshes_page(client, weather):
    assert client.post(f"{ENTRY}/enable", headers={"HX-Request": "true"})["HX-Refresh"] == "true"


@pytest.mark.parametrize(
    ("connection_id", "latest", "status"),
    [
        ("", {"packages": [PACKAGE | {"version": "2.0.0"}]}, "down"),
        ("", {"url": "http://127.0.0.1:9/new", "packages": [PACKAGE]}, "unknown"),
        ("npm", {"url": "http://127.0.0.1:9/new", "packages": [PACKAGE]}, "down"),
        ("npm", {"packages": [PACKAGE | {"version": "2.0.0"}]}, "unknown"),
    ],
)
def test_entry_status_is_that_of_pinned_url_or_package_version(api, user_client, connection_id, latest, status):
    add_server(packages=[PACKAGE])
    api.enable_server(way=connection_id)
    Profile.objects.update(pause_when_down=True)
    import_test_records(build_record(version="2.0.0", **latest))
    consume_all_changes()
    Endpoint.objects.filter(is_current=True).update(status="down")
    assert (api.get_only_server()["status"], api.get_only_server()["paused"]) == (status, status == "down")
    assert ("status-unknown" in user_client.get("/profiles/default").text) == (status == "unknown")


def test_cost_and_collisions_count_only_enabled_tools(api, user_client):
    large, search = ({"name": name, "inputSchema": {}} for name in ("large", "search"))
    large["description"] = "Many words. " * 50
    api.enable_server(add_server(tools=[large, search]).name)
    api.enable_server(add_server("com.example/notes", tools=[search]).name)
    api.enable_server(add_server("com.example/unlisted").name)

    cost = user_client.get("/profiles/default").context["cost"]
    assert cost.total == estimate_tool_tokens(large) + 2 * estimate_tool_tokens(search)
    assert (cost.largest_tools[0].name, cost.collisions, cost.unknown_count) == (
        "large",
        {"search": ["notes", "weather"]},
        1,
    )
    api.enable_server(disabled_tools=["large", "search"])
    cost = user_client.get("/profiles/default").context["cost"]
    assert (cost.total, cost.collisions) == (estimate_tool_tokens(search), {})


@pytest.mark.parametrize("path", ["/profiles", "/profiles/default"])
def test_page_query_count_is_independent_of_server_count(ada, user_client, path):
    def count_queries(size):
        import_test_records(*(build_record(f"com.example/s{index}", tools=[f"t{index}"]) for index in range(size)))
        profiles.enable_servers(ada, "default", dict.fromkeys(Server.objects.all(), ""))
        with CaptureQueriesContext(connection) as queries:
            assert user_client.get(path).status_code == 200
        return len(queries)

    assert count_queries(2) == count_queries(30)


def test_shared_profile_can_be_read_and_copied_until_link_is_revoked(client, api, user_client):
    add_server(packages=[PACKAGE], tools=["forecast", "alerts"])
    api.enable_server(way="npm", values={"REGION": "my-own-street"}, disabled_tools=["alerts"])
    hidden = add_server("com.example/hidden")
    api.enable_server(hidden.name)
    update_metadata(hidden, hidden=True)
    import_test_records(build_record(version="2.0.0"))
    user_client.post("/profiles/default/share", {"shared": "1"})
    link = f"/shared/{Profile.objects.get().share_key}"

    assert f"http://testserver{link}" in user_client.get("/profiles/default/settings").text
    page = client.get(link).text
    assert WEATHER in page
    assert link.replace("/shared/", "/r/") in page
    assert not any(private in page for private in ("my-own-street", hidden.name, "people.example"))
    assert client.post(link, {"name": "team"})["Location"].startswith("/accounts/login/")
    bob = make_user("bob")
    make_user_client(bob).post(link, {"name": "team"})
    copy = ProfileApi(bob).get_only_server(profile="team")
    assert (copy["version"], copy["way"], copy["values"], copy["disabled_tools"]) == ("1.0.0", "npm", {}, ["alerts"])

    user_client.post("/profiles/default/share")
    user_client.post("/profiles/default/share", {"shared": "1"})
    assert client.get(link).status_code == 404


def test_profile_pages_return_404_for_another_user(client, api, weather):
    api.enable_server(profile="work")
    before = api.get_sync(profile="work")["ETag"]
    bob = make_user_client(make_user("bob"))
    entry = f"/servers/{WEATHER}"
    actions = [f"{entry}/{action}" for action in ("enable", "disable", "remove", "approve")]

    for method, paths in [
        ("GET", ["", "/settings", "/export", "/gateway", entry]),
        ("POST", ["/settings", "/share", "/delete", entry, *actions]),
    ]:
        for path in paths:
            assert bob.generic(method, f"/profiles/work{path}").status_code == 404
    assert client.get("/profiles/work").status_code == 302
    assert "/profiles/work" not in bob.get("/profiles").text
    assert api.get_sync(before, profile="work").status_code == 304


def test_duplicate_profile_name_shows_error(api, user_client):
    user_client.post("/profiles", {"name": "Coding"})
    assert "already have" in user_client.post("/profiles", {"name": "coding "}).text
    assert "already have" in user_client.post("/profiles/coding/settings", {"name": "default"}).text
    assert user_client.post("/profiles/coding/settings", {"name": "Work"})["Location"] == "/profiles/work"


@pytest.mark.django_db(transaction=True)
def test_popularity_counts_distinct_users(api, weather):
    def get_popularity():
        return Server.objects.get().popularity

    bob = make_user("bob")
    api.enable_server()
    api.enable_server(profile="work")
    ProfileApi(bob).enable_server()
    assert get_popularity() == 2
    api.disable_server()
    assert get_popularity() == 2
    api.send_request("DELETE", "profiles/work")
    assert get_popularity() == 1
    bob.delete()
    popularity.reconcile_popularity()
    assert get_popularity() == 0


def parse_link_servers(page):
    [payload] = set(re.findall(r'cherrystudio://mcp/install\?servers=([^"]+)', page.text))
    return json.loads(base64.b64decode(unquote(payload)))["mcpServers"]


def test_cherry_studio_export_is_one_link(api, user_client, weather):
    hidden = add_server("com.example/hidden")
    for name in (WEATHER, add_server("com.example/notes").name, hidden.name):
        api.enable_server(name)
    update_metadata(hidden, hidden=True)

    page = user_client.get("/profiles/default/export?host=cherry-studio")
    assert list(parse_link_servers(page)) == ["notes", "weather"]
    assert "A moderator has hidden" in page.text


def test_gateway_is_one_link_for_host_without_config_file(user_client):
    entry = parse_link_servers(user_client.get("/profiles/default/gateway?host=cherry-studio"))["plaza"]
    assert [entry["command"], *entry["args"]] == ["plaza", "connect", "--profile", "default"]
    assert entry["env"] == {"PLAZA_URL": "http://testserver"}


def test_profile_page_marks_servers_not_ready_to_sync(api, user_client):
    package = PACKAGE | {"environmentVariables": [{"name": "ROOT", "isRequired": True}]}
    add_server("com.example/files", url=None, packages=[package])
    add_server("com.example/empty", url=None)
    for name in ("com.example/files", "com.example/empty"):
        api.enable_server(name)
    page = user_client.get("/profiles/default").text
    assert (page.count("Not ready to sync"), "A value is required for ROOT." in page) == (2, True)
    api.enable_server("com.example/files", values={"ROOT": "/srv"})
    assert user_client.get("/profiles/default").text.count("Not ready to sync") == 1


def test_cost_of_stub_tools_is_unknown(api, user_client, weather):
    api.enable_server()
    page = user_client.get("/profiles/default").text
    assert "2 tools enabled, unknown token cost" in page
    assert '<strong class="total">Unknown<' in page
    assert "tokens" not in user_client.get(ENTRY).text.partition('id="tools"')[2].partition("</form>")[0]

    tool = {"name": "search", "inputSchema": {}}
    api.enable_server(add_server("com.example/notes", tools=[tool]).name)
    page = user_client.get("/profiles/default").text
    assert f"≥ {estimate_tool_tokens(tool)}<" in page
    assert "the cost of 1 server is unknown" in page


def test_stored_tool_without_name_is_skipped(api, user_client, client):
    record_snapshot(add_server(), "forecast", {"na[credential]e": "alerts"})
    api.enable_server(disabled_tools=["forecast"])
    assert {user_client.get(path).status_code for path in (ENTRY, "/profiles/default", "/profiles/default/export")} == {
        200
    }
    assert len(call_tool(client, "get_server", name=WEATHER)["untrusted"]["tools"]) == 1


def test_stale_settings_form_keeps_concurrent_edits(api, user_client):
    api.send_request("POST", "profiles", {"name": "work"})
    first, second = (read_form(user_client.get("/profiles/work/settings"), "description") for _ in range(2))
    user_client.post("/profiles/work/settings", first | {"pause_when_down": "on"})
    user_client.post("/profiles/work/settings", second | {"description": "Mine"})
    profile = api.send_request("GET", "profiles/work").json()
    assert (profile["description"], profile["pause_when_down"]) == ("Mine", True)


def test_export_uses_run_command_for_host_without_tool_filter(api, user_client, weather):
    api.enable_server(profile="team", disabled_tools=["alerts"])
    expected = {
        "command": "plaza",
        "args": ["run", WEATHER, "--profile", "team"],
        "env": {"PLAZA_URL": "http://testserver"},
    }
    entry = json.loads(api.get_sync(profile="team", host="cursor").json()["config"])["mcpServers"]["weather"]
    assert expected.items() <= entry.items()
    assert (
        parse_link_servers(user_client.get("/profiles/team/export?host=cherry-studio"))["weather"]["args"]
        == expected["args"]
    )


def test_commands_on_profile_pages_include_profile_option(api, user_client):
    add_server(packages=[PACKAGE])
    api.enable_server(profile="team", way="npm")
    text = "".join(user_client.get(f"/profiles/team{path}").text for path in ("", f"/servers/{WEATHER}"))
    text += api.enable_server(profile="team", values={"WEATHER_KEY": "x"}).text
    commands = re.findall(r"plaza (?:sync|add)[^<”]*", text)
    assert commands
    assert all("--profile team" in command for command in commands)


def test_shared_profile_is_paginated(ada, client):
    import_test_records(*(build_record(f"com.example/s{index:03}") for index in range(101)))
    profile = profiles.enable_servers(ada, "default", dict.fromkeys(Server.objects.all(), ""))
    profiles.set_sharing(profile, True)
    responses = (client.get(f"/shared/{profile.share_key}{query}") for query in ("", "?page=2"))
    assert ["com.example/s100" in response.text for response in responses] == [False, True]
