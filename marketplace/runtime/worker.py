"""The embedded worker: runs probes, the sandbox and periodic jobs without a broker."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection
from functools import cache, partial

from django.db import DatabaseError, InterfaceError, connections
from django.utils import timezone

from marketplace.runtime.jobs import JOBS
from marketplace.runtime.supervisor import SupervisedProcess, is_orphan
from registry.scheduler.models import JobState
from registry.scheduler.runner import Job, run_if_due, run_without_lease, select_due_jobs, shutdown_event

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 1.0
RETRY_DELAY_SECONDS = 3.0
SHUTDOWN_TIMEOUT_SECONDS = 6.0
MAX_IDLE_CONNECTION_SECONDS = 5.0


def lower_process_priority() -> None:
    """Give web processes precedence. Call this before starting threads: on Linux, each has its own priority."""
    if sys.platform != "win32":
        os.nice(5)


def start_polling_thread(
    name: str,
    run_batch: Callable[[], bool | None],
    stop_event: threading.Event,
    idle_seconds: float = POLL_INTERVAL_SECONDS,
) -> threading.Thread:
    """Call `run_batch` until `stop_event` is set: without delay while it returns True, and also after it raises."""

    def run_loop() -> None:
        delay_seconds = 0.0
        while not stop_event.wait(delay_seconds):
            try:
                delay_seconds = 0 if run_batch() else idle_seconds
                if delay_seconds > MAX_IDLE_CONNECTION_SECONDS:
                    connections.close_all()
            except Exception as error:
                is_database_outage = isinstance(error, DatabaseError | InterfaceError)
                logger.error("The %s queue failed and will retry: %s", name, error, exc_info=not is_database_outage)
                connections.close_all()
                delay_seconds = RETRY_DELAY_SECONDS
        connections.close_all()

    thread = threading.Thread(target=run_loop, name=name, daemon=True)
    thread.start()
    return thread


def start_probe_thread(stop_event: threading.Event) -> threading.Thread:
    from registry.monitor.models import Endpoint
    from registry.monitor.probe_worker import ProbeWorker

    return start_polling_thread(
        "probes", lambda: ProbeWorker(Endpoint.objects.all(), lambda _: stop_event.is_set()).run(), stop_event
    )


def start_job_threads(queue: str) -> list[threading.Thread]:
    """Start the dedicated threads of the jobs of `queue` that have a `thread_count`."""
    return [
        start_polling_thread(job.name, partial(run_without_lease, job), shutdown_event, job.interval.total_seconds())
        for job in JOBS
        if job.queue == queue
        for _ in range(job.thread_count)
    ]


def probe_next_package() -> bool:
    from registry.monitor.services import packages

    _call_once(packages.apply_sandbox_setting)
    return packages.probe_next_package()


@cache
def _call_once(function: Callable[[], None]) -> None:
    function()


class JobQueue:
    """Runs the due jobs of one queue sequentially."""

    def __init__(self, jobs: list[Job], stop_event: threading.Event) -> None:
        self.jobs, self.stop_event = jobs, stop_event
        self.running_job_name = ""

    def run_due_jobs(self) -> bool:
        has_more = False
        for job in select_due_jobs(self.jobs):
            if not self.stop_event.is_set():
                self.running_job_name = job.name
                try:
                    has_more |= run_if_due(job)
                finally:
                    self.running_job_name = ""
        return has_more


def run_worker(queues: Collection[str]) -> None:
    """Process `queues` until SIGTERM, SIGINT or the exit of the supervising process."""
    stop_event, received_signals = shutdown_event, []
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda signal_number, _: received_signals.append(signal_number))
    lower_process_priority()  # The child process lowers its priority again, so probes precede indexing.
    general_worker = None
    if "probes" in queues and "general" in queues:
        general_worker, queues = (
            SupervisedProcess("worker", "--queue=general", "--no-alerts"),
            set(queues) - {"general"},
        )

    jobs = [job for job in JOBS if not job.thread_count]
    job_queues = {
        name: JobQueue(queue_jobs, stop_event)
        for name in queues
        if (queue_jobs := [job for job in jobs if job.queue == name])
    }
    threads = [start_polling_thread(name, queue.run_due_jobs, stop_event) for name, queue in job_queues.items()]
    threads += [thread for queue in queues for thread in start_job_threads(queue)]
    if "probes" in queues:
        threads.append(start_probe_thread(stop_event))
    if "sandbox" in queues:
        start_polling_thread("sandbox", probe_next_package, stop_event)

    while not received_signals and not is_orphan():
        time.sleep(0.2)

    stop_event.set()
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
    if general_worker:
        general_worker.request_stop()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    # Release the leases of jobs that exit with this process, so that the next worker need not wait for them.
    if interrupted_job_names := [queue.running_job_name for queue in job_queues.values() if queue.running_job_name]:
        JobState.objects.filter(name__in=interrupted_job_names).update(due_at=timezone.now())
    if general_worker:
        general_worker.wait_for_exit()
