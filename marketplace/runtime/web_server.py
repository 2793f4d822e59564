"""The processes of `plaza serve`: granian's web processes, and the embedded worker or the index updater."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from importlib import import_module
from wsgiref.types import WSGIApplication

from django.conf import settings
from django.db import connection, connections
from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels
from granian.server.mp import WorkerProcess

from marketplace.asgi import AsgiApplication
from marketplace.client.gc_tuning import suspend_gc
from marketplace.operations.process_metrics import register_web_process
from marketplace.runtime.supervisor import STOP_TIMEOUT_SECONDS, SupervisedProcess

# Stalled uploads and upstream waits count as requests in flight, and cost little.
MAX_REQUESTS_IN_FLIGHT = 16_384
WORKER_START_DELAY_SECONDS = 1  # Leaves the CPU to the first requests.


def _start_background_process(with_worker: bool) -> SupervisedProcess | None:
    if with_worker:
        return SupervisedProcess("worker", delay_seconds=WORKER_START_DELAY_SECONDS)
    # The worker may be on another machine, and each machine stores its own vectors. Searches update the keyword index.
    if connection.vendor == "postgresql" and settings.PLAZA_EMBEDDING_MODEL.strip():
        return SupervisedProcess("index", "--watch", delay_seconds=WORKER_START_DELAY_SECONDS)
    return None


@suspend_gc()
def _import_application() -> WSGIApplication:
    from marketplace.wsgi import application

    import_module(settings.ROOT_URLCONF)
    return application


def _load_application() -> Callable[..., object]:
    application = AsgiApplication(_import_application())
    register_web_process()
    gc.set_threshold(10_000)  # Above the allocations of one request, so that most requests trigger no collection.
    threading.Thread(target=_terminate_on_parent_exit, daemon=True).start()
    return application


def _terminate_on_parent_exit() -> None:
    """Without this, a web process would keep the port after a SIGKILL of the main process."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def run_web_server(
    host: str, port: int, process_count: int, with_worker: bool, on_listening: Callable[[], None]
) -> None:
    if sys.platform == "linux":
        # Forked web processes share the imported modules, which saves about 1 s of CPU and their memory for each.
        # Granian has no public option for this. If it drops the attribute, processes are spawned, which is only slower.
        WorkerProcess._spawn_method = "fork"
        _import_application()
        connections.close_all()
    server = Granian(
        "marketplace.wsgi:application",
        address=host,
        port=port,
        interface=Interfaces.ASGINL,
        http=HTTPModes.http1,  # Cleartext HTTP/2 allows 200 streams of 16 MiB of headers on one connection.
        workers=process_count,
        backpressure=MAX_REQUESTS_IN_FLIGHT,
        websockets=False,
        log_level=LogLevels.error,
        respawn_failed_workers=True,
        workers_kill_timeout=STOP_TIMEOUT_SECONDS,
    )
    server.on_startup(on_listening)
    background_process = _start_background_process(with_worker)
    try:
        server.serve(target_loader=_load_application, wrap_loader=False)
    finally:
        if background_process:
            background_process.request_stop()
            background_process.wait_for_exit()
