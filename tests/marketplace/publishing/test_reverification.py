from datetime import timedelta

import dns.rcode
import pytest

from marketplace.publishing.models import Maintainer, NamespaceVerification
from marketplace.publishing.services.namespaces import derive_challenge
from marketplace.publishing.verification import domains
from marketplace.runtime.jobs import JOBS
from tests.marketplace.accounts.support import make_user, make_user_client
from tests.marketplace.publishing.support import add_maintainer, post_release
from tests.support.catalog import build_document

DOMAIN, NAMESPACE = "acme.example", "example.acme"
CLOSED_PORT_URL = "http://127.0.0.1:9/{domain}/{file}"


@pytest.fixture
def advance_days(time_machine):
    time_machine.move_to("2030-01-01")

    def advance_days(day_count):
        jobs = [job for job in JOBS if job.run.__module__.startswith("marketplace.publishing")]
        for _ in range(day_count):
            time_machine.shift(timedelta(days=1, minutes=1))
            for job in jobs:
                job.run()

    return advance_days


def verify_domain(user, stub_responses, method):
    stub_responses[method] = derive_challenge(user, DOMAIN)
    make_user_client(user).post(f"/namespaces?domain={DOMAIN}", {"method": method})
    assert user.namespace_verifications.exists()


def get_namespaces(user):
    return set(user.namespace_verifications.values_list("namespace", flat=True))


@pytest.mark.parametrize(
    ("method", "response"),
    [("dns", "other"), ("dns", dns.rcode.NXDOMAIN), ("http", "other"), ("http", 404), ("http", "parked " * 1000)],
    ids=lambda value: str(value)[:10],
)
def test_namespace_is_revoked_after_a_warning_and_a_grace_period(
    advance_days, ada, stub_responses, client, method, response
):
    verify_domain(ada.user, stub_responses, method)
    post_release(ada.auth_headers, build_document(f"{NAMESPACE}/a"))
    add_maintainer(ada.user, f"{NAMESPACE}/a", make_user("bob"))
    stub_responses[method] = response
    advance_days(7)
    assert post_release(ada.auth_headers, build_document(f"{NAMESPACE}/a", "2.0.0")).status_code == 200
    warning_page = ada.get("/namespaces").text
    advance_days(1)
    assert post_release(ada.auth_headers, build_document(f"{NAMESPACE}/a", "3.0.0")).status_code == 403
    assert ("Verify again" in warning_page, Maintainer.objects.count()) == (True, 0)
    assert "verification has expired" in client.get(f"/servers/{NAMESPACE}/a").text
    assert [NAMESPACE in alert.title for alert in ada.user.alerts.all()] == [True, True]


@pytest.mark.parametrize(
    ("method", "outage"),
    [
        ("dns", {"dns": dns.rcode.SERVFAIL}),
        ("dns", {"dns": dns.rcode.REFUSED}),
        ("http", {"http": 503}),
        ("http", {"http": 429}),
    ],
)
def test_outage_revokes_nothing(advance_days, ada, stub_responses, method, outage):
    verify_domain(ada.user, stub_responses, method)
    stub_responses |= outage
    advance_days(10)
    assert (get_namespaces(ada.user), ada.user.alerts.count()) == ({NAMESPACE}, 0)


def test_outage_at_the_end_of_the_grace_period_revokes_nothing(advance_days, ada, stub_responses):
    verify_domain(ada.user, stub_responses, "dns")
    stub_responses["dns"] = "other"
    advance_days(1)
    stub_responses["dns"] = dns.rcode.SERVFAIL
    advance_days(10)
    assert get_namespaces(ada.user) == {NAMESPACE}


@pytest.mark.parametrize(
    ("dns_response", "is_retained"), [("other", True), (dns.rcode.SERVFAIL, True), (dns.rcode.NXDOMAIN, False)]
)
def test_unreachable_website_is_revoked_only_if_its_domain_is_gone(
    advance_days, ada, stub_responses, monkeypatch, dns_response, is_retained
):
    verify_domain(ada.user, stub_responses, "http")
    monkeypatch.setattr(domains, "WELL_KNOWN_URL", CLOSED_PORT_URL)
    stub_responses["dns"] = dns_response
    advance_days(9)
    assert ada.user.namespace_verifications.exists() == is_retained


def test_unreachable_website_is_superseded_by_dns_only_after_the_grace_period(advance_days, ada, stub_responses):
    verify_domain(ada.user, stub_responses, "http")
    stub_responses["http"] = 503
    verify_domain(make_user("bob"), stub_responses, "dns")
    assert ada.user.namespace_verifications.exists()
    advance_days(9)
    assert [verification.user.username for verification in NamespaceVerification.objects.all()] == ["bob"]


def test_restored_record_ends_the_grace_period(advance_days, ada, stub_responses):
    verify_domain(ada.user, stub_responses, "dns")
    for record in ("other", stub_responses["dns"], "other"):
        stub_responses["dns"] = record
        advance_days(5)
    assert get_namespaces(ada.user) == {NAMESPACE}


def test_record_stays_valid_after_the_secret_key_changes(advance_days, ada, stub_responses, settings):
    NamespaceVerification.objects.create(user=ada.user, namespace=NAMESPACE, method="dns")
    NamespaceVerification.objects.create(user=ada.user, namespace="com.granted", method="admin")
    stub_responses["dns"] = derive_challenge(ada.user, DOMAIN)
    advance_days(1)
    settings.SECRET_KEY = "rotated"
    advance_days(9)
    assert get_namespaces(ada.user) == {NAMESPACE, "com.granted"}


@pytest.mark.parametrize(
    ("account", "day_count", "expected"),
    [
        ({"id": 1, "login": "Ada"}, 90, {"io.github.ada", "io.github.admin"}),
        ({"id": 1, "login": "Ada"}, 98, {"io.github.ada"}),
        ({"id": 1, "login": "lovelace"}, 9, {"io.github.admin"}),
        (404, 9, set()),
        (403, 98, {"io.github.ada", "io.github.admin"}),
    ],
)
def test_github_account_is_rechecked_and_an_organization_expires(
    advance_days, ada, stub_responses, account, day_count, expected
):
    ada.post("/namespaces", {"method": "github", "token": "any"})
    stub_responses |= {"/user/1": account, "/users/admin": {"id": 9, "type": "Organization"}}
    advance_days(day_count)
    assert get_namespaces(ada.user) == expected
