import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django.db import connection
from django.utils import timezone

from marketplace.accounts.models import Token
from marketplace.profiles.models import Profile, ProfileServer
from marketplace.profiles.services import profiles
from registry.catalog.models import Server
from registry.catalog.services.metadata import update_metadata
from registry.monitor.models import Endpoint
from tests.marketplace.accounts.support import make_user
from tests.marketplace.profiles.support import PACKAGE, WEATHER, ProfileApi
from tests.support.catalog import add_server, build_record, import_test_records


def test_enable_and_disable_are_idempotent(api, weather):
    assert [api.enable_server().status_code, api.enable_server("com.example%2Fweather").status_code] == [201, 200]
    response = api.get_sync().json()
    assert response["profile"] == {"name": "default", "url": "http://testserver/profiles/default"}
    assert response["count"] == 1
    assert response["servers"] == [
        {
            "name": WEATHER,
            "key": "weather",
            "title": "weather",
            "version": "1.0.0",
            "status": "unknown",
            "server": weather.document,
            "way": "",
            "values": {},
            "disabled_tools": [],
            "paused": False,
            "pause_reason": "",
            "snapshot": weather.snapshot.digest,
            "imported": True,
            "pending": None,
        }
    ]

    assert [api.disable_server().status_code, api.disable_server().status_code] == [204, 204]
    assert api.get_sync().json()["servers"] == []


def test_enable_creates_profile_only_on_success(api, weather):
    assert api.enable_server("com.example/absent", profile="typo").status_code == 404
    assert api.enable_server(profile="typo", way="absent").status_code == 400
    assert api.enable_server(profile="My Work").status_code == 201

    assert [profile["name"] for profile in api.send_request("GET", "profiles").json()["results"]] == [
        "default",
        "my-work",
    ]
    assert api.get_only_server(profile="my-work")["name"] == WEATHER
    response = api.get_sync(profile="typo")
    assert (response.status_code, "default, my-work" in response.json()["error"]) == (404, True)


def test_profile_create_update_delete(api, weather):
    assert api.send_request("POST", "profiles", {"name": "研究"}).status_code == 201
    assert "already have" in api.send_request("POST", "profiles", {"name": "研究"}).json()["error"]
    api.enable_server(profile="研究")
    changed = api.send_request("PATCH", "profiles/研究", {"name": "Research", "pause_when_down": True}).json()
    assert changed == {
        "name": "research",
        "description": "",
        "pause_when_down": True,
        "shared": False,
        "servers": [WEATHER],
    }
    assert api.send_request("PATCH", "profiles/research", {"name": "default"}).status_code == 400
    assert api.send_request("DELETE", "profiles/default").status_code == 400
    assert api.send_request("DELETE", "profiles/research").status_code == 204
    assert not ProfileServer.objects.exists()


def test_servers_with_same_short_name_get_stable_unique_keys(api, weather):
    other = add_server("org.other/weather").name
    api.enable_server()
    assert api.enable_server(other).json()["key"] == "other-weather"
    api.disable_server()
    assert api.get_only_server()["key"] == "other-weather"


def test_settings_apply_to_host_config_and_omitted_fields_are_kept(api):
    add_server(packages=[PACKAGE], tools=["forecast", "alerts"])
    api.enable_server(way="npm", values={"REGION": " north ", "UNITS": ""})
    api.enable_server(disabled_tools=["alerts", "odd\0name"])
    assert api.get_only_server()["disabled_tools"] == ["alerts", "odd\0name"]
    api.enable_server(disabled_tools=["alerts"])

    entry = json.loads(api.get_sync(host="roo-code").json()["config"])["mcpServers"]["weather"]
    assert (entry["args"][-1], entry["env"]["REGION"]) == ("weather-mcp@1.0.0", "north")
    assert entry["disabledTools"] == ["alerts"]
    assert api.enable_server(way="streamable-http").json()["values"] == {}


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ({"way": "npm", "values": {"WEATHER_KEY": "hunter2"}}, "is a secret"),
        ({"way": "npm", "values": {"REGION": "postgres://ada:hunter2@db.example/x"}}, "may contain a secret"),
        ({"way": "npm", "values": {"REGION": "Server=db;Password=hunter2"}}, "may contain a secret"),
        ({"way": "npm", "values": {"REGION": "hunter2" + "9fA3" * 6}}, "may contain a secret"),
        ({"way": "npm", "values": {"LICENCE": "hunter2"}}, "may contain a secret"),
        ({"way": "npm", "values": {"OTHER": "hunter2"}}, "has no input"),
        ({"way": "npm", "values": {"UNITS": "hunter2"}}, "must be one of"),
        ({"way": "npm", "values": {"REGION": "x" * 4001}}, "longer than"),
        ({"way": "npm", "values": {"REGION": "a\0b"}}, "Null"),
        ({"way": "pypi"}, "no connection option"),
        ({"disabledTools": ["alerts"]}, "accepts only"),
        ({"disabled_tools": "alerts"}, "list"),
        (["alerts"], "dictionary"),
    ],
)
def test_invalid_settings_are_rejected_atomically(api, body, expected_message):
    add_server(packages=[PACKAGE])
    response = api.send_request("PUT", f"profiles/default/servers/{WEATHER}", body)
    assert response.status_code == 400
    assert expected_message in response.json()["error"]
    assert "hunter2" not in response.text
    assert not ProfileServer.objects.exists()


@pytest.mark.parametrize("query", [{"profile": "a\0b"}, {"profile": "x" * 5000}, {"host": "nobody\0"}])
def test_invalid_sync_query_returns_error_message(api, query):
    assert api.get_sync(**query).json()["error"]


def test_hidden_server_cannot_be_enabled(api, weather):
    update_metadata(weather, hidden=True)
    assert api.enable_server().status_code == 404


def test_sync_skips_server_without_connection_option(api, weather):
    api.enable_server()
    api.enable_server(add_server("com.example/nothing", url=None).name)
    response = api.get_sync(host="cursor").json()
    assert list(json.loads(response["config"])["mcpServers"]) == ["weather"]
    assert "nothing to run" in response["skipped"]["com.example/nothing"]


def test_pause_when_down_omits_server_until_it_is_up(api, weather):
    api.enable_server()
    Endpoint.objects.update(status="down")
    assert not api.get_only_server()["paused"]
    api.send_request("PATCH", "profiles/default", {"pause_when_down": True})
    assert api.get_only_server()["paused"]
    assert "weather" not in api.get_sync(host="cursor").json()["config"]
    Endpoint.objects.update(status="up")
    assert not api.get_only_server()["paused"]


def test_etag_changes_with_every_response_change(api, weather):
    steps = [
        api.enable_server,
        lambda: api.enable_server(disabled_tools=["alerts"]),
        lambda: Endpoint.objects.update(status="down"),
        lambda: api.send_request("PATCH", "profiles/default", {"pause_when_down": True}),
        lambda: import_test_records(build_record(version="2.0.0")),
        lambda: api.approve_change(api.get_only_server()["pending"]["id"]),
        lambda: update_metadata(weather, hidden=True),
        api.disable_server,
    ]
    for step in steps:
        etag = api.get_sync()["ETag"]
        assert api.get_sync(etag).status_code == api.get_sync(f"W/{etag}").status_code == 304
        assert api.get_sync(etag, host="zed").status_code == api.get_sync(etag, listings=1).status_code == 200
        step()
        assert api.get_sync(etag).status_code == 200


@pytest.mark.slow
def test_sync_query_count_is_constant_for_200_servers(api, ada, django_assert_num_queries):
    import_test_records(*(build_record(f"com.example/s{index}", tools=[f"t{index}"]) for index in range(200)))
    profiles.enable_servers(ada, "default", dict.fromkeys(Server.objects.all(), ""))
    api.get_sync()

    with django_assert_num_queries(4):
        response = api.get_sync(listings=1, host="goose")
    assert response.json()["servers"][0]["listing"]["tools"] == [{"name": "t0"}]
    assert response["Cache-Control"] == "private, no-cache"
    with django_assert_num_queries(3):
        assert api.get_sync(response["ETag"], listings=1, host="goose").status_code == 304


def test_token_scopes_restrict_endpoints(ada, api, weather):
    api.enable_server()
    reader, publisher = ProfileApi(ada, "read"), ProfileApi(ada, "publish")

    assert reader.send_request("GET", "profiles/default").status_code == 200
    assert publisher.send_request("GET", "profiles/default").status_code == 403
    for scoped_api in (reader, publisher):
        responses = [
            scoped_api.get_sync(),
            scoped_api.enable_server(),
            scoped_api.disable_server(),
            scoped_api.approve_change("x"),
        ]
        assert {response.status_code for response in responses} == {403}
    assert "“sync” scope" in reader.get_sync().json()["error"]


def test_user_cannot_access_profile_of_another_user(api, weather):
    api.enable_server(profile="work")
    api.enable_server()
    import_test_records(build_record(version="2.0.0"))
    before, bob = api.get_sync(profile="work"), ProfileApi(make_user("bob"))

    attempts = [
        bob.get_sync(before["ETag"], profile="work"),
        bob.send_request("GET", f"profiles/work/servers/{WEATHER}"),
        bob.send_request("PATCH", "profiles/work", {"description": "mine"}),
        bob.send_request("DELETE", "profiles/work"),
        bob.disable_server(profile="work"),
        bob.approve_change(api.get_only_server()["pending"]["id"]),
    ]
    assert {attempt.status_code for attempt in attempts} == {404}
    assert bob.get_sync().json()["servers"] == []
    bob.enable_server(profile="work", disabled_tools=["alerts"])
    bob.disable_server()
    assert api.get_sync(before["ETag"], profile="work").status_code == 304
    assert api.get_only_server()["pending"]


def test_profile_and_server_counts_are_limited(api, weather, monkeypatch):
    monkeypatch.setattr(profiles, "MAX_PROFILES", 1)
    monkeypatch.setattr(profiles, "MAX_SERVERS", 1)
    api.enable_server()
    assert "at most 1 servers" in api.enable_server(add_server("com.example/other").name).json()["error"]
    assert "at most 1 profiles" in api.enable_server(profile="second").json()["error"]
    assert Profile.objects.count() == 1


@pytest.mark.django_db(transaction=True)
def test_concurrent_enables_in_new_profile_get_unique_keys(ada):
    names = [f"org.owner{index}/weather" for index in range(4)]
    import_test_records(*map(build_record, names))
    calls = [(ProfileApi(ada), name) for name in names * 2]

    def enable_server(api, name):
        try:
            return api.enable_server(name, profile="new").status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as executor:
        assert sorted(executor.map(enable_server, *zip(*calls, strict=True))) == [200] * 4 + [201] * 4
    assert len({server["key"] for server in ProfileApi(ada).get_sync(profile="new").json()["servers"]}) == 4


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("resource", ["profiles", "implicit profiles", "servers"])
def test_limits_apply_under_concurrent_requests(ada, monkeypatch, resource):
    monkeypatch.setattr(profiles, "MAX_PROFILES", 3)
    monkeypatch.setattr(profiles, "MAX_SERVERS", 3)
    import_test_records(*(build_record(f"com.example/s{index}") for index in range(8)))
    clients, barrier = [ProfileApi(ada) for _ in range(8)], Barrier(8)

    def send_request(index):
        try:
            connection.ensure_connection()
            barrier.wait()
            if resource == "profiles":
                return clients[index].send_request("POST", "profiles", {"name": f"p{index}"}).status_code
            profile = "default" if resource == "servers" else f"p{index}"
            return clients[index].enable_server(f"com.example/s{index}", profile).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as executor:
        assert set(executor.map(send_request, range(8))) == {201, 400}
    clients[0].get_sync()
    assert (ProfileServer if resource == "servers" else Profile).objects.count() == 3


@pytest.mark.parametrize("name", ["C++", "C#", "c.", "c/"])
def test_profile_name_with_punctuation_is_rejected_and_not_normalized(api, weather, name):
    api.send_request("POST", "profiles", {"name": "c"})
    assert f"“{name[1]}”" in api.send_request("POST", "profiles", {"name": name}).json()["error"]
    assert api.get_sync(profile=name).status_code == 404


def test_profile_names_differing_in_combining_mark_are_distinct(api):
    assert [api.send_request("POST", "profiles", {"name": name}).json().get("name") for name in ("काम", "कम")] == [
        "काम",
        "कम",
    ]


def test_only_repeated_input_accepts_list(api):
    directory = {"type": "positional", "valueHint": "directory", "isRepeated": True}
    add_server(url=None, packages=[PACKAGE | {"packageArguments": [directory]}])
    assert api.enable_server(values={"directory": ["/a", " /b"]}).json().get("values") == {"directory": ["/a", "/b"]}
    import_test_records(build_record(version="2.0.0", url=None, packages=[PACKAGE | {"packageArguments": [directory]}]))
    api.approve_change(api.get_only_server()["pending"]["id"])
    assert json.loads(api.get_sync(host="cursor").json()["config"])["mcpServers"]["weather"]["args"][-2:] == [
        "/a",
        "/b",
    ]
    assert "takes one value" in api.enable_server(values={"REGION": ["north", "south"]}).json()["error"]


def test_sync_reports_token_expiry(api):
    assert "Plaza-Token-Expires" not in api.get_sync()
    expires_at = timezone.now() + timedelta(days=3)
    Token.objects.update(expires_at=expires_at)
    response = api.get_sync()
    assert (
        response["Plaza-Token-Expires"]
        == api.get_sync(response["ETag"])["Plaza-Token-Expires"]
        == expires_at.isoformat()
    )
