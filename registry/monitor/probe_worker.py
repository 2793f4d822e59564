"""The probe loop: claim due endpoints, probe them within each host's rate limit, and record the results."""

import asyncio
import gc
import logging
import socket
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from weakref import WeakValueDictionary

from django.conf import settings
from django.db import connections
from django.db.models import QuerySet
from django.utils import timezone

from registry.monitor import addresses, state_machine
from registry.monitor.allowlist import get_site_allowlist
from registry.monitor.connectivity import ConnectivityMonitor
from registry.monitor.leases import FinishedTask, LeaseManager, ProbeTask
from registry.monitor.models import Endpoint
from registry.monitor.services import credentials, endpoints
from registry.monitor.state_machine import ProbeAttempt
from registry.protocol.prober import Prober, ProbeTarget
from registry.protocol.result import ErrorCode, ProbeResult, Status

logger = logging.getLogger(__name__)

POLL_SECONDS = 1.0
SHUTDOWN_TIMEOUT_SECONDS = 3.0
MAX_CONCURRENT_PROBES = 800  # Each buffers up to 180 KB of an oversized response.
MAX_CONCURRENT_PROBES_PER_HOST = 6
HANDSHAKES_PER_ITERATION = 8  # Running the same step of several handshakes together costs less CPU time.


class ConcurrencyLimiter:
    """Endpoints whose last probe timed out get at most half of the slots, so they cannot starve the others."""

    def __init__(self, slot_count: int) -> None:
        self.all_slots, self.slow_slots = asyncio.Semaphore(slot_count), asyncio.Semaphore(slot_count // 2)

    def get_semaphores(self, is_slow: bool) -> tuple[asyncio.Semaphore, ...]:
        return (self.slow_slots, self.all_slots) if is_slow else (self.all_slots,)


class HostRateLimiter(ConcurrencyLimiter):
    def __init__(self) -> None:
        super().__init__(MAX_CONCURRENT_PROBES_PER_HOST)
        self.rate_lock = asyncio.Lock()
        self.timer: asyncio.TimerHandle | None = None

    def allow_next_probe(self) -> None:
        if self.timer:
            self.timer.cancel()
            self.timer = None
            self.rate_lock.release()


class ProbeWorker:
    """The event loop runs the probes, and one thread does all the database work between them."""

    def __init__(self, queryset: QuerySet[Endpoint], should_stop: Callable[[LeaseManager], bool]) -> None:
        """`should_stop` is called in the database thread after each batch is recorded."""
        self.leases, self.should_stop = LeaseManager(queryset), should_stop
        self.allowlist = get_site_allowlist()
        self.prober = Prober(self.allowlist, settings.PLAZA_PROBE_TIMEOUT)
        self.connectivity = ConnectivityMonitor()
        self.limiter = ConcurrencyLimiter(_reserve_file_descriptors())
        self.rate_limiters: WeakValueDictionary[str, HostRateLimiter] = WeakValueDictionary()
        self.tasks: set[asyncio.Task[None]] = set()
        self.running_tasks: set[asyncio.Task[None] | None] = set()
        self.finished_tasks: list[FinishedTask] = []
        self.full_probe_starts = asyncio.Semaphore(1)
        self.handshake_starts = asyncio.Semaphore(HANDSHAKES_PER_ITERATION)
        self.can_probe, self.is_idle = asyncio.Event(), asyncio.Event()

    def run(self) -> None:
        """Block until `should_stop` returns True or a database error occurs, after which the leases expire."""
        gc.set_threshold(20_000)  # At the default of 700, garbage collection takes 10% of the CPU time.
        with asyncio.Runner(loop_factory=_create_event_loop) as runner, ThreadPoolExecutor(1, "monitor") as executor:
            try:
                runner.run(self._run_loop(executor))
            finally:
                executor.submit(connections.close_all)

    async def _run_loop(self, executor: ThreadPoolExecutor) -> None:
        loop = asyncio.get_running_loop()
        try:
            while True:
                # No probe starts during the write: a busy event loop would prolong SQLite's write lock.
                self.can_probe.clear()
                finished_tasks, self.finished_tasks = self.finished_tasks, []
                probe_tasks, has_backlog = await loop.run_in_executor(executor, self._record_and_claim, finished_tasks)
                if probe_tasks is None:
                    break
                self.can_probe.set()
                for probe_task in probe_tasks:
                    task = asyncio.create_task(self._run_task(probe_task))
                    self.tasks.add(task)
                    task.add_done_callback(self._on_task_done)
                self.is_idle.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.is_idle.wait(), POLL_SECONDS / 5 if has_backlog else POLL_SECONDS)
        finally:
            await self._stop_probing()
            await loop.run_in_executor(executor, self._record_and_release)

    def _record_and_claim(self, finished_tasks: list[FinishedTask]) -> tuple[list[ProbeTask] | None, bool]:
        self.leases.record_attempts(finished_tasks)
        if self.should_stop(self.leases):
            return None, False
        has_backlog = endpoints.consume_change_batch()
        return self.leases.claim_tasks(), has_backlog

    def _record_and_release(self) -> None:
        self.leases.record_attempts(self.finished_tasks)
        self.leases.release_all()

    async def _stop_probing(self) -> None:
        self.can_probe.clear()
        if running_tasks := self.tasks & self.running_tasks:
            await asyncio.wait(running_tasks, timeout=SHUTDOWN_TIMEOUT_SECONDS)
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        if not self.tasks:
            self.is_idle.set()

    async def _run_task(self, task: ProbeTask) -> None:
        """Every task must produce an attempt, or its lease would be renewed indefinitely."""
        try:
            result, is_offline = await self._probe_endpoint(task)
        except Exception:
            logger.exception("Could not probe endpoint %s", task.endpoint.pk)
            result, is_offline = state_machine.INTERNAL_ERROR_RESULT, False
        self.finished_tasks.append((task, ProbeAttempt(result, timezone.now(), task.is_full_probe, is_offline)))

    async def _probe_endpoint(self, task: ProbeTask) -> tuple[ProbeResult, bool]:
        """Return the result, and whether the local network is offline."""
        endpoint = task.endpoint
        target = ProbeTarget(endpoint.address, endpoint.transport, endpoint.protocol_variant)
        result, is_offline = await self._send_probe(task, target), False
        if result.error_code == ErrorCode.INTERNAL_ERROR:  # Usually transient event loop lag.
            result = await self._send_probe(task, target)
        if not task.is_full_probe and state_machine.has_auth_changed(endpoint, result):
            task.is_full_probe = True
            result = await self._send_probe(task, target)
        if self.connectivity.is_possibly_local_failure(task.host.name, result):
            is_offline = await self.connectivity.is_offline(task.host.name, result, self.prober.probe_handshake)
            if not is_offline and not endpoint.was_contacted:
                # A first probe sets the status at once, and the local network may have only just recovered.
                result = await self._send_probe(task, target)
        if task.credential and result.status == Status.AUTH_REQUIRED:
            authenticated = await self._send_probe(task, replace(target, headers=task.credential.headers))
            result = credentials.merge_authenticated_result(result, authenticated, task.credential)
        return result, is_offline

    async def _send_probe(self, task: ProbeTask, target: ProbeTarget) -> ProbeResult:
        rate_limiter = self.rate_limiters.setdefault(task.host.name, HostRateLimiter())
        prober = await self._build_builtin_prober(target.url) if task.is_builtin else self.prober
        async with self._acquire_slot(rate_limiter, task):
            started_at, timer = time.monotonic(), rate_limiter.timer
            result = await (prober.probe_capabilities if task.is_full_probe else prober.probe_handshake)(target)
        if result.error_code not in state_machine.NO_CONTACT_ERRORS:
            task.host.backoff_factor = state_machine.compute_backoff_factor(task.host.backoff_factor, result)
        elif timer is rate_limiter.timer and not result.ip_address:
            rate_limiter.allow_next_probe()
        if not target.headers and not task.is_builtin:
            self.connectivity.record_result(task.host.name, target, result, started_at)
        return result

    async def _build_builtin_prober(self, url: str) -> Prober:
        """Allow the addresses of the built-in server's `url`. Other servers with the same URL get no exception."""
        allowlist = self.allowlist
        host, port = addresses.get_hostname(url), int(addresses.get_origin(url).rpartition(":")[2])
        flags = 0 if allowlist.can_resolve(host) else socket.AI_NUMERICHOST
        with suppress(OSError, ValueError):  # The probe reports the DNS error.
            for *_, address in await asyncio.get_running_loop().getaddrinfo(host, port, flags=flags):
                allowlist = allowlist.with_exception(str(address[0]), port)
        return Prober(allowlist, settings.PLAZA_PROBE_TIMEOUT)

    @asynccontextmanager
    async def _acquire_slot(self, rate_limiter: HostRateLimiter, task: ProbeTask) -> AsyncIterator[None]:
        acquired, asyncio_task, is_slow = [], asyncio.current_task(), task.endpoint.last_probe_timed_out
        try:
            for semaphore in (*rate_limiter.get_semaphores(is_slow), *self.limiter.get_semaphores(is_slow)):
                await semaphore.acquire()
                acquired.append(semaphore)
            await rate_limiter.rate_lock.acquire()
            # Each loop iteration starts one full probe or a few handshakes. Under CPU load they wait here,
            # where the delay counts towards neither their timeout nor their latency.
            async with self.full_probe_starts if task.is_full_probe else self.handshake_starts:
                await asyncio.sleep(0)
                await self.can_probe.wait()
            delay_seconds = task.host.seconds_between_probes
            rate_limiter.timer = asyncio.get_running_loop().call_later(delay_seconds, rate_limiter.allow_next_probe)
            self.running_tasks.add(asyncio_task)
            yield
        finally:
            self.running_tasks.discard(asyncio_task)
            for semaphore in acquired:
                semaphore.release()


def _create_event_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:  # Windows
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()


def _reserve_file_descriptors() -> int:
    """Raise the open file limit and return how many probes fit in it. One probe may hold two sockets and a file."""
    try:
        import resource
    except ImportError:  # Windows
        return MAX_CONCURRENT_PROBES
    limit = 4 * MAX_CONCURRENT_PROBES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < limit:
        limit = min(limit, hard) if hard > 0 else limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    return limit // 4
