"""Periodic jobs. Each app declares `JOBS` in its `tasks.py`; the embedded worker and Celery run the same jobs."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from django.utils import timezone

from registry.scheduler.clock import get_future_threshold
from registry.scheduler.leases import claim_due_rows
from registry.scheduler.models import JobState

logger = logging.getLogger(__name__)

# Set when the worker stops. Long-running jobs poll it.
shutdown_event = threading.Event()


@dataclass(frozen=True)
class Job:
    """`run` does a bounded, idempotent unit of work, and returns True if more is pending."""

    name: str
    run: Callable[[], bool | None]
    interval: timedelta
    queue: Literal["probes", "sandbox", "general", "alerts"] = "general"
    lease: timedelta = timedelta(minutes=2)
    # For a job that waits on the network or must not wait for other jobs. Above 0, it runs on this many dedicated
    # threads of each worker process and holds no job lease, so `run` must be safe to call concurrently.
    thread_count: int = 0


def select_due_jobs(jobs: list[Job]) -> list[Job]:
    """Return the `jobs` that are due, after resetting those that were scheduled before the clock stepped back."""
    states = JobState.objects.in_bulk([job.name for job in jobs], field_name="name")
    return [job for job in jobs if job.name not in states or _reset_or_check_due(job, states[job.name])]


def _reset_or_check_due(job: Job, state: JobState) -> bool:
    now, threshold = timezone.now(), get_future_threshold()
    if state.due_at is None or state.due_at <= now:
        return True
    finished_in_future = state.finished_at is not None and state.finished_at > threshold
    if not finished_in_future and state.due_at <= threshold + max(job.interval, job.lease):
        return False
    finished_at = now if finished_in_future else state.finished_at
    JobState.objects.filter(pk=state.pk, due_at=state.due_at).update(due_at=now, finished_at=finished_at)
    return True


def run_if_due(job: Job) -> bool:
    """Run `job` if it is due and not leased by another worker. Return True if it has more work pending."""
    _reset_or_check_due(job, JobState.objects.get_or_create(name=job.name)[0])
    claimed = claim_due_rows(JobState.objects.filter(name=job.name), 1, job.lease)
    if not claimed:
        return False
    has_more, error = _call_job(job)
    now = timezone.now()
    delay = timedelta() if has_more else min(job.interval, job.lease) if error else job.interval
    leased_state = JobState.objects.filter(name=job.name, due_at=claimed[0].due_at)
    leased_state.update(due_at=now + delay, finished_at=now, error=error)
    return has_more


def run_without_lease(job: Job) -> bool:
    """Run a job that has a `thread_count`, and record its result. Return True if it has more work pending."""
    has_more, error = _call_job(job)
    result = {"finished_at": timezone.now(), "error": error}
    if not JobState.objects.filter(name=job.name).update(**result):
        JobState.objects.get_or_create(name=job.name, defaults=result)
    return has_more


def _call_job(job: Job) -> tuple[bool, str]:
    try:
        return bool(job.run()), ""
    except Exception as error:
        logger.exception("Job %r failed", job.name)
        return False, repr(error)
