from datetime import timedelta

import pytest
from django.utils import timezone

from marketplace.alerts.models import AlertSettings
from registry.catalog import change_log
from registry.catalog.models import Change
from registry.catalog.services import releases
from tests.marketplace.alerts.support import create_user_with_server, get_kinds, record_statuses, run_alert_jobs
from tests.support.catalog import add_server, build_document, build_record, import_test_records

pytestmark = pytest.mark.django_db


@pytest.fixture
def advance_clock(time_machine):
    def advance_and_run_jobs(**duration):
        time_machine.move_to(timezone.now() + timedelta(**duration))
        for _ in range(2):
            run_alert_jobs()

    return advance_and_run_jobs


@pytest.mark.slow
@pytest.mark.parametrize(("last_status", "last_kind"), [("up", "recovered"), ("down", "down")])
def test_flapping_is_summarized_with_the_final_state(receiver, advance_clock, last_status, last_kind):
    server = add_server()
    user = create_user_with_server("ada", server)
    AlertSettings.objects.create(user=user, webhook_url=receiver.url)
    for status in ["down", "up"] * 9 + ["down", last_status]:
        record_statuses(server, status)
        advance_clock(minutes=5)
    assert get_kinds(user) == ["down", "recovered", "down"]
    advance_clock(minutes=15)
    advance_clock(days=2)
    assert [alert["type"] for alert in receiver.accepted] == ["down", "recovered", "down", last_kind]
    assert "10 times" in receiver.accepted[-1]["details"][-1]


def test_down_is_never_delayed_and_slow_flapping_is_damped(advance_clock):
    server = add_server()
    user = create_user_with_server("ada", server)
    for _ in range(24):
        record_statuses(server, "down")
        advance_clock(minutes=10)
        assert get_kinds(user)[-1] == "down"
        record_statuses(server, "up")
        advance_clock(minutes=50)
    advance_clock(hours=5)
    assert get_kinds(user) == ["down", "recovered"] * 4


def test_separate_outages_are_not_damped(advance_clock):
    server = add_server()
    user = create_user_with_server("ada", server)
    for count in (1, 2, 3):
        record_statuses(server, "down", "up")
        run_alert_jobs()
        assert get_kinds(user) == ["down", "recovered"] * count
        advance_clock(hours=2)


def test_summary_is_sent_after_clock_steps_back(advance_clock):
    server = add_server()
    user = create_user_with_server("ada", server)
    record_statuses(server, "down", "up", "down", "up")
    run_alert_jobs()
    advance_clock(days=-1)
    assert get_kinds(user) == ["down", "recovered"] * 2


def record_snapshot_change(server, old_tool, new_tool):
    ids = [add_server(f"com.example/{tool}", tools=[tool]).snapshot_id for tool in (old_tool, new_tool)]
    with change_log.acquire_write_lock():
        change_log.append_changes(
            [Change(server=server, kind="snapshot", detail={"from": ids[0], "to": ids[1], "first": False})]
        )


def test_frequent_snapshot_changes_are_summarized(mailoutbox, advance_clock):
    server = add_server()
    create_user_with_server("ada", server)
    for index in range(9):
        record_snapshot_change(server, f"tool{index}", f"tool{index + 1}")
        run_alert_jobs()
    assert len(mailoutbox) == 5
    advance_clock(minutes=16)
    assert len(mailoutbox) == 6
    assert all(text in mailoutbox[-1].body for text in ("tool6 added", "tool9 added", "summarizes 4 changes"))
    record_snapshot_change(server, "tool9", "tool10")
    advance_clock(minutes=0)
    advance_clock(minutes=16)
    assert len(mailoutbox) == 6
    advance_clock(minutes=45)
    assert "tool10 added" in mailoutbox[6].body


def test_frequent_releases_are_summarized(mailoutbox, advance_clock):
    create_user_with_server("ada", add_server())
    for major in range(2, 14):
        import_test_records(build_record(version=f"{major}.0.0"))
        run_alert_jobs()
    advance_clock(minutes=16)
    assert (len(mailoutbox), "13.0.0" in mailoutbox[-1].body) == (6, True)


def test_frequent_deprecations_are_summarized_with_final_status(mailoutbox, advance_clock):
    server = releases.publish_release(build_document()).server
    user = create_user_with_server("ada", server)
    for status in ["deprecated", "active"] * 9 + ["deleted"]:
        releases.set_release_status(server, status)
        run_alert_jobs()
    advance_clock(minutes=16)
    assert (get_kinds(user), len(mailoutbox)) == (["deprecated"] * 5 + ["withdrawn"], 6)
