from datetime import timedelta

import pytest

from registry.scheduler.leases import claim_due_rows
from registry.scheduler.models import JobState
from registry.scheduler.runner import Job, run_if_due

pytestmark = pytest.mark.django_db
HOUR = timedelta(hours=1)


def test_claimed_row_is_due_again_only_after_lease_expires(time_machine):
    time_machine.move_to("2027-01-01")
    row = JobState.objects.create(name="a")
    assert claim_due_rows(JobState.objects.all(), 5, HOUR) == [row]
    assert claim_due_rows(JobState.objects.all(), 5, HOUR) == []
    time_machine.shift(2 * HOUR)
    assert claim_due_rows(JobState.objects.all(), 5, HOUR) == [row]


def test_job_is_due_immediately_only_if_it_returns_true():
    return_values = [True, False, False]
    job = Job("a", lambda: return_values.pop(0), interval=HOUR)
    assert [run_if_due(job) for _ in range(3)] == [True, False, False]
    assert return_values == [False]


def test_failed_job_stores_its_error():
    run_if_due(Job("a", lambda: 1 / 0, interval=HOUR))
    assert "ZeroDivisionError" in JobState.objects.get().error


@pytest.mark.parametrize("step", [timedelta(minutes=1), HOUR, 1000 * HOUR])
def test_job_runs_after_clock_steps_back(time_machine, step):
    runs = []
    job = Job("a", lambda: runs.append(1), interval=timedelta(minutes=5))
    time_machine.move_to("2027-01-01")
    run_if_due(job)
    time_machine.shift(-step)
    for _ in range(3):
        run_if_due(job)
    assert len(runs) == 2


def test_lease_of_killed_job_expires_after_clock_steps_back(time_machine):
    runs = []
    job = Job("a", lambda: runs.append(1), interval=timedelta(seconds=2))
    time_machine.move_to("2027-01-01")
    JobState.objects.create(name="a")
    claim_due_rows(JobState.objects.all(), 1, job.lease)
    run_if_due(job)
    assert runs == []
    time_machine.shift(-HOUR)
    run_if_due(job)
    assert runs == [1]
