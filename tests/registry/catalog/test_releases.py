import threading

import pytest
from django.db import connection, transaction
from hypothesis import given
from hypothesis import strategies as st

from registry.catalog import change_log, readmes
from registry.catalog.models import ConsumerOffset, Server
from registry.catalog.services import releases
from tests.support.catalog import add_server, build_document

# Versions with the same number are equal under the official rules; None is not a semantic version.
PRECEDENCE = {
    "0.9.0": 1,
    "1.0.0+a": 2,
    "1.0.0+b": 2,
    "v1.9.0": 3,
    "1.10.0": 4,
    "2.0.0-rc.1": 5,
    "2.0.0": 6,
    "1.2": None,
    "2025.01.02": None,
}


def get_expected_latest(statuses):
    """Apply the official registry's rules in the order of publication."""
    latest = None
    for version in [v for v, status in statuses.items() if status != "deleted"] or statuses:
        if latest is None or PRECEDENCE[latest] is None or (PRECEDENCE[version] or 0) > PRECEDENCE[latest]:
            latest = version
    return latest


@pytest.mark.django_db
@given(st.lists(st.tuples(st.sampled_from(list(PRECEDENCE)), st.sampled_from(["active", "deprecated", "deleted"]))))
def test_latest_release_is_correct_after_any_status_sequence(steps):
    statuses = {}
    with transaction.atomic():
        for version, status in steps:
            if version in statuses:
                releases.set_release_status(Server.objects.get(), status, version=version)
            else:
                releases.publish_release(build_document(version=version))
            statuses[version] = status if version in statuses else "active"
            server = Server.objects.get()
            assert server.version == server.latest.version == get_expected_latest(statuses)
            assert server.is_visible == any(status != "deleted" for status in statuses.values())
        transaction.set_rollback(True)


@pytest.mark.django_db(transaction=True)
def test_concurrent_publishes_create_one_release():
    barrier, errors = threading.Barrier(4), []

    def publish_document():
        barrier.wait()
        try:
            releases.publish_release(build_document())
        except releases.DuplicateVersionError as error:
            errors.append(str(error))
        finally:
            connection.close()

    threads = [threading.Thread(target=publish_document) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert Server.objects.get().releases.count() == 1
    assert errors == ["cannot publish duplicate version: com.example/weather already has 1.0.0"] * 3


@pytest.mark.django_db
def test_consume_changes_delivers_once_and_retries_after_error():
    servers = [add_server(f"com.example/s{n}") for n in range(3)]
    with pytest.raises(ZeroDivisionError):
        change_log.consume_changes("test", lambda changes: 1 / 0)
    consumed = []
    while change_log.consume_changes("test", consumed.extend, limit=2):
        pass
    change_log.consume_changes("test", consumed.extend)
    assert [change.server for change in consumed] == servers


@pytest.mark.django_db
def test_prune_changes_keeps_unconsumed_entries(time_machine):
    ConsumerOffset.objects.all().delete()
    time_machine.move_to("2027-01-01")
    for n in range(4):
        add_server(f"com.example/s{n}")
    first_id = change_log.get_changes_after(0)[0].id
    change_log.consume_changes("slow", list, limit=2)
    change_log.prune_changes()
    assert len(change_log.get_changes_after(0)) == 4
    time_machine.shift(change_log.RETENTION_PERIOD * 2)
    change_log.prune_changes()
    assert [change.id - first_id for change in change_log.get_changes_after(0)] == [1, 2, 3]


def test_render_readme_removes_scripts_and_images():
    html = readmes.render_readme(
        "<script>x()</script>\n\n[a](javascript:x()) ![b](http://a.example/b.png) **c** <a onclick=x>"
    ).html
    assert "<strong>c</strong>" in html
    assert not any(word in html for word in ("<script", "href", "<img", "onclick"))
