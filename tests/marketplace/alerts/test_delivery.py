import socket
import sys
from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.utils import timezone

from marketplace.alerts.models import AlertSettings, Delivery
from marketplace.alerts.services import creation
from tests.marketplace.accounts.support import make_user, make_user_client
from tests.marketplace.alerts.support import create_user_with_server, record_statuses, run_alert_jobs
from tests.registry.monitor.test_workers import CELERY, query_column, run_process
from tests.support.catalog import add_server
from tests.support.services import Redis as RedisServer
from tests.support.site import PLAZA
from tests.support.waiting import wait_until

pytestmark = pytest.mark.django_db


def get_accepted_events(receiver):
    return [(alert["server"], alert["type"]) for alert in receiver.accepted]


@pytest.fixture
def server(receiver):
    server = add_server()
    AlertSettings.objects.create(user=create_user_with_server("ada", server), by_email=False, webhook_url=receiver.url)
    return server


@pytest.mark.parametrize("failure_count", [1, 2])
def test_recovered_waits_for_a_failed_down_alert(receiver, server, time_machine, failure_count):
    receiver.statuses = [503] * failure_count
    for status in ("down", "up"):
        record_statuses(server, status)
        run_alert_jobs()
    assert len(receiver.accepted) == (2 if failure_count == 1 else 0)
    time_machine.move_to(timezone.now() + timedelta(minutes=1))
    run_alert_jobs()
    assert get_accepted_events(receiver) == [(server.name, "down"), (server.name, "recovered")]


def test_failed_delivery_does_not_block_another_server_or_channel(receiver, server, mailoutbox):
    AlertSettings.objects.update(by_email=True)
    receiver.statuses = [503, 503]
    for status in ("down", "up"):
        record_statuses(server, status)
        run_alert_jobs()
    creation.create_test_alert(AlertSettings.objects.get().user)
    run_alert_jobs()
    assert (get_accepted_events(receiver), len(mailoutbox)) == ([(None, "test")], 3)


def test_delivery_is_abandoned_after_nine_attempts_and_unblocks_the_next(receiver, server, time_machine):
    receiver.statuses = [503] * 9
    record_statuses(server, "down")
    run_alert_jobs()
    while due_at := Delivery.objects.get().due_at:
        time_machine.move_to(due_at + timedelta(seconds=1))
        run_alert_jobs()
    record_statuses(server, "up")
    run_alert_jobs()
    assert (len(receiver.requests), get_accepted_events(receiver)) == (10, [(server.name, "recovered")])


def test_corrected_webhook_url_is_retried_at_once(receiver, server):
    receiver.statuses = [404]
    record_statuses(server, "down")
    run_alert_jobs()
    make_user_client(AlertSettings.objects.get().user).post("/account/alerts", {"webhook_url": f"{receiver.url}2"})
    run_alert_jobs()
    assert get_accepted_events(receiver) == [(server.name, "down")]


def test_alerts_continue_after_clock_steps_back(receiver, server, time_machine):
    receiver.statuses = [503]
    record_statuses(server, "down")
    run_alert_jobs()
    creation.create_test_alert(AlertSettings.objects.get().user)
    time_machine.move_to(timezone.now() - timedelta(hours=1))
    run_alert_jobs()
    assert sorted(alert["type"] for alert in receiver.accepted) == ["down", "test"]
    record_statuses(server, "up")
    run_alert_jobs()
    assert receiver.accepted[-1]["type"] == "recovered"


def test_test_alert_does_not_claim_delivery_without_a_channel():
    page = make_user_client(make_user()).post("/account/alerts/test", follow=True).text
    assert ("queued for delivery" in page, "no webhook or email" in page) == (False, True)


SEED_SCRIPT = """
import sys
from marketplace.runtime.bootstrap import initialize_site
initialize_site()
from allauth.account.models import EmailAddress
from marketplace.accounts.models import User
from marketplace.alerts.services.creation import create_test_alert
from marketplace.alerts.models import AlertSettings
from registry.mirror.models import Mirror

hanging_url, healthy_url, mirror_url = sys.argv[1:]
Mirror.objects.create(url=mirror_url)
for index, url in enumerate([hanging_url] * 100 + [healthy_url]):
    user = User.objects.create_user(f"user{index}", f"user{index}@people.example")
    EmailAddress.objects.create(user=user, email=user.email, verified=True)
    AlertSettings.objects.create(user=user, webhook_url=url)
    for _ in range(2):
        create_test_alert(user)
"""
FAILURE_COUNT_QUERY = "SELECT count(*) FROM alerts_delivery WHERE error != ''"


@pytest.mark.slow
@pytest.mark.parametrize(
    "mode", ["embedded", "general", pytest.param("celery", marks=pytest.mark.needs("redis-server"))]
)
def test_alert_arrives_before_any_hanging_webhook_mail_or_mirror_times_out(site, receiver, mode):
    with socket.create_server(("127.0.0.1", 0), backlog=128) as silent_server, ExitStack() as stack:
        address = f"127.0.0.1:{silent_server.getsockname()[1]}"
        site.env |= {"EMAIL_URL": f"smtp://{address}", "PLAZA_EMBEDDING_MODEL": ""}
        arguments = receiver.hanging_url, receiver.url, f"http://{address}/v0.1/servers"
        with run_process(site, sys.executable, "-c", SEED_SCRIPT, *arguments) as seed:
            assert seed.wait(120) == 0
        if mode == "celery":
            site.env["REDIS_URL"] = stack.enter_context(RedisServer(site.directory)).url
            stack.enter_context(run_process(site, *CELERY, "beat"))
            stack.enter_context(run_process(site, *CELERY, "worker", "--queues", "general", "--concurrency", "1"))
        else:
            stack.enter_context(
                run_process(site, PLAZA, "worker", *(["--queue", "general"] if mode == "general" else []))
            )
        wait_until(lambda: len(receiver.accepted) == 2, 180)
        assert query_column(site, FAILURE_COUNT_QUERY) == [0]
        assert query_column(site, "SELECT error FROM mirror_mirror") == [""]
        wait_until(lambda: len(receiver.hanging_requests) >= 100)
