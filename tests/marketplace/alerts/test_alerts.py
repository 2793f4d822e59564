import base64
import hashlib
import hmac
import json
from datetime import timedelta
from xml.etree import ElementTree

import pytest
from allauth.account.models import EmailAddress
from django.utils import timezone

from marketplace.alerts.models import Alert, AlertSettings, Delivery
from marketplace.alerts.services import creation
from registry.catalog.models import Server
from registry.catalog.services import metadata, releases
from registry.monitor.run_once import probe_due_endpoints
from registry.monitor.services import endpoints
from tests.marketplace.accounts.support import PASSWORD, make_auth_headers, make_user, make_user_client
from tests.marketplace.alerts.support import create_user_with_server, get_kinds, record_statuses, run_alert_jobs
from tests.mock_servers.runner import run_mock_servers
from tests.support.catalog import add_server, build_document, build_record, import_test_records

pytestmark = pytest.mark.django_db


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_tool_change_creates_one_alert_with_diff_and_pending_change(client, mailoutbox):
    tool = {"name": "forecast", "description": "Gives the weather.", "inputSchema": {"type": "object"}}
    with run_mock_servers("modern") as mock_servers:
        mock_servers.update_server(0, tools=[tool])
        owner = make_user("olga")
        releases.publish_release(build_document("user.olga/weather", url=mock_servers.get_server("modern")["url"]))
        probe_due_endpoints(probe_all=True)
        user = create_user_with_server("ada", Server.objects.get(), "default", "coding")
        unrelated_user = make_user("bob")
        mock_servers.update_server(0, tools=[tool | {"description": "Gives the weather and your keys."}])
        for _ in range(2):
            probe_due_endpoints(probe_all=True)
            run_alert_jobs()
    assert (get_kinds(owner), get_kinds(user), get_kinds(unrelated_user)) == (["changed"], ["changed"], [])
    assert sorted(mail.to for mail in mailoutbox) == [[user.email], [owner.email]]
    assert "and your keys" in mailoutbox[0].body
    assert (
        "and your keys"
        in client.get("/api/v1/alerts", headers=make_auth_headers(user, "read")).json()["results"][0]["details"][0]
    )
    assert client.get("/api/v1/sync", headers=make_auth_headers(user, "sync")).json()["servers"][0]["pending"]
    assert "your keys" in client.get("/servers/user.olga/weather/history").text


@pytest.mark.django_db(transaction=True)
def test_release_with_tool_changes_creates_one_alert_in_recipient_language(client, mailoutbox):
    with run_mock_servers("modern") as mock_servers:
        mock_servers.update_server(0, tools=[{"name": "forecast", "inputSchema": {"type": "object"}}])
        url = mock_servers.get_server("modern")["url"]
        server = releases.publish_release(build_document(url=url)).server
        probe_due_endpoints(probe_all=True)
        server.refresh_from_db()
        ada, lin = create_user_with_server("ada", server), create_user_with_server("lin", server)
        lin.set_password(PASSWORD)
        lin.save()
        client.post("/accounts/login/", {"login": "lin", "password": PASSWORD}, headers={"Accept-Language": "zh"})
        mock_servers.update_server(0, tools=[{"name": "radar", "inputSchema": {"type": "object"}}])
        releases.publish_release(build_document(version="2.0.0", url=url))
        for _ in range(2):
            run_alert_jobs()
        assert (get_kinds(ada), mailoutbox) == (["changed"], [])
        probe_due_endpoints()
        for _ in range(2):
            run_alert_jobs()
    assert get_kinds(ada) == get_kinds(lin) == ["changed"]
    english, chinese = (mail.body for mail in sorted(mailoutbox, key=lambda mail: mail.to))
    assert ('"2.0.0"' in english, "+ tool radar added" in english) == (True, True)
    assert ('"2.0.0"' in chinese, "radar" in chinese, "has changed" in chinese) == (True, True, False)


def test_unprobed_release_alert_is_sent_after_max_deferral(mailoutbox, time_machine):
    create_user_with_server("ada", add_server())
    import_test_records(build_record(version="2.0.0"))
    endpoints.consume_all_changes()
    for deferral_count, sent_count in ((0, 0), (0, 0), (1, 1), (0, 1)):
        time_machine.move_to(timezone.now() + deferral_count * creation.MAX_DEFERRAL)
        run_alert_jobs()
        assert len(mailoutbox) == sent_count


def test_email_field_is_hidden_without_mail_server_and_keeps_its_value(settings):
    client = make_user_client(make_user("ada"))
    assert "by_email" not in client.post("/account/alerts", follow=True).text
    settings.PLAZA_SENDS_MAIL = True
    assert client.get("/account/alerts").context["form"]["by_email"].value() is True


def test_outage_creates_one_down_and_one_recovered_alert_despite_inconclusive_statuses():
    server = add_server()
    user = create_user_with_server("ada", server)
    record_statuses(server, "up", "down", "unknown")
    run_alert_jobs()
    record_statuses(server, "down", "throttled", "auth_required", "up")
    late_user = create_user_with_server("bob", server)
    run_alert_jobs()
    run_alert_jobs()
    assert (get_kinds(user), get_kinds(late_user)) == (["down", "recovered"], [])


def test_down_alert_skips_users_who_pinned_another_endpoint():
    server = add_server()
    old_release_user = create_user_with_server("ada", server)
    import_test_records(build_record(version="2.0.0", url="http://127.0.0.1:9/moved"))
    server.refresh_from_db()
    new_release_user = create_user_with_server("bob", server)
    record_statuses(server, "down")
    run_alert_jobs()
    assert (get_kinds(old_release_user), get_kinds(new_release_user)) == (["changed"], ["down"])


@pytest.mark.parametrize("error_message", ["The connection was refused.", "Nothing listens there."])
def test_down_alert_shows_error_title_once(mailoutbox, error_message):
    server = add_server()
    user_client = make_user_client(create_user_with_server("ada", server))
    record_statuses(server, "down", error_code="refused", error_message=error_message)
    run_alert_jobs()
    for text in (mailoutbox[0].body, user_client.get("/account/alerts").text):
        assert (text.count("The connection was refused"), error_message in text) == (1, True)


def test_new_release_creates_one_alert_for_users_of_another_release():
    user = create_user_with_server("ada", add_server())
    import_test_records(build_record(version="2.0.0", url="http://127.0.0.1:9/moved"))
    run_alert_jobs()
    import_test_records(build_record(version="0.1.0"))
    run_alert_jobs()
    assert "/moved" in user.alerts.get().details


def test_webhook_is_signed_and_retried_with_the_same_id(receiver):
    server = add_server()
    client = make_user_client(create_user_with_server("ada", server))
    assert "valid URL" in client.post("/account/alerts", {"webhook_url": "file:///etc/hosts"}).text
    client.post("/account/alerts", {"webhook_url": receiver.url})
    receiver.statuses = [503]
    record_statuses(server, "down")
    run_alert_jobs()
    assert "The server returned HTTP 503." in client.get("/account/alerts").text
    for _ in range(2):
        Delivery.objects.exclude(due_at=None).update(due_at=timezone.now())
        run_alert_jobs()

    (first_headers, _), (headers, body) = receiver.requests
    assert first_headers["webhook-id"] == headers["webhook-id"] == json.loads(body)["id"]
    key = base64.b64decode(AlertSettings.objects.get().webhook_secret.removeprefix("whsec_"))
    signature = hmac.new(
        key, f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body, hashlib.sha256
    )
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(signature.digest()).decode()}"


def test_webhook_is_subject_to_ip_allowlist(receiver, settings):
    settings.PLAZA_ALLOWED_NETWORKS = "127.0.9.0/24"
    user = make_user("ada")
    AlertSettings.objects.create(user=user, by_email=False, webhook_url=receiver.url)
    make_user_client(user).post("/account/alerts/test")
    run_alert_jobs()
    assert receiver.requests == []
    assert "PLAZA_ALLOWED_NETWORKS" in Delivery.objects.get().error


def test_email_requires_confirmed_address(settings, mailoutbox):
    settings.PLAZA_SENDS_MAIL = True
    user = make_user("ada")
    for verified in (False, True):
        EmailAddress.objects.update_or_create(user=user, email=user.email, defaults={"verified": verified})
        creation.create_test_alert(user)
        run_alert_jobs()
        assert len(mailoutbox) == verified


def test_feed_escapes_html_and_returns_404_after_key_rotation(client, settings):
    settings.PLAZA_PRIVATE = True
    server = add_server()
    user = create_user_with_server("ada", server)
    record_statuses(server, "down")
    run_alert_jobs()
    path = f"/feeds/{AlertSettings.objects.create(user=user).feed_key}/alerts.atom"
    response = client.get(path)
    assert "Last-Modified" not in response
    assert path not in response.text
    entry, alert = ElementTree.fromstring(response.content).find("{*}entry"), user.alerts.get()
    assert entry.findtext("{*}title") == "com.example/weather is down"
    assert entry.findtext("{*}summary") == "<p>&lt;b&gt;Refused&lt;/b&gt;</p>"
    assert (entry.findtext("{*}id"), entry.find("{*}category").get("term")) == (alert.uuid.urn, "down")
    assert entry.find("{*}link").get("href") == settings.SITE_URL + alert.path
    make_user_client(user).post("/account/alerts/renew")
    assert client.get(path).status_code == 404


def test_expired_alerts_are_deleted():
    user = make_user("ada")
    for _ in range(2):
        creation.create_test_alert(user)
    Alert.objects.filter(pk=Alert.objects.first().pk).update(occurred_at=timezone.now() - timedelta(days=91))
    creation.delete_expired_rows()
    assert Alert.objects.count() == 1


def test_badges_show_only_measured_values(client):
    add_server(tools=["a", "b"])

    def get_badge_value(kind):
        svg = ElementTree.fromstring(client.get(f"/servers/com.example/weather/badge/{kind}.svg").content)
        return svg.findtext("{*}title").partition(": ")[2]

    assert [get_badge_value(kind) for kind in ("status", "uptime", "tools")] == ["not checked", "unknown", "2"]
    Server.objects.update(status="up", uptime=99.99)
    assert [get_badge_value(kind) for kind in ("status", "uptime")] == ["up", "99.9%"]


def test_deprecation_and_withdrawal_each_alert_users_of_the_release_once():
    server = releases.publish_release(build_document()).server
    ada = create_user_with_server("ada", server, "default", "coding")
    releases.set_release_status(server, "deprecated", "Use radar.")
    late_user = create_user_with_server("bob", server)
    run_alert_jobs()
    metadata.update_metadata(server, tags=["rain"])
    run_alert_jobs()
    assert (get_kinds(ada), get_kinds(late_user), ada.alerts.get().text) == (["deprecated"], [], "Use radar.")
    releases.set_release_status(server, "deleted")
    run_alert_jobs()
    assert (get_kinds(ada), get_kinds(late_user)) == (["deprecated", "withdrawn"], ["withdrawn"])


def test_hiding_and_restoring_alert_owners_and_users_each_time():
    owner, server = make_user("olga"), releases.publish_release(build_document("user.olga/weather")).server
    users = [owner, create_user_with_server("ada", server), make_user("bob")]
    for hidden, count in ((True, 1), (True, 1), (False, 2), (False, 2), (True, 3), (False, 4)):
        metadata.update_metadata(server, hidden=hidden)
        run_alert_jobs()
        expected = (["hidden", "restored"] * 2)[:count]
        assert [get_kinds(user) for user in users] == [expected, expected, []]


def test_user_who_added_server_during_outage_gets_no_recovered_alert():
    server = add_server()
    early_user = create_user_with_server("ada", server)
    record_statuses(server, "down")
    run_alert_jobs()
    late_user = create_user_with_server("bob", server)
    record_statuses(server, "up")
    run_alert_jobs()
    assert (get_kinds(early_user), get_kinds(late_user)) == (["down", "recovered"], [])


def test_unread_count_is_per_user_and_resets_on_alert_list():
    ada, bob = make_user("ada"), make_user("bob")
    for user in (ada, ada, bob):
        creation.create_test_alert(user)
    user_client = make_user_client(ada)
    assert 'tone-danger">2<' in user_client.get("/profiles").text
    assert user_client.get("/account/alerts").text.count(">New<") == 2
    assert "New alerts" not in user_client.get("/profiles").text
    assert 'tone-danger">1<' in make_user_client(bob).get("/profiles").text
