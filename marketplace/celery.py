"""The Celery application: `celery -A marketplace worker` and `celery -A marketplace beat`.

The schedule is in the database. A message only triggers a poll, so a lost or duplicate message is harmless.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

from celery import Celery, beat, signals
from django.conf import settings
from django.db import connections

from marketplace.runtime.bootstrap import initialize_site, setup_django

setup_django()

from marketplace.runtime import worker  # noqa: E402
from marketplace.runtime.jobs import JOBS  # noqa: E402
from registry.scheduler.runner import run_if_due, shutdown_event  # noqa: E402

if not settings.REDIS_URL:
    raise SystemExit("Celery requires REDIS_URL. Without Redis, run `plaza worker` instead.")

JOBS_BY_NAME = {job.name: job for job in JOBS}
MAX_POLL_INTERVAL_SECONDS = min(10.0, settings.PLAZA_CHECK_INTERVAL)
TIME_SLICE_SECONDS = 10.0  # After this, a task with remaining work yields to the other tasks in its queue.


def _build_schedule_entry(interval_seconds: float, task: str, queue: str, *arguments: str) -> dict[str, Any]:
    # No `expires`: behind a backlog, every message could expire before it is consumed.
    return {"task": task, "schedule": interval_seconds, "args": arguments, "options": {"queue": queue}}


class Scheduler(beat.Scheduler):
    """Keeps its state in memory, so there is no file to lose, and continues after the clock steps back."""

    def tick(self, *args: Any, **kwargs: Any) -> float:
        now = self.app.now()
        if future_entries := [entry for entry in self.schedule.values() if entry.last_run_at > now]:
            for entry in future_entries:
                entry.last_run_at = now
            self.populate_heap()
        return super().tick(*args, **kwargs)


app = Celery("plaza", broker=settings.REDIS_URL)
app.conf.update(
    task_queues={name: {"exchange": name, "routing_key": name} for name in ("probes", "sandbox", "general", "alerts")},
    task_default_queue="general",
    task_ignore_result=True,
    worker_prefetch_multiplier=1,
    worker_hijack_root_logger=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_transport_options={
        "socket_timeout": 30,
        "socket_connect_timeout": 10,
        "socket_keepalive": True,
        # No message needs redelivery, and with it a worker deadlocks if Redis stops while it holds a message.
        "ack_emulation": False,
    },
    beat_scheduler="marketplace.celery:Scheduler",
    beat_schedule={
        "probes": _build_schedule_entry(2, "plaza.keep_probing", "probes"),
        "packages": _build_schedule_entry(MAX_POLL_INTERVAL_SECONDS, "plaza.probe_packages", "sandbox"),
        **{
            f"job {name}": _build_schedule_entry(
                min(max(job.interval.total_seconds() / 2, 1), MAX_POLL_INTERVAL_SECONDS),
                "plaza.run_job",
                job.queue,
                name,
            )
            for name, job in JOBS_BY_NAME.items()
            if not job.thread_count
        },
        **{
            f"threads {queue}": _build_schedule_entry(2, "plaza.start_job_threads", queue, queue)
            for queue in {job.queue for job in JOBS_BY_NAME.values() if job.thread_count}
        },
    },
)

_threads_lock = threading.Lock()
_threads_by_queue: dict[str, list[threading.Thread]] = {}


def _start_threads_once(queue: str, start_threads: Callable[[], list[threading.Thread]]) -> None:
    with _threads_lock:
        if queue not in _threads_by_queue:
            _threads_by_queue[queue] = start_threads()


@app.task(name="plaza.keep_probing")
def start_probe_worker() -> None:
    """The probe thread outlives the task, because a batch per task would wait for its slowest probe."""
    _start_threads_once("probes", lambda: [worker.start_probe_thread(shutdown_event)])


@app.task(name="plaza.start_job_threads")
def start_job_threads(queue: str) -> None:
    """The threads outlive the task, so a job that waits on the network occupies no process of the pool."""
    _start_threads_once(queue, lambda: worker.start_job_threads(queue))


@app.task(name="plaza.probe_packages")
def probe_packages() -> None:
    _run_for_time_slice(worker.probe_next_package)


@app.task(name="plaza.run_job")
def run_job(name: str) -> None:
    _run_for_time_slice(lambda: run_if_due(JOBS_BY_NAME[name]))


def _run_for_time_slice(run_batch: Callable[[], bool]) -> None:
    deadline = time.monotonic() + TIME_SLICE_SECONDS
    while run_batch() and time.monotonic() < deadline:
        pass


@signals.worker_init.connect
def prepare_worker(**_: object) -> None:
    initialize_site()
    worker.lower_process_priority()
    connections.close_all()  # The pool's processes are forked next.


@signals.celeryd_after_setup.connect
def include_alerts_queue(**_: object) -> None:
    """`general` includes `alerts`, as for `plaza worker`."""
    queues = app.amqp.queues
    if "general" in queues.consume_from:
        queues.select([*queues.consume_from, "alerts"])


@signals.worker_process_shutdown.connect
@signals.worker_shutdown.connect
def stop_threads(**_: object) -> None:
    shutdown_event.set()
    deadline = time.monotonic() + worker.SHUTDOWN_TIMEOUT_SECONDS
    for threads in _threads_by_queue.values():
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
