import re
from datetime import timedelta

import pytest
from django.utils import timezone

from registry.catalog.models import Server
from registry.catalog.services import metadata
from registry.monitor.models import Rollup, StatusChange
from registry.monitor.rollups import to_epoch_hour
from registry.protocol.messages import MessageCode
from tests.marketplace.accounts.support import make_user
from tests.marketplace.servers.conftest import NPM_PACKAGES
from tests.marketplace.servers.html_parsing import extract_text, find_link, list_server_names
from tests.support.catalog import add_server, build_record, import_test_records

pytestmark = pytest.mark.django_db

SERVER_PATH = "/servers/com.example/weather"
MARKUP = '"><img src=x onerror=alert(1)><script>alert(1)</script>{{ 7|add:7 }}<c-alert>'


def build_observed_record(**capabilities):
    record = build_record()
    record["_meta"]["local.plaza/observed"] = {"observedAt": "2026-01-01T00:00:00Z", **capabilities}
    return record


def test_overview_shows_capabilities_and_their_source(client):
    schema = {"required": ["city"], "properties": {"city": {"type": "string", "description": "Where."}}}
    import_test_records(
        build_observed_record(
            source="another registry",
            tools=[{"name": "forecast", "description": "Tomorrow's sky.", "inputSchema": schema}],
            prompts=[{"name": "plan_trip", "arguments": [{"name": "days", "required": True}]}],
            resources=[{"name": "stations", "uri": "wx://stations"}],
            resourceTemplates=[{"name": "station", "uriTemplate": "wx://stations/{id}"}],
            instructions="Prefer metric units.",
        )
    )
    page_text = extract_text(client.get(SERVER_PATH))
    assert re.search(r"forecast ≈ \d+ tokens Tomorrow's sky. city string required Where.", page_text)
    for expected in ("plan_trip days string required", "wx://stations/{id}", "Prefer metric units.", "Not checked"):
        assert expected in page_text
    assert "Not verified by a probe Imported from another registry · observed on 2026-01-01" in page_text


def test_overview_accepts_encoded_slash(client):
    add_server()
    assert "com.example/weather" in extract_text(client.get("/servers/com.example%2Fweather"))


def test_new_snapshot_replaces_cached_fragment(client):
    import_test_records(build_observed_record(tools=[{"name": "old_tool"}]))
    assert "old_tool" in extract_text(client.get(SERVER_PATH))
    import_test_records(build_observed_record(tools=[{"name": "new_tool"}], observedAt="2026-02-01T00:00:00Z"))
    assert "<code>new_tool</code>" in client.get(SERVER_PATH).text


def test_all_tools_of_large_server_are_listed_and_reachable(client):
    add_server(tools=[{"name": f"tool_{n}", "description": f"Does job {n}."} for n in range(647)])
    page = client.get(SERVER_PATH)
    assert "Context cost Unknown" in extract_text(page)
    assert len(set(re.findall(r"tool_\d+", extract_text(page)))) == 647
    assert "Does job 646." in extract_text(client.get(find_link(page, "name=tool_646")))
    assert re.findall(r"tool_\d+", extract_text(client.get(f"{SERVER_PATH}/tools?q=JOB+646"))) == ["tool_646"]
    assert "tool_646" in extract_text(client.get(f"{SERVER_PATH}/tools?page=17"))
    assert client.get(f"{SERVER_PATH}/tools?name=absent").status_code == 404


def test_truncated_definition_links_to_full_definition(client):
    add_server(tools=[{"name": f"tool_{n}", "description": "word " * 2000 + "THE END"} for n in range(20)])
    page = client.get(SERVER_PATH)
    assert "THE END" not in extract_text(page)
    assert "THE END" in extract_text(client.get(find_link(page, "tools?name=tool_0")))


def test_page_size_limit_counts_bytes_of_chinese_text(client):
    for name, word in (("com.example/english", "sky"), ("com.example/chinese", "天气好")):
        add_server(name, tools=[{"name": f"tool_{n}", "description": word * 9000} for n in range(40)])
    english, chinese = (len(client.get(f"/servers/com.example/{n}/tools").content) for n in ("english", "chinese"))
    assert chinese < english * 1.2


def test_uptime_omits_unobserved_days_and_rounds_down(client):
    server, now = add_server(), timezone.now()
    seconds = {"auth_required": 0, "degraded": 0, "latency_total": 300, "latency_count": 2}
    Rollup.objects.create(server=server, hour=to_epoch_hour(now) - 1, up=3599, down=1, **seconds)
    Rollup.objects.create(
        server=server, hour=to_epoch_hour(now) - 72, up=3600, down=0, **seconds | {"latency_count": 0}
    )
    Rollup.objects.create(server=server, hour=to_epoch_hour(now) - 2, up=0, down=0, **seconds)
    StatusChange.objects.create(
        server=server,
        occurred_at=now - timedelta(minutes=150),
        old_status="up",
        new_status="down",
        error_message="It hung up",
    )
    page = client.get(SERVER_PATH)
    assert "Uptime, 24 hours 99.9% 7 days 99.9% 90 days ago" in extract_text(page), (
        "no 30-day uptime is shown for four monitored days"
    )
    assert "Median 150 ms" in extract_text(page)
    assert "Down It hung up 2 hours ago" in extract_text(page)
    assert page.text.count(': Not observed"') == 88 + 28  # Of 90 days, and of the 30 in the heading.


def test_card_shows_stored_uptime(client):
    add_server()
    Server.objects.update(uptime=99.96)
    assert "99.9% uptime" in extract_text(client.get("/servers"))


def test_up_status_is_labelled_starts_for_package(client):
    add_server(), add_server("net.example/notes", url=None, packages=NPM_PACKAGES)
    Server.objects.update(status="up")
    for path in ("/servers?q=notes", "/servers/net.example/notes"):
        assert re.search(r'status-up">(\w+)', client.get(path).text)[1] == "Starts"
    assert re.search(r'status-up">(\w+)', client.get(SERVER_PATH).text)[1] == "Up"


def test_probe_error_is_translated(client):
    add_server()
    Server.objects.update(status="down", error_code="dns", error_message=MessageCode.DNS_FAILED(host="<b>.example"))
    page = client.get(SERVER_PATH, headers={"Accept-Language": "zh-CN"}).text
    assert '<span lang="en">&lt;b&gt;.example</span>' in page
    assert "could not be resolved" not in page


def test_releases_are_listed_newest_first(client):
    import_test_records(
        *(build_record(version=f"1.{n}.0", official={"publishedAt": f"2026-01-{n + 1:02}T00:00:00Z"}) for n in range(8))
    )
    releases_page = client.get(find_link(client.get(SERVER_PATH), "weather/releases"))
    assert re.findall(r"1\.(\d)\.0", extract_text(releases_page)) == list("76543210")
    assert "1.7.0 Latest" in extract_text(releases_page)


def test_long_readme_is_on_separate_page(client):
    server = add_server()
    metadata.update_metadata(server, readme="# Setting up\n\nShort.")
    assert "Setting up Short." in extract_text(client.get(SERVER_PATH))
    metadata.update_metadata(server, readme="Long. " * 20_000)
    assert "Long. Long." not in extract_text(client.get(SERVER_PATH))
    assert "Long. Long." in extract_text(client.get(find_link(client.get(SERVER_PATH), "weather/readme")))


def test_withdrawn_server_shows_notice_and_no_install_panel(client):
    import_test_records(build_record(official={"status": "deleted", "statusMessage": "Moved elsewhere."}))
    page = client.get(SERVER_PATH)
    assert "This server was withdrawn Moved elsewhere." in extract_text(page)
    assert 'id="install"' not in page.text


@pytest.mark.parametrize("subpath", ["", "/tools", "/releases", "/readme"])
def test_hidden_server_is_visible_only_to_staff(client, subpath):
    metadata.update_metadata(add_server(), hidden=True)
    assert client.get(SERVER_PATH + subpath).status_code == 404
    moderator = make_user("mo")
    moderator.is_staff = True
    moderator.save()
    client.force_login(moderator)
    assert client.get(SERVER_PATH + subpath).status_code == 200


def test_not_found_page_suggests_similar_names(client):
    add_server()
    response = client.get("/servers/org.other/weather")
    assert response.status_code == 404
    assert list_server_names(response) == ["com.example/weather"]


def test_untrusted_markup_is_escaped(client):
    field = {"type": MARKUP, "description": MARKUP, "enum": [MARKUP], "default": MARKUP}
    item = {"name": MARKUP, "title": MARKUP, "description": MARKUP, "uri": MARKUP, "mimeType": MARKUP}
    tool = item | {"inputSchema": {"properties": {MARKUP: field}}}
    record = build_observed_record(
        source=MARKUP, tools=[tool] * 22, prompts=[item], resources=[item], instructions=MARKUP
    )
    record["server"] |= {
        "title": MARKUP,
        "description": MARKUP,
        "version": MARKUP,
        "websiteUrl": "javascript:alert(1)",
    }
    import_test_records(record)
    server = Server.objects.get()
    metadata.update_metadata(server, tags=[MARKUP], readme=MARKUP)
    Server.objects.update(status="down", error_message=MARKUP, error_code=MARKUP[:40], protocol_version=MARKUP[:40])
    StatusChange.objects.create(
        server=server, occurred_at=timezone.now(), old_status="up", new_status="down", error_message=MARKUP
    )

    for path in (
        "/",
        "/tools",
        "/statistics",
        "/what-is-mcp",
        SERVER_PATH,
        f"{SERVER_PATH}/tools",
        f"{SERVER_PATH}/releases",
    ):
        for parameters in ({}, {"q": MARKUP}, {"namespace": MARKUP, "name": MARKUP}):
            page = client.get(path, parameters).text
            assert not re.search(r'<img src=x|<script>|href="javascript:', page), (path, parameters)
    assert MARKUP in extract_text(client.get(SERVER_PATH))


def test_hiding_characters_are_masked(client):
    add_server(tools=[{"name": "safe\u202eexe", "description": "Adds.\U000e0041\x00"}])
    page_text = extract_text(client.get(f"{SERVER_PATH}/tools"))
    assert "safe\ufffdexe" in page_text
    assert "Adds.\ufffd\ufffd" in page_text


def test_unprobed_server_shows_notice(client):
    add_server()
    assert "This server has not been probed yet. What this means" in extract_text(client.get(SERVER_PATH))


@pytest.mark.parametrize(("auth", "has_warning"), [("token", True), ("oauth", False), ("none", False)])
def test_panel_warns_if_required_credential_is_undeclared(client, auth, has_warning):
    Server.objects.filter(pk=add_server().pk).update(auth=auth)
    assert ("does not specify how to send them" in extract_text(client.get(SERVER_PATH))) == has_warning
