"""The form of one server in a profile, and the "Add to profile" button with the install panel's fields."""

import re

import pytest

from marketplace.profiles.models import ProfileServer
from registry.monitor.models import Endpoint
from tests.marketplace.profiles.support import PACKAGE, WEATHER, read_form, record_snapshot
from tests.support.catalog import add_server, build_record, import_test_records

ENTRY = f"/profiles/default/servers/{WEATHER}"
HTMX = {"HX-Request": "true"}
DIRECTORY = {"type": "positional", "valueHint": "directory", "isRepeated": True, "isRequired": True}


@pytest.fixture
def server(api):
    server = add_server(packages=[PACKAGE])
    record_snapshot(server, "forecast", "alerts")
    api.enable_server(way="npm")
    return server


@pytest.fixture
def save(user_client):
    return lambda changes, path=ENTRY: user_client.post(path, read_form(user_client.get(path)) | changes, follow=True)


def get_settings(api):
    entry = api.get_only_server()
    return entry["way"], entry["values"], entry["disabled_tools"]


def test_stale_form_keeps_concurrent_edits(api, user_client, server, save):
    second_tab = read_form(user_client.get(ENTRY))
    save({"value-0": "north", "on": ["0"]})
    user_client.post(ENTRY, second_tab | {"value-1": "metric", "on": ["1"]})
    assert get_settings(api) == ("npm", {"REGION": "north", "UNITS": "metric"}, ["alerts", "forecast"])


def test_stale_form_keeps_option_and_rejects_inapplicable_value(api, user_client, server):
    second_tab = read_form(user_client.get(ENTRY))
    api.enable_server(way="streamable-http")
    assert "has no input named “REGION”" in user_client.post(ENTRY, second_tab | {"value-0": "north"}).text
    user_client.post(ENTRY, second_tab | {"on": ["0"]})
    assert get_settings(api) == ("streamable-http", {}, ["alerts"])


def test_form_for_older_snapshot_toggles_rendered_tools(api, user_client, server):
    form = read_form(user_client.get(ENTRY))
    record_snapshot(server, "delete_all", "forecast", "alerts")
    api.approve_change(api.get_only_server()["pending"]["id"])
    user_client.post(ENTRY, form | {"on": ["1"]})
    assert api.get_only_server()["disabled_tools"] == ["forecast"]


def test_option_of_older_release_is_rejected(api, user_client, server):
    form = read_form(user_client.get(ENTRY))
    import_test_records(build_record(version="2.0.0", url="http://127.0.0.1:9/elsewhere", packages=[PACKAGE]))
    api.approve_change(api.get_only_server()["pending"]["id"])
    assert "Nothing was saved" in user_client.post(ENTRY, form | {"way": "streamable-http"}).text
    assert api.get_only_server()["way"] == "npm"


def test_rejected_form_preserves_edits_and_saves_nothing(api, user_client, server, save):
    response = save({"value-0": "postgres://ada:x@db/x", "value-1": "metric", "on": ["0"]})
    assert "may contain a secret" in response.text
    assert get_settings(api) == ("npm", {}, [])
    form = read_form(response)
    assert form["value-0"] == ["postgres://ada:x@db/x"]
    user_client.post(ENTRY, form | {"value-0": "north"})
    assert get_settings(api) == ("npm", {"REGION": "north", "UNITS": "metric"}, ["alerts"])


def test_edits_are_saved_for_disabled_server(api, user_client, server):
    form = read_form(user_client.get(ENTRY))
    api.disable_server()
    assert "This server is disabled" in user_client.post(ENTRY, form | {"value-0": "north"}, follow=True).text
    assert ProfileServer.including_disabled.get().endpoint is None
    assert api.enable_server().json()["values"] == {"REGION": "north"}


@pytest.mark.parametrize("baseline", ["", "[]", '{"release_id": 1, "option_id": "npm", "values": [1]}', "[" * 100_000])
def test_malformed_baseline_saves_nothing(api, server, save, baseline):
    assert "Nothing was saved" in save({"baseline": baseline, "on": []}).text
    assert get_settings(api) == ("npm", {}, [])


def test_option_label_shows_target_and_status(user_client, server):
    Endpoint.objects.filter(kind="remote").update(status="down")
    labels = re.findall(r'<input type="radio" name="way".*?</label>', user_client.get(ENTRY).text, re.DOTALL)
    assert [("http://127.0.0.1:9" in label, "status-down" in label, "weather-mcp" in label) for label in labels] == [
        (True, True, False),
        (False, False, True),
    ]


def test_changing_option_reports_removed_values(api, server, save):
    api.enable_server(values={"REGION": "north"})
    assert "they were removed: REGION" in save({"way": "streamable-http"}).text
    assert ProfileServer.objects.get().endpoint.is_remote


def test_save_keeps_disabled_tools_that_are_not_rendered(api, server, save):
    api.enable_server(disabled_tools=["forecast", "retired"])
    save({"on": ["0"]})
    assert api.get_only_server()["disabled_tools"] == ["alerts", "retired"]


def test_tools_and_inputs_are_paginated(api, save):
    package = PACKAGE | {"environmentVariables": [{"name": f"V{index}_PATH"} for index in range(1100)]}
    add_server(url=None, packages=[package], tools=[f"t{index:04}" for index in range(1002)])
    api.enable_server()
    save({"value-0": "/a"})
    save({"value-0": "/b", "on": list(range(151))}, f"{ENTRY}?page=2")
    assert get_settings(api) == ("", {"V0_PATH": "/a", "V100_PATH": "/b"}, ["t1001"])


def test_unknown_tools_are_disabled_by_name(api, save):
    add_server()
    api.enable_server(disabled_tools=["old", " padded "])
    save({"names": " drop_table\r\n\r\nrun\r\n padded \r\n"})
    assert api.get_only_server()["disabled_tools"] == [" padded ", "drop_table", "run"]


def test_disables_new_tools_can_be_cleared(api, user_client, server, save):
    save({"on": []})
    form = read_form(user_client.get(ENTRY))
    del form["disables_new_tools"]
    user_client.post(ENTRY, form)
    record_snapshot(server, "forecast", "alerts", "erase")
    assert api.approve_change(api.get_only_server()["pending"]["id"]).json()["disabled_tools"] == ["alerts", "forecast"]


def test_form_omits_inputs_that_may_be_secret(api, user_client, save):
    add_server(packages=[PACKAGE])
    api.enable_server()
    assert [field.label for field in user_client.get(f"{ENTRY}?way=npm").context["form"]] == ["REGION", "UNITS"]
    save({"value-0": "north", "value-2": "hunter2", "value-3": "hunter2"}, f"{ENTRY}?way=npm")
    assert get_settings(api) == ("npm", {"REGION": "north"}, [])


def test_stored_values_that_fail_current_validation_are_kept_until_cleared(api, server, save):
    stored = {"REGION": "zone=north", "LICENCE": "site"}
    ProfileServer.objects.update(values=stored)
    import_test_records(build_record(version="2.0.0", packages=[PACKAGE]))
    assert api.approve_change(api.get_only_server()["pending"]["id"]).json()["values"] == stored
    assert api.enable_server(values=stored | {"UNITS": "metric"}).status_code == 200
    assert api.enable_server(values=stored | {"LICENCE": "hunter2"}).status_code == 400
    save({"value-1": ""})
    assert api.get_only_server()["values"] == stored
    save({"value-1": "metric", "value-2": ""})
    assert api.get_only_server()["values"] == {"REGION": "zone=north", "UNITS": "metric"}


def test_input_is_labelled_required_or_optional(api, user_client):
    add_server(url=None, packages=[PACKAGE | {"packageArguments": [DIRECTORY]}])
    api.enable_server()
    labels = dict(re.findall(r'<label for="id_value-\d+">(\w+)(.*?)</label>', user_client.get(ENTRY).text))
    assert (labels["directory"], "(optional)" in labels["REGION"]) == (" (required)", True)


def test_repeated_input_takes_one_value_per_line(api, user_client, save):
    add_server(url=None, packages=[PACKAGE | {"packageArguments": [DIRECTORY], "environmentVariables": []}])
    api.enable_server()
    assert read_form(save({"value-0": "/a\r\n\r\n/b c\r\n"}))["value-0"] == ["/a\r\n/b c"]
    assert api.get_only_server()["values"] == {"directory": ["/a", "/b c"]}


def test_add_button_stores_option_and_values_of_install_panel(api, user_client):
    add_server(packages=[PACKAGE | {"packageArguments": [DIRECTORY]}])
    user_client.post(f"{ENTRY}/enable", {"way": "npm", "value.REGION": "north", "value.directory": ["/a", "/b"]})
    assert get_settings(api) == ("npm", {"REGION": "north", "directory": ["/a", "/b"]}, [])


def test_add_button_shows_validation_error(api, user_client):
    add_server(packages=[PACKAGE])
    response = user_client.post(f"{ENTRY}/enable", {"way": "npm", "value.UNITS": "other"}, headers=HTMX)
    assert ("must be one of" in response.text, "Added" in response.text) == (True, False)
    assert api.get_sync().json()["servers"] == []


def test_panel_selection_without_values_keeps_restored_pin(api, user_client, server):
    api.enable_server(values={"REGION": "north"})
    api.disable_server()
    assert "your saved settings" in user_client.post(f"{ENTRY}/enable", {"way": "streamable-http"}, headers=HTMX).text
    assert get_settings(api) == ("npm", {"REGION": "north"}, [])
    api.disable_server()
    user_client.post(f"{ENTRY}/enable", {"way": "npm", "value.UNITS": "metric"})
    assert get_settings(api) == ("npm", {"REGION": "north", "UNITS": "metric"}, [])


def test_add_button_rejects_option_of_outdated_release(api, user_client, weather):
    form = read_form(user_client.get(f"/servers/{WEATHER}"), "release") | {"way": "streamable-http"}
    import_test_records(build_record(version="2.0.0", url="http://127.0.0.1:9/elsewhere"))
    assert "Reload the page" in user_client.post(f"{ENTRY}/enable", form, headers=HTMX).text
    assert api.get_sync().json()["servers"] == []
