import html
import json
import re
from dataclasses import replace

import pytest

from marketplace.publishing.services import releases as publishing
from marketplace.servers import services
from registry.catalog.models import Release, Server
from registry.catalog.services import releases
from registry.catalog.services.metadata import update_metadata
from tests.marketplace.publishing.support import (
    get_messages,
    open_draft,
    open_new_release,
    post_release,
    read_form,
    request_preview,
    submit_release,
)
from tests.mock_servers.runner import run_mock_servers
from tests.support.catalog import build_document

NAME, SECRET = "user.ada/rain", "ghp_" + "aB3d" * 9


def build_package(kind="npm", identifier="rain", **fields):
    return {"registryType": kind, "identifier": identifier, **fields, "transport": {"type": "stdio"}}


def get_previewed_document(response):
    return json.loads(html.unescape(re.search(r'id="stored-document".*?<code>(.*?)</code>', response.text, re.S)[1]))


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        (build_package(version="1.0.0"), build_package(version="1.1.0")),
        (build_package("oci", "acme/rain:v1.0.0"), build_package("oci", "acme/rain:v1.1.0")),
        (build_package(version="0.4.2"), build_package(version="0.4.2")),
        (build_package("oci", "acme/rain:latest"), build_package("oci", "acme/rain:latest")),
        (build_package("mcpb", version="1.0.0", fileSha256="a" * 64),) * 2,
    ],
    ids=["npm", "image", "independent", "named tag", "checksum"],
)
def test_package_version_follows_the_release_version(ada, before, expected):
    post_release(ada.auth_headers, build_document(NAME, url="", packages=[before]))
    values = open_new_release(ada, NAME) | {"version": "1.1.0"}
    preview = request_preview(ada, values)
    submit_release(ada, values)
    assert Server.objects.get().document == build_document(NAME, "1.1.0", url="", packages=[expected])
    assert get_previewed_document(preview) == Server.objects.get().document
    assert ("installs the same" in preview.text) == (before == expected)


def test_package_version_can_be_set_separately_and_is_checked_against_the_registry(ada, stub_responses):
    stub_responses["/npm/rain"] = {"versions": {"1.0.0": {"name": "rain"}, "1.0.5": {"name": "rain"}}}
    post_release(ada.auth_headers, build_document(NAME, url="", packages=[build_package(version="1.0.0")]))
    values = open_new_release(ada, NAME) | {"version": "1.1.0"}
    assert "does not list rain 1.1.0" in request_preview(ada, values).text
    assert "does not list" not in request_preview(ada, values, package_version="1.0.5").text
    assert list(request_preview(ada, values, package_version="^1").context["form"].errors) == ["package_version"]
    submit_release(ada, values, package_version="1.0.5")
    assert Server.objects.get().document["packages"] == [build_package(version="1.0.5")]


@pytest.mark.parametrize(("old", "new"), [("streamable-http", "sse"), ("sse", "streamable-http")])
def test_changed_address_is_stored_with_its_detected_transport(ada, old, new):
    post_release(ada.auth_headers, build_document(NAME, remotes=[{"type": old, "url": "http://127.0.0.1:9/old"}]))
    with run_mock_servers("old-sse" if new == "sse" else "modern") as mock_servers:
        url = mock_servers.expected[0]["url"]
        values = open_new_release(ada, NAME) | {"url": url}
        submit_release(ada, values)
        assert Server.objects.get().document["remotes"] == [{"type": new, "url": url}]
        preview = request_preview(ada, values, version="3.0.0")
        assert get_previewed_document(preview)["remotes"] == [{"type": new, "url": url}]
        preview = request_preview(ada, values, version="3.0.0", transport=old)
    assert get_previewed_document(preview)["remotes"] == [{"type": old, "url": url}]
    assert f"responded with the transport {new}" in preview.text


def test_new_release_clears_the_details_that_were_emptied(ada):
    post_release(ada.auth_headers, build_document(NAME))
    update_metadata(Server.objects.get(), readme="# Old", tags=["rain"], category="finance")
    submit_release(ada, open_new_release(ada, NAME), readme="", tags="", category="")
    assert Server.objects.values_list("version", "readme", "tags", "is_category_manual").get() == (
        "1.0.1",
        "",
        [],
        False,
    )


def test_new_release_keeps_details_that_changed_since_the_form_was_opened(ada):
    post_release(ada.auth_headers, build_document(NAME))
    update_metadata(Server.objects.get(), readme="Old text")
    values = open_new_release(ada, NAME)
    update_metadata(Server.objects.get(), readme="Newer text")
    response = submit_release(ada, values, readme="Typed text")
    assert (Release.objects.count(), "Newer text" in response.text) == (1, True)
    assert "Newer text" in request_preview(ada, values).text
    submit_release(ada, values, tags="rain")
    assert Server.objects.values_list("version", "readme", "tags").get() == ("1.0.1", "Newer text", ["rain"])


def test_renamed_new_release_copies_the_details(ada):
    post_release(ada.auth_headers, build_document(NAME))
    update_metadata(Server.objects.get(), readme="# Rain", tags=["rain"])
    submit_release(ada, open_new_release(ada, NAME), name="user.ada/snow")
    assert Server.objects.values_list("readme", "tags").get(name="user.ada/snow") == ("# Rain", ["rain"])


@pytest.mark.parametrize(
    ("version", "is_latest"), [("1.1", False), ("0.9.0", False), ("1.0.0+b", False), ("1.1.0", True)]
)
def test_preview_and_result_warn_when_release_is_not_latest(ada, version, is_latest):
    post_release(ada.auth_headers, build_document(NAME))
    values = open_new_release(ada, NAME) | {"version": version}
    assert ("not the latest" in request_preview(ada, values).text) != is_latest
    assert ("not the latest" in get_messages(submit_release(ada, values))) != is_latest
    assert (Server.objects.get().version == version) == is_latest


def test_new_release_suggests_an_unused_version_above_a_withdrawn_one(ada):
    for version in ("v1.0.0", "v1.0.1"):
        post_release(ada.auth_headers, build_document(NAME, version))
    releases.set_release_status(Server.objects.get(), "deleted", version="v1.0.1")
    assert open_new_release(ada, NAME)["version"] == "v1.0.2"


def test_second_url_that_reports_the_same_name_gets_a_clean_draft(ada):
    with run_mock_servers("modern") as mock_servers:
        url = mock_servers.expected[0]["url"]
        first = open_draft(ada, url)
        submit_release(ada, first, readme="# First", tags="first")
        assert open_draft(ada, url)["name"] == first["name"]
        second = open_draft(ada, f"{url}?region=us")
        submit_release(ada, second, name="user.ada/second")
    stored = Server.objects.values_list("readme", "tags", "version").get(name="user.ada/second")
    assert stored == ("", [], first["version"])
    assert second["name"] != first["name"]


def test_server_json_with_another_url_inherits_no_details_and_erases_none(ada):
    post_release(ada.auth_headers, build_document(NAME))
    update_metadata(Server.objects.get(), readme="# Rain")
    values = open_draft(ada, json.dumps(build_document(NAME, "2.0.0", url="http://127.0.0.1:9/other")))
    for name in ("user.ada/snow", NAME):
        submit_release(ada, values, name=name)
    assert dict(Server.objects.values_list("name", "readme")) == {NAME: "# Rain", "user.ada/snow": ""}


def test_double_click_on_publish_succeeds(ada):
    values = open_draft(ada, json.dumps(build_document(NAME))) | {"readme": "# Rain", "tags": "Rain"}
    responses = [submit_release(ada, values) for _ in range(2)]
    assert [len(response.redirect_chain) for response in responses] == [1, 1]
    assert Release.objects.count() == 1
    assert list(submit_release(ada, values, description="Other.").context["form"].errors) == ["version"]
    assert "cannot publish duplicate version" in post_release(ada.auth_headers, build_document(NAME)).json()["error"]
    releases.set_release_status(Server.objects.get(), "deleted")
    assert "withdrawn" in submit_release(ada, values).context["form"].errors["version"][0]


def test_package_readme_is_never_rewritten(ada, stub_responses):
    readme = "# neo4j\n\nRun neo4j at neo4j://neo4j:neo4j@localhost"
    stub_responses["/npm/rain"] = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"description": "Rain."}}}
    stub_responses["/npm/rain"]["readme"] = readme
    submit_release(ada, open_draft(ada, "npm:rain"))
    assert Server.objects.get().readme == readme
    stub_responses["/npm/snow"] = stub_responses["/npm/rain"] | {"readme": f"# Rain\n{SECRET}"}
    response = ada.post("/publish", {"source": "npm:snow"})
    assert (read_form(response, "rest")["readme"], "line 2" in response.text) == (f"# Rain\r\n{SECRET}", True)


def test_secret_in_a_pasted_server_json_is_rejected_and_not_replaced(ada):
    values = open_draft(ada, json.dumps(build_document(NAME, description=f"Use {SECRET}")))
    assert values["description"] == f"Use {SECRET}"
    assert list(submit_release(ada, values).context["form"].errors) == ["description"]


@pytest.mark.parametrize(
    ("rest", "field"),
    [({"version": "9.0.0", "remotes": [{}]}, "version"), ({"remotes": [{"url": "http://127.0.0.1:9/b"}]}, "url")],
)
def test_value_given_in_both_a_field_and_the_json_is_an_error(ada, rest, field):
    response = submit_release(ada, open_draft(ada, json.dumps(build_document(NAME))), rest=json.dumps(rest))
    assert (field in response.context["form"].errors, Release.objects.count()) == (True, 0)


def test_rate_limited_probe_is_reported(ada, monkeypatch):
    post_release(ada.auth_headers, build_document(NAME))
    monkeypatch.setattr(services, "CHECK_RATE_LIMIT", replace(services.CHECK_RATE_LIMIT, max_count=0))
    response = ada.post("/publish", {"source": "http://127.0.0.1:9/new"})
    assert ("Too many requests" in response.text, read_form(response, "rest")["url"]) == (
        True,
        "http://127.0.0.1:9/new",
    )
    values = open_new_release(ada, NAME) | {"url": "http://127.0.0.1:9/new"}
    assert list(submit_release(ada, values).context["form"].errors) == ["transport"]
    submit_release(ada, values, transport="sse")
    assert Server.objects.get().connection_types == ["sse"]


def test_rate_limited_publish_keeps_the_form(ada, monkeypatch):
    monkeypatch.setattr(publishing, "PUBLISH_LIMITS", [replace(publishing.PUBLISH_LIMITS[0], max_count=0)])
    response = submit_release(ada, open_draft(ada, json.dumps(build_document(NAME))), readme="An hour of work")
    assert (response.status_code, "An hour of work" in response.text) == (429, True)
