"""Distinguishes a server's failure from a local network outage, by whether other hosts respond."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from registry.monitor import addresses, state_machine
from registry.protocol.prober import ProbeTarget
from registry.protocol.result import ErrorCode, ProbeResult, Status

# A local firewall or captive portal produces these errors for public hosts.
TLS_ERRORS = (ErrorCode.TLS, ErrorCode.CERTIFICATE)
NO_RESPONSE_ERRORS = (ErrorCode.REFUSED, ErrorCode.TIMEOUT, ErrorCode.DISCONNECTED, *TLS_ERRORS)
REFERENCE_HOST_COUNT = 3
SAMPLE_SIZE = 20
POLL_SECONDS = 1.0  # Probes that are already running usually finish within this time.
REFERENCE_TIMEOUT_SECONDS = 5.0

ProbeFunction = Callable[[ProbeTarget], Awaitable[ProbeResult]]


class ConnectivityMonitor:
    """Tracks direct and proxied probes separately, since a direct response proves nothing about the proxy."""

    def __init__(self) -> None:
        self._history_by_is_proxied = {False: ConnectivityHistory(), True: ConnectivityHistory()}

    def record_result(self, hostname: str, target: ProbeTarget, result: ProbeResult, started_at: float) -> None:
        self._history_by_is_proxied[result.is_proxied].record_result(hostname, target, result, started_at)

    def is_possibly_local_failure(self, hostname: str, result: ProbeResult) -> bool:
        is_unanswered = result.error_code in NO_RESPONSE_ERRORS and _is_remote(hostname, result)
        return result.status == Status.DOWN and (result.is_network_error or is_unanswered)

    async def is_offline(self, hostname: str, result: ProbeResult, probe: ProbeFunction) -> bool:
        return await self._history_by_is_proxied[result.is_proxied].is_offline(hostname, result, probe)


class ConnectivityHistory:
    """The hosts that this process reached recently. Another worker's results prove nothing about this one."""

    def __init__(self) -> None:
        # The last hosts that responded, with the time and target. The key is True for public hosts, False for all.
        self._reference_hosts: dict[bool, dict[str, tuple[float, ProbeTarget]]] = {True: {}, False: {}}
        self._reference_probes: dict[bool, asyncio.Task[None]] = {}
        self._unresponsive_hosts: set[str] = set()
        self._sample: dict[str, bool] = {}  # `is_network_error` of the last public hosts that have ever responded.

    def record_result(self, hostname: str, target: ProbeTarget, result: ProbeResult, started_at: float) -> None:
        if result.error_code in (*state_machine.NO_CONTACT_ERRORS, ErrorCode.INVALID_URL):
            return
        is_public = _is_public(hostname, result)
        if is_public and target.protocol_variant:
            self._sample.pop(hostname, None)
            self._sample[hostname] = result.is_network_error
            if len(self._sample) > SAMPLE_SIZE:
                del self._sample[next(iter(self._sample))]
        if result.is_network_error or result.error_code in NO_RESPONSE_ERRORS:
            if is_public and len(self._unresponsive_hosts) < REFERENCE_HOST_COUNT:
                self._unresponsive_hosts.add(hostname)
            return
        if is_public:
            self._unresponsive_hosts.clear()
        responded_at = started_at + (result.latency_ms or 0) / 1000
        all_hosts, public_hosts = self._reference_hosts[False], self._reference_hosts[True]
        # An IP literal succeeds without DNS. Use it as a public reference host only if no DNS name has responded.
        is_eligible = addresses.is_dns_name(hostname) or not any(map(addresses.is_dns_name, public_hosts))
        for hosts in (all_hosts, public_hosts) if is_public and is_eligible else (all_hosts,):
            if result.retry_after or result.status == Status.THROTTLED:
                hosts.pop(hostname, None)
            elif responded_at > hosts.get(hostname, (0,))[0]:
                hosts[hostname] = responded_at, target
                if len(hosts) > REFERENCE_HOST_COUNT:
                    del hosts[min(hosts, key=lambda name: hosts[name][0])]

    async def is_offline(self, hostname: str, result: ProbeResult, probe: ProbeFunction) -> bool:
        """Return True if no other host responds after the failure `result`, which has just occurred."""
        failed_at, is_public, is_remote = time.monotonic(), _is_public(hostname, result), _is_remote(hostname, result)
        needs_reference = result.error_code == ErrorCode.UNREACHABLE or (is_remote and result.is_network_error)
        # During a local DNS outage, cached records keep a few hosts reachable.
        if is_public and needs_reference and sum(self._sample.values()) > SAMPLE_SIZE * 0.6:
            return True

        def get_response_times() -> list[float]:
            return [timestamp for name, (timestamp, _) in self._reference_hosts[is_public].items() if name != hostname]

        while max(get_response_times(), default=0) <= failed_at:
            elapsed_seconds = time.monotonic() - failed_at
            if not get_response_times() and (elapsed_seconds > REFERENCE_TIMEOUT_SECONDS or not is_remote):
                return needs_reference or (is_public and len(self._unresponsive_hosts) >= REFERENCE_HOST_COUNT)
            if elapsed_seconds > 2 * REFERENCE_TIMEOUT_SECONDS + POLL_SECONDS:
                return True
            await asyncio.sleep(POLL_SECONDS)
            task, response_times = self._reference_probes.get(is_public), get_response_times()
            if response_times and max(response_times) <= failed_at and (task is None or task.done()):
                self._reference_probes[is_public] = asyncio.create_task(self._probe_reference_hosts(is_public, probe))
        return False

    async def _probe_reference_hosts(self, is_public: bool, probe: ProbeFunction) -> None:
        """Takes at least `REFERENCE_TIMEOUT_SECONDS`, which limits the rate however many failures are waiting."""

        async def probe_host(hostname: str, target: ProbeTarget) -> None:
            started_at = time.monotonic()
            with suppress(TimeoutError):
                result = await asyncio.wait_for(probe(target), REFERENCE_TIMEOUT_SECONDS)
                self.record_result(hostname, target, result, started_at)

        probes = [probe_host(hostname, target) for hostname, (_, target) in self._reference_hosts[is_public].items()]
        await asyncio.gather(*probes, asyncio.sleep(REFERENCE_TIMEOUT_SECONDS))


def _is_public(hostname: str, result: ProbeResult) -> bool:
    return addresses.is_public_host(result.ip_address or hostname)


def _is_remote(hostname: str, result: ProbeResult) -> bool:
    """Return True if the probe depended on the uplink or on the proxy."""
    return result.is_proxied or _is_public(hostname, result)
