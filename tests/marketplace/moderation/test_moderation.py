import pytest
from django.contrib.auth.models import Permission
from playwright.sync_api import expect

from marketplace.alerts.services.creation import process_changes
from marketplace.moderation.models import AuditEntry, Ban, Report
from registry.catalog.models import Server
from tests.marketplace.accounts.support import make_user, make_user_client, sign_in
from tests.marketplace.publishing.support import create_publisher, post_release
from tests.support.catalog import add_server, build_document


def make_moderator_client():
    return make_user_client(make_user("mod", is_staff=True, is_superuser=True))


def test_reported_server_can_be_hidden_and_restored(db, client):
    (_, headers), admin = create_publisher(), make_moderator_client()
    post_release(headers, build_document("user.ada/a"))
    make_user_client(make_user("bob")).post("/servers/user.ada/a/report", {"reason": "spam", "details": "<b>Ads"})
    assert "&lt;b&gt;Ads" in admin.get("/admin/moderation/report/").text
    data = {"_selected_action": Report.objects.get().pk}
    for action, page_status, publish_status in (("hide_servers", 404, 403), ("restore_servers", 200, 200)):
        admin.post("/admin/moderation/report/", {"action": action, "message": "Spam.", **data})
        assert client.get("/servers/user.ada/a").status_code == page_status
        assert post_release(headers, build_document("user.ada/a", "2.0.0")).status_code == publish_status
    actions = AuditEntry.objects.order_by("id").values_list("action", flat=True)
    assert list(actions) == ["publish", "hide", "restore", "publish"]


@pytest.mark.needs("chromium")
@pytest.mark.one_database
@pytest.mark.slow
def test_report_page_hides_server(transactional_db, page, live_server):
    report = Report.objects.create(server=add_server(), reason="spam")
    sign_in(page, live_server.url, make_user("mod", is_staff=True, is_superuser=True))
    page.goto(f"{live_server.url}/admin/moderation/report/{report.pk}/change/")
    page.get_by_role("button", name="Hide the server").click()
    expect(page.get_by_text("1 server hidden.")).to_be_visible()
    assert Report.objects.values_list("state", "server__hidden").get() == ("upheld", True)


def test_ban_hides_later_servers_until_lifted(db):
    admin, servers = make_moderator_client(), Server.objects.filter_visible().filter(namespace__istartswith="com.")
    add_server("com.spam/early")
    admin.post("/admin/moderation/ban/add/", {"namespace": "com.Spam/*", "message": "Spam."})
    for name in ("com.SPAM/late", "com.spam.sub/late", "com.spammy/other"):
        add_server(name)
    assert [server.name for server in servers.all()] == ["com.spammy/other"]
    admin.post(f"/admin/moderation/ban/{Ban.objects.get().pk}/delete/", {"post": "yes"})
    assert servers.count() == 4


@pytest.mark.parametrize("action", ["hide_servers", "ban_namespaces"])
def test_owner_sees_moderator_message_but_not_report_details(db, action):
    (ada, headers), admin = create_publisher(), make_moderator_client()
    post_release(headers, build_document("user.ada/a"))
    make_user_client(make_user("bob")).post("/servers/user.ada/a/report", {"reason": "spam", "details": "Between us"})

    def apply_action(action, message=""):
        data = {"action": action, "message": message, "_selected_action": Report.objects.get().pk}
        return admin.post("/admin/moderation/report/", data, follow=True).text

    apply_action("hide_servers", "An older matter.")
    apply_action("restore_servers")
    assert "Nothing was hidden" in apply_action(action, " ")
    assert not Server.objects.get(name="user.ada/a").hidden
    apply_action(action, "It is <b>advertising.")
    process_changes()
    for path in ("/servers/user.ada/a/manage", "/account/alerts"):
        page = make_user_client(ada).get(path).text
        assert ("It is &lt;b&gt;advertising." in page, "Between us" in page) == (True, False)


def test_second_report_keeps_first_reason_and_appends_details(db):
    add_server()
    client = make_user_client(make_user("bob"))
    for reason, details in [("malicious", "Steals keys")] * 2 + [("spam", "Ads")] * 2 + [("malicious", "keys")]:
        client.post("/servers/com.example/weather/report", {"reason": reason, "details": details})
    assert Report.objects.values_list("reason", "details").get() == ("malicious", "Steals keys\n\n[spam] Ads\n\nkeys")


def test_moderators_get_one_alert_while_reports_are_open(db):
    add_server()
    admin, moderator_user = make_user("boss", is_staff=True, is_superuser=True), make_user("mod", is_staff=True)
    moderator_user.user_permissions.add(
        Permission.objects.get(codename="change_report", content_type__app_label="moderation")
    )
    users = [admin, moderator_user, make_user("other-staff", is_staff=True), make_user("bob"), make_user("lin")]
    for expected_count in (1, 2):
        for reporter in users[3:]:
            make_user_client(reporter).post("/servers/com.example/weather/report", {"reason": "spam"})
        assert [user.alerts.count() for user in users] == [expected_count, expected_count, 0, 0, 0]
        Report.objects.update(state="dismissed")
    assert make_user_client(moderator_user).get(moderator_user.alerts.first().path).status_code == 200


@pytest.mark.parametrize(
    ("action", "error"), [("dismiss_reports", "already closed"), ("restore_servers", "not hidden")]
)
def test_action_without_effect_shows_error_and_no_success(db, action, error):
    report = Report.objects.create(server=add_server(), reason="spam", state="dismissed")
    page = make_moderator_client().post(
        "/admin/moderation/report/", {"action": action, "_selected_action": report.pk}, follow=True
    )
    assert ('class="success"' in page.text, error in page.text) == (False, True)


def test_rate_limited_report_preserves_form_text(db):
    add_server()
    client = make_user_client(make_user("bob"))
    for index in range(31):
        response = client.post("/servers/com.example/weather/report", {"reason": "spam", "details": f"Text {index}"})
    assert (response.status_code, "Text 30" in response.text) == (429, True)
