import re
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from allauth.account.models import EmailAddress
from django.test import Client

from marketplace.accounts.models import User
from tests.marketplace.accounts.support import PASSWORD, make_user, make_user_client
from tests.marketplace.accounts.test_providers import submit_form
from tests.support.waiting import wait_until

pytestmark = pytest.mark.django_db
RESET_PATH = "/accounts/password/reset/"


class SmtpHandler(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.connections.append(self)
        self.server.is_responding.wait()
        self.send_reply(b"CONNECT", b"220")
        for line in self.rfile:
            command = line[:4].upper()
            if command == b"DATA":
                self.wfile.write(b"354 Continue\r\n")
                while self.rfile.readline() != b".\r\n":
                    pass
            self.send_reply(command, b"221" if command == b"QUIT" else b"250")

    def send_reply(self, command, status):
        self.wfile.write((b"554" if command == self.server.rejected_command else status) + b" Test\r\n")


@pytest.fixture
def smtp_server(settings):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SmtpHandler, bind_and_activate=False) as server:
        server.daemon_threads, server.request_queue_size = True, 32
        server.server_bind()
        server.server_activate()
        server.connections, server.rejected_command, server.is_responding = [], None, threading.Event()
        server.is_responding.set()
        settings.PLAZA_SENDS_MAIL, settings.EMAIL_BACKEND = True, "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = server.server_address
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.is_responding.set()
        server.shutdown()


def sign_in_with_password(username):
    client = Client()
    client.post("/accounts/login/", {"login": username, "password": PASSWORD})
    return client


def get_main_text(response):
    return re.sub(r"<[^>]*>|\s+", " ", re.search(r"<main.*</main>", response.text, re.S)[0])


@pytest.mark.one_database
@pytest.mark.parametrize("email_url", ["", "consolemail://"])
@pytest.mark.slow
def test_site_without_mail_logs_no_link_and_supports_reset_password_command(site, email_url):
    site.start("--no-worker", EMAIL_URL=email_url, PYTHONUNBUFFERED="1")
    with httpx.Client(base_url=site.url, trust_env=False, timeout=60, follow_redirects=True) as client:
        submit_form(client, "/accounts/signup/", username="ada", email="ada@people.example", password1=PASSWORD)
        submit_form(client, "/accounts/reauthenticate/", password=PASSWORD)
        added = submit_form(client, "/accounts/email/", action_add="", email="new@people.example")
        reset = submit_form(client, RESET_PATH, email="ada@people.example")
        assert not re.search("/reset/key/|/confirm-email/", site.log.read_text())
        assert ("new@people.example" in added.text, "sent" in get_main_text(added)) == (True, False)
        assert ("Ask an admin" in reset.text, "sent" in get_main_text(reset)) == (True, False)

        link = site.run("reset-password", "Ada", PLAZA_PUBLIC_URL=site.url).stdout.strip()
        done = submit_form(client, str(client.get(link).url), password1="another phrase", password2="another phrase")
        assert done.url.path.endswith("/key/done/")
    assert "No active user" in site.run("reset-password", "nobody", check=False).stderr


@pytest.mark.parametrize("rejected_command", [b"CONNECT", b"MAIL", b"RCPT", b"DATA"])
def test_password_reset_response_is_identical_for_unknown_address(ada, smtp_server, rejected_command):
    smtp_server.rejected_command = rejected_command
    responses = [Client().post(RESET_PATH, {"email": email}, follow=True) for email in (ada.email, "no@people.example")]
    known_text, unknown_text = map(get_main_text, responses)
    assert known_text == unknown_text
    assert (
        "sent" in known_text.replace("could not be sent", ""),
        bool(re.search("(ask|contact) an admin", known_text)),
    ) == (False, True)
    assert ("could not be sent" in known_text) == (rejected_command == b"CONNECT")


@pytest.mark.parametrize(("rejected_command", "is_sent"), [(None, True), (b"RCPT", False)])
def test_verification_message_reflects_delivery_result(ada, smtp_server, rejected_command, is_sent):
    smtp_server.rejected_command = rejected_command
    client = sign_in_with_password("ada")
    client.post("/accounts/reauthenticate/", {"password": PASSWORD})
    page = client.post("/accounts/email/", {"action_add": "", "email": "new@people.example"}, follow=True).text
    assert ("email sent to" in page, "could not be sent" in page) == (is_sent, not is_sent)


@pytest.mark.one_database
@pytest.mark.slow
def test_unresponsive_mail_server_blocks_no_request_thread(site, smtp_server):
    smtp_server.is_responding.clear()
    site.start("--no-worker", EMAIL_URL=f"smtp://127.0.0.1:{smtp_server.server_address[1]}")

    def sign_up(index):
        with httpx.Client(base_url=site.url, trust_env=False, timeout=90) as client:
            fields = {"username": f"user{index}", "email": f"user{index}@people.example", "password1": PASSWORD}
            return submit_form(client, "/accounts/signup/", **fields)

    with ThreadPoolExecutor(8) as executor:
        attempts = [executor.submit(sign_up, index) for index in range(8)]
        wait_until(lambda: len(smtp_server.connections) == 8)
        assert site.get("/accounts/login/").status_code == 200
        assert not any(attempt.done() for attempt in attempts)
        smtp_server.is_responding.set()


@pytest.mark.parametrize("stored_email", ["ada@people.example", "Ada@People.example"])
def test_address_of_another_account_is_rejected_on_every_form(stored_email):
    make_user("ada", email=stored_email)
    bob = make_user("bob", password=PASSWORD, is_staff=True, is_superuser=True)
    client, email = sign_in_with_password("bob"), "ADA@people.example"
    client.post("/accounts/reauthenticate/", {"password": PASSWORD})
    responses = [
        client.post("/accounts/email/", {"action_add": "", "email": email}),
        client.post(f"/admin/accounts/user/{bob.pk}/change/", {"email": email, "is_active": "on"}),
        Client().post("/accounts/signup/", {"username": "lin", "email": email, "password1": PASSWORD}),
    ]
    assert [bool(re.search("another account|already registered", response.text)) for response in responses] == [
        True
    ] * 3
    assert User.objects.filter(email__iexact=email).count() == 1
    assert not EmailAddress.objects.filter(email__iexact=email).exists()


@pytest.mark.parametrize(("is_second_verified", "expected_username"), [(False, "ada"), (True, "bob")])
def test_password_reset_for_duplicate_address_targets_one_account(
    client, settings, mailoutbox, is_second_verified, expected_username
):
    settings.PLAZA_SENDS_MAIL, email = True, "shared@people.example"
    for username, is_verified in (("ada", False), ("bob", is_second_verified)):
        EmailAddress.objects.create(
            user=make_user(username, email=email), email=email, verified=is_verified, primary=True
        )
    client.post(RESET_PATH, {"email": email.upper()})
    assert [f"is {expected_username}." in mail.body for mail in mailoutbox] == [True]


def test_duplicate_address_can_be_removed_but_not_made_primary(ada):
    EmailAddress.objects.create(user=ada, email=ada.email, primary=True)
    bob = make_user("bob", password=PASSWORD)
    EmailAddress.objects.create(user=bob, email=ada.email)
    client = sign_in_with_password("bob")
    client.post("/accounts/reauthenticate/", {"password": PASSWORD})
    assert (
        "another account"
        in client.post("/accounts/email/", {"action_primary": "", "email": ada.email}, follow=True).text
    )
    client.post("/accounts/email/", {"action_remove": "", "email": ada.email})
    assert [address.user for address in EmailAddress.objects.filter(email=ada.email)] == [ada]


def test_address_replaced_by_admin_cannot_reset_password(client, ada, settings, mailoutbox):
    settings.PLAZA_SENDS_MAIL = True
    EmailAddress.objects.create(user=ada, email=ada.email, primary=True, verified=True)
    admin = make_user_client(make_user("boss", is_staff=True, is_superuser=True))
    admin.post(f"/admin/accounts/user/{ada.pk}/change/", {"email": "New@people.example", "is_active": "on"})
    for email in (ada.email, "new@people.example"):
        client.post(RESET_PATH, {"email": email})
    assert [mail.to for mail in mailoutbox] == [["new@people.example"]]
