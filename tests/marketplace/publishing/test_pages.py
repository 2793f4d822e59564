import json
import re
from dataclasses import replace

import pytest
from django.utils import timezone

from marketplace.publishing.drafts import package_index
from marketplace.publishing.services import releases as publishing
from marketplace.publishing.services import servers
from registry.catalog.models import Server
from registry.monitor.run_once import probe_due_endpoints
from tests.marketplace.publishing.support import post_release
from tests.mock_servers.runner import run_mock_servers
from tests.support.catalog import build_document

NAME, SECRET = "user.ada/rain", "ghp_" + "aB3d" * 9
MANAGE_PATH = f"/servers/{NAME}/manage"


def remove_field_values(response):
    return re.sub(r'<textarea.*?</textarea>| value="[^"]*"', "", response.text, flags=re.DOTALL)


def publish_source(user_client, source):
    form = user_client.post("/publish", {"source": source}).context["form"]
    assert not form.errors
    assert user_client.post("/publish", form.data | {"publish": "1"}).status_code == 302
    return Server.objects.get(name=NAME)


@pytest.mark.parametrize("template", ["%s", "\ufeff// Mine\r\n%s\r\n", "```json\n%s\n```", '{"server": %s}'])
def test_pasted_server_json_is_published_unchanged(ada, template):
    assert publish_source(ada, template % json.dumps(build_document(NAME))).document == build_document(NAME)


def test_recovered_server_is_probed_again_and_is_up_after_publishing(ada):
    with run_mock_servers("modern") as mock_servers:
        mock_servers.update_server(0, kind="gone")
        response = ada.post(
            "/publish", {"source": json.dumps(build_document(NAME, url=mock_servers.expected[0]["url"]))}
        )
        values = response.context["form"].data
        assert "Probe again" in response.text
        assert ada.post("/publish", values | {"publish": "1"})["Location"].startswith(f"{MANAGE_PATH}?")
        mock_servers.update_server(0, kind="modern")
        values |= {"version": "2.0.0"}
        assert "listed just now" in ada.post("/publish", values | {"preview": "1"}).text
        assert ada.post("/publish", values | {"publish": "1"})["Location"] == f"/servers/{NAME}"
    server = Server.objects.get(name=NAME)
    assert (server.status, server.tool_count > 0) == ("up", True)


@pytest.mark.parametrize("entered_values", [{}, {"description": "In my own description."}])
def test_recovered_server_replaces_only_a_generated_description(ada, entered_values):
    with run_mock_servers("modern") as mock_servers:
        source = {"source": mock_servers.expected[0]["url"]}
        reported = ada.post("/publish", source).context["form"].data["description"]
        mock_servers.update_server(0, kind="gone")
        response = ada.post("/publish", source)
        values = response.context["form"].data
        assert (values["description"] != reported, 'name="guess"' in response.text) == (True, True)
        mock_servers.update_server(0, kind="modern")
        form = ada.post("/publish", values | entered_values | {"preview": "1"}).context["form"]
    assert form.document["description"] == entered_values.get("description", reported)


def test_new_release_takes_url_from_its_field(ada):
    post_release(ada.auth_headers, build_document(NAME))
    response = ada.get(f"/publish?after={NAME}")
    assert "This will be a new release of" in response.text
    values = response.context["form"].data | {"publish": "1"}
    assert list(ada.post("/publish", values | {"url": "localhost"}).context["form"].errors) == ["url"]
    assert list(ada.post("/publish", values | {"version": "1.0.0"}).context["form"].errors) == ["version"]
    ada.post("/publish", values | {"url": "http://127.0.0.1:9/moved"})
    assert Server.objects.get().document == build_document(NAME, "1.0.1", url="http://127.0.0.1:9/moved")


def test_manage_page_polls_until_requested_probe_completes(ada):
    post_release(ada.auth_headers, build_document(NAME))
    assert not ada.get(MANAGE_PATH).context["poll_url"]
    poll_url = ada.post(MANAGE_PATH, {"action": "probe"}, follow=True).context["poll_url"]
    assert ada.get(poll_url).context["poll_url"]
    Server.objects.update(checked_at=timezone.now())
    assert not ada.get(poll_url).context["poll_url"]


@pytest.mark.django_db(transaction=True)
@pytest.mark.slow
def test_failed_probe_is_shown_before_status_changes(ada):
    with run_mock_servers("modern") as mock_servers:
        post_release(ada.auth_headers, build_document(NAME, url=mock_servers.expected[0]["url"]))
        for kind in ("modern", "bad-gateway", "modern"):
            mock_servers.update_server(0, kind=kind)
            probe_due_endpoints(probe_all=True)
            assert Server.objects.get().status == "up"
            assert {"HTTP 502" in ada.get(path).text for path in (MANAGE_PATH, "/dashboard")} == {kind == "bad-gateway"}


def test_invalid_form_keeps_submitted_values(ada):
    post_release(ada.auth_headers, build_document(NAME))
    text = ada.post(MANAGE_PATH, {"action": "maintainer", "username": "gracie"}).text
    assert ("There is no user with this username." in text, 'value="gracie"' in text) == (True, True)


def test_npm_draft_is_filled_from_registry(ada, stub_responses):
    release = {"description": "Rain. And more.", "repository": {"url": "git+https://github.com/acme/rain.git"}}
    stub_responses["/npm/rain"] = {"dist-tags": {"latest": "1.2.0"}, "versions": {"1.2.0": release}, "readme": "# Rain"}
    server = publish_source(ada, "rain")
    assert (server.version, server.description, server.readme, server.connection_types) == (
        "1.2.0",
        "Rain.",
        "# Rain",
        ["npm"],
    )
    assert server.document["repository"] == {"url": "https://github.com/acme/rain", "source": "github"}
    assert "npm:rain was not found" in ada.post("/publish", {"source": "rain@9.9.9"}).text


@pytest.mark.parametrize("private", [False, True])
def test_private_index_is_read_only_on_private_site(ada, stub_responses, settings, private):
    settings.PLAZA_PRIVATE = private
    for path, description in (("/own/rain", "Internal plans."), ("/npm/rain", "Known to all.")):
        stub_responses[path] = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"description": description}}}
    indexes = package_index.get_indexes("npm")
    indexes[0] = replace(indexes[0], url=indexes[0].url.join("/own/"))
    form = ada.post("/publish", {"source": "npm:rain"}).context["form"]
    assert form.data["description"] == ("Internal plans." if private else "Known to all.")


def test_bare_name_found_only_on_pypi_drafts_pypi_package(ada, stub_responses):
    stub_responses["/pypi/rain/json"] = {"info": {"version": "0.3", "summary": "Rain.", "project_urls": None}}
    server = publish_source(ada, "rain")
    assert (server.version, server.description, server.connection_types) == ("0.3", "Rain.", ["pypi"])


@pytest.mark.parametrize(
    "source",
    [
        "[" * 100_000,
        '{"name": "\\ud800", "remotes": 5}',
        '{"name": "user.ada/\\u0000", "version": NaN, "packages": [null]}',
        json.dumps(build_document(NAME, url="http://127.0.0.1:9/\0")),
        json.dumps(build_document(NAME, description=SECRET))[:-5],
        '{"mcpServers": {"a\\u0000": {"url": "http://127.0.0.1:9/\\u0000"}}}',
        '{"mcpServers": {"a": {"command": "npx", "args": ["a", "\\ud800"]}}}',
        '{"mcpServers": {"\\ud800": {"url": "http://127.0.0.1:9/\\ud800"}}}',
        '{"mcpServers": {"\\ud800": {"type": "\\ud800"}}}',
        "http://[",
        "http://127.0.0.1:99999/mcp",
        f"python 'unclosed {SECRET}",
        "docker run -i acme/rain:1",
        "npm:../..",
        '{"name": 5, "version": "1", "remotes": [{"type": [], "url": 1}], "packages": [{"registryType": {}}]}',
        '{"version": "1", "packages": [{"registryType": "oci", "identifier": "a:<package version>", "version": 1}]}',
        "docker run -v : --mount , -e = a",
    ],
    ids=lambda source: source[:30],
)
def test_malformed_source_renders_page_without_quoting_secret(ada, source):
    response = ada.post("/publish", {"source": source})
    assert (response.status_code, SECRET in remove_field_values(response)) == (200, False)


def test_nul_is_rejected_in_url_and_accepted_in_text(ada):
    assert post_release(ada.auth_headers, build_document(NAME, url="http://127.0.0.1:9/\0")).status_code == 422
    package = {"registryType": "n\0", "identifier": "a\0", "transport": {"type": "stdio"}}
    packages = [package, package | {"registryType": "npm"}]
    assert (
        post_release(
            ada.auth_headers, build_document(NAME, title="a\0", description="b\0", packages=packages)
        ).status_code
        == 200
    )
    assert {ada.get(path).status_code for path in (MANAGE_PATH, "/dashboard", f"/publish?after={NAME}")} == {200}


def test_status_form_deprecates_withdraws_and_restores(ada):
    for version in ("1.0.0", "2.0.0"):
        post_release(ada.auth_headers, build_document(NAME, version))
    for change, expected in (
        ({"status": "deprecated", "message": "Use snow."}, ("2.0.0", "deprecated")),
        ({"status": "deleted", "version": "2.0.0"}, ("1.0.0", "deprecated")),
        ({"status": "deleted", "message": SECRET}, ("1.0.0", "deprecated")),
        ({"status": "deleted"}, ("2.0.0", "deleted")),
        ({"status": "active"}, ("2.0.0", "active")),
    ):
        response = ada.post(MANAGE_PATH, {"action": "status", "confirmed": "1", **change}, follow=True)
        assert (response.status_code, SECRET in remove_field_values(response)) == (200, False)
        assert Server.objects.values_list("version", "lifecycle").get(name=NAME) == expected


def test_probe_requests_are_rate_limited(ada):
    post_release(ada.auth_headers, build_document(NAME))
    assert "probe was requested" in ada.post(MANAGE_PATH, {"action": "probe"}, follow=True).text
    statuses = [ada.post(MANAGE_PATH, {"action": "probe"}).status_code for _ in range(servers.PROBE_LIMIT.max_count)]
    assert statuses[-2:] == [302, 429]


def test_publishing_is_rate_limited(ada, monkeypatch):
    monkeypatch.setattr(publishing, "PUBLISH_LIMITS", [replace(publishing.PUBLISH_LIMITS[1], max_count=1)])
    first, second = (post_release(ada.auth_headers, build_document(NAME, version)) for version in ("1.0.0", "2.0.0"))
    assert (first.status_code, second.status_code, Server.objects.get(name=NAME).version) == (200, 429, "1.0.0")
    assert int(second["Retry-After"]) > 0


def test_preview_warning_uses_field_label(ada):
    response = ada.post("/publish", {"source": json.dumps(build_document(NAME))})
    assert "URL: HTTP traffic is not encrypted" in response.text
    assert "remotes[0].url" not in response.text
