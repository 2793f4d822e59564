"""A site of the released commit loses no data when it is migrated in place, restored from a backup, or imported."""

import json
import time
from base64 import b32decode
from contextlib import contextmanager
from pprint import pformat

import httpx
import pytest
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.contrib import admin

from registry.catalog.migrations._legacy_messages import CODE_BY_TEMPLATE, parse_message
from registry.protocol.messages import ProbeMessage
from tests.marketplace.accounts.support import PASSWORD
from tests.support.backups import read_backup_tables
from tests.support.catalog import build_document
from tests.support.site import Site
from tests.support.waiting import wait_until
from tests.upgrade.conftest import TOTP_SECRET
from tests.upgrade.schema_changes import MESSAGE_COLUMNS, MIGRATED, get_current_names

pytestmark = pytest.mark.slow

LEGACY_TEMPLATES = {code: template for template, code in CODE_BY_TEMPLATE.items()} | {"text": "%(text)s"}
PERMISSION_TABLES = ("django_content_type", "auth_permission")


@pytest.fixture(scope="module", params=["migrated", "restored"])
def upgraded_site(request, upgrade_state, tmp_path_factory):
    if request.param == "migrated":
        yield upgrade_state.site
        return
    with Site(tmp_path_factory.mktemp("restored"), PLAZA_HOST_RATE="100") as site:
        site.run("restore", upgrade_state.backup)
        yield site.start("--no-worker")


@contextmanager
def open_browser(site, **cookies):
    with httpx.Client(base_url=site.url, cookies=cookies, trust_env=False, timeout=90) as browser:
        yield browser


def submit_form(browser, path, **fields):
    browser.get(path)
    return browser.post(path, data={"csrfmiddlewaretoken": browser.cookies["csrftoken"], **fields})


def select_fields(mapping, names):
    return {name: mapping[name] for name in names}


def restore_legacy_messages(value):
    """Replace the message parts anywhere in the JSON `value` with the text that the release stored."""
    if isinstance(value, dict):
        return {
            key: "" if key in ("reason", "error") and item == [] else restore_legacy_messages(item)
            for key, item in value.items()
        }
    if isinstance(value, list) and value and isinstance(value[0], dict) and value[0].keys() == {"code", "params"}:
        return " ".join(LEGACY_TEMPLATES[part["code"]] % part["params"] for part in value)
    return list(map(restore_legacy_messages, value)) if isinstance(value, list) else value


def test_release_filled_every_table(upgrade_state):
    assert [table for table, rows in read_backup_tables(upgrade_state.backup).items() if not rows] == []


def test_migrations_keep_every_stored_value(upgrade_state):
    current_names = get_current_names(upgrade_state.backup)
    migrated_tables, changed_tables = read_backup_tables(upgrade_state.migrated_backup), {}
    for table, rows in read_backup_tables(upgrade_state.backup).items():
        if table not in MIGRATED:
            columns = [column for column in rows[0] if f"{table}.{column}" not in MIGRATED]
            migrated_rows = [
                {column: row[current_names.get(f"{table}.{column}", column)] for column in columns}
                for row in migrated_tables[current_names.get(table, table)]
            ]
            if changed_rows := [row for row in rows if select_fields(row, columns) not in migrated_rows]:
                changed_tables[table] = (changed_rows, migrated_rows)
    assert not changed_tables, pformat(changed_tables)


@pytest.mark.parametrize("qualified_column", MESSAGE_COLUMNS)
def test_message_conversion_is_lossless(upgrade_state, qualified_column):
    def decode_value(value):
        return json.loads(value) if isinstance(value, str) and value.startswith(("{", "[")) else value

    table, column = qualified_column.split(".")
    current_names = get_current_names(upgrade_state.backup)
    expected = [decode_value(row[column]) for row in read_backup_tables(upgrade_state.backup)[table]]
    migrated = [
        decode_value(row["error_message" if row.get("kind") == "down" else current_names[qualified_column]])
        for row in read_backup_tables(upgrade_state.migrated_backup)[current_names[table]]
    ]
    # Rows are ordered by primary key, and the upgrade may append rows.
    assert restore_legacy_messages(migrated[: len(expected)]) == expected


def test_content_types_and_admin_permissions_follow_renamed_models(upgrade_state):
    def read_rows_by_id(table):
        backups = (upgrade_state.backup, upgrade_state.migrated_backup)
        return [{row["id"]: row for row in read_backup_tables(backup)[table]} for backup in backups]

    current_names = get_current_names(upgrade_state.backup)
    (old_types, new_types), (old_permissions, new_permissions) = map(read_rows_by_id, PERMISSION_TABLES)
    for type_id, row in old_types.items():
        table = f"{row['app_label']}_{row['model']}"
        assert f"{row['app_label']}_{new_types[type_id]['model']}" == current_names.get(table, table)
    admin.autodiscover()
    admin_models = {model._meta.model_name for model in admin.site._registry}
    assert "namespaceverification" in admin_models
    for permission_id, row in old_permissions.items():
        model = new_types[row["content_type_id"]]["model"]
        expected = f"{row['codename'].partition('_')[0]}_{model}" if model in admin_models else row["codename"]
        assert new_permissions[permission_id]["codename"] == expected


@pytest.mark.parametrize("second_factor", ["totp", "recovery_code"])
def test_password_and_second_factor_sign_in(upgrade_state, upgraded_site, second_factor):
    totp_code = TOTP(b32decode(TOTP_SECRET), 6, SHA1(), 30).generate(time.time()).decode()
    with open_browser(upgraded_site) as browser:
        challenge_path = submit_form(browser, "/accounts/login/", login="ada", password=PASSWORD).headers["Location"]
        assert browser.get("/profiles").status_code == 302
        submit_form(browser, challenge_path, code=upgrade_state.secrets.get(second_factor, totp_code))
        assert "At the office" in browser.get("/profiles").text


def test_tokens_sessions_and_secret_urls_work(upgrade_state, upgraded_site):
    site, secrets = upgraded_site, upgrade_state.secrets
    assert site.get("/api/v1/me", token=secrets["token"]).json()["username"] == "ada"
    assert site.get("/api/v1/me", token=secrets["revoked_token"]).status_code == 401
    assert "com.example/dead" in site.get(f"/feeds/{secrets['feed_key']}/alerts.atom").text
    assert "com.example/regions" in site.get(f"/r/{secrets['registry_key']}/v0.1/servers").text
    assert "com.example/regions" in site.get(f"/shared/{secrets['share_key']}").text
    assert (
        site.get(secrets["invitation_path"]).status_code < 400 <= site.get(secrets["invitation_path"] + "x").status_code
    )
    with open_browser(site, sessionid=secrets["session_key"]) as browser:
        assert "laptop" in browser.get("/account/tokens").text


def test_verified_namespace_keeps_its_dns_record_and_its_rights(upgrade_state, upgraded_site):
    with open_browser(upgraded_site, sessionid=upgrade_state.secrets["session_key"]) as browser:
        assert upgrade_state.secrets["dns_record"] in browser.get("/namespaces?domain=example.com").text
    new_server = build_document("com.example/after-upgrade")
    assert upgraded_site.send_request(
        "POST", "/v0.1/publish", upgrade_state.secrets["token"], json=new_server
    ).is_success


def test_catalog_and_uptime_history_are_unchanged(upgrade_state, upgraded_site):
    for name, expected in upgrade_state.servers.items():
        fields = ("version", "title", "category", "tags", "server", "status")
        actual = upgraded_site.get(f"/api/v1/servers/{name}").json()
        assert select_fields(actual, fields) == select_fields(expected, fields)
        for old_change in expected["flips"]:
            expected_change = old_change | {"reason": ProbeMessage(parse_message(old_change["reason"]))}
            assert any(expected_change.items() <= new_change.items() for new_change in actual["flips"])
    weather = upgraded_site.get("/api/v1/servers/com.example/weather").json()
    assert weather["uptime"]["7d"] == pytest.approx(75, abs=1)
    fields = ("tools", "token_cost")
    assert select_fields(weather, fields) == select_fields(upgrade_state.servers["com.example/weather"], fields)
    assert upgraded_site.get("/api/v1/servers/org.imported/notes").json()["token_cost"] is None
    assert (weather["auth"], upgraded_site.get("/api/v1/servers/com.example/files").json()["auth"]) == ("none", "token")
    assert "<em>Ask</em>" in upgraded_site.get("/servers/com.example/weather").text
    assert not upgraded_site.get("/api/v1/servers/org.spam/offers").is_success


def test_probe_messages_read_in_english_and_chinese(upgrade_state, upgraded_site):
    english = "There is no MCP server at this URL (HTTP 404 Not Found)."
    chinese = "此 URL 上没有 MCP 服务器"
    assert upgrade_state.servers["com.example/dead"]["status_reason"] == english.replace("URL", "address")
    server = upgraded_site.get("/api/v1/servers/com.example/dead").json()
    reasons = {server["status_reason"], server["endpoints"][0]["reason"], server["flips"][0]["reason"]}
    assert (server["status_cause"], reasons) == ("not_found", {english})
    with open_browser(upgraded_site, sessionid=upgrade_state.secrets["session_key"]) as browser:
        for path in ("/servers/com.example/dead", "/account/alerts"):
            chinese_page = browser.get(path, headers={"Accept-Language": "zh-CN"}).text
            assert (chinese in chinese_page, "There is no MCP server" in chinese_page) == (True, False)
            assert english in browser.get(path).text


def test_pins_and_pending_changes_are_kept(upgrade_state, upgraded_site):
    def get_entries():
        response = upgraded_site.get("/api/v1/sync?profile=work&host=copilot-cli", token=token).json()
        return {entry["key"]: entry for entry in response["servers"]}, json.loads(response["config"])["mcpServers"]

    token, mock_url = upgrade_state.secrets["token"], upgrade_state.mock_server.url
    entries, config = get_entries()
    for expected in upgrade_state.work_profile["servers"]:
        fields = ("name", "version", "server", "values", "disabled_tools", "snapshot")
        assert select_fields(entries[expected["key"]], fields) == select_fields(expected, fields)
    assert (config["weather"]["url"], config["regions"]["url"]) == (f"{mock_url}/weather", f"{mock_url}/eu")
    assert entries["dead"]["status"] == "down"

    approval_path = "/api/v1/profiles/work/servers/com.example/weather/approve"
    assert upgraded_site.send_request(
        "POST", approval_path, token, json={"id": entries["weather"]["pending"]["id"]}
    ).is_success
    entries, config = get_entries()
    assert (entries["weather"]["version"], config["weather"]["url"]) == ("1.1.0", f"{mock_url}/weather-v2")


def test_probe_credential_still_lists_tools(upgrade_state, upgraded_site, monkeypatch):
    monkeypatch.setitem(upgrade_state.mock_server.tools_by_path, "/private", ["list_documents", "search_documents"])
    upgraded_site.run("sweep", "--all")
    tools = upgraded_site.get("/api/v1/servers/com.example/private").json()["tools"]
    assert [tool["name"] for tool in tools] == ["list_documents", "search_documents"]


def test_announced_outage_ends_with_one_recovery_alert(upgrade_state, tmp_path, monkeypatch):
    def get_alert_types():
        alerts = site.get("/api/v1/alerts", token=upgrade_state.secrets["token"]).json()["results"]
        return [alert["type"] for alert in alerts if alert["server"] == "com.example/dead"]

    with Site(tmp_path, PLAZA_HOST_RATE="100", PLAZA_SANDBOX="off") as site:
        site.run("restore", upgrade_state.backup)
        monkeypatch.setitem(upgrade_state.mock_server.tools_by_path, "/dead", ["forecast"])
        site.run("sweep", "--all")
        site.start()
        wait_until(lambda: "recovered" in get_alert_types())
        assert get_alert_types() == ["recovered", "down"]


def test_released_export_imports_without_loss(upgrade_state, site):
    def is_subset(expected, actual):
        if not isinstance(expected, dict):
            return expected == actual
        return all(is_subset(value, (actual or {}).get(key)) for key, value in expected.items())

    site.run("import", upgrade_state.export)
    records = [json.loads(line) for line in site.run("export").stdout.splitlines()]
    expected_records = [json.loads(line) for line in upgrade_state.export.read_text().splitlines()]
    assert len(records) == len(expected_records) > len(upgrade_state.servers)
    for expected in expected_records:
        # A site reports only the status that it measured itself.
        for field in ("status", "checkedAt", "uptime"):
            expected["_meta"].get("local.plaza/observed", {}).pop(field, None)
        assert any(is_subset(expected, actual) for actual in records), expected
