"""Sends due deliveries concurrently, so that an unresponsive receiver delays no other.

Delivery is at least once: after a crash, an alert may be sent again with the same id.
"""

import time
from collections import Counter, defaultdict
from concurrent.futures import FIRST_COMPLETED, Future, wait
from datetime import datetime, timedelta

from anyio.from_thread import BlockingPortal, start_blocking_portal
from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from marketplace.alerts.models import Delivery
from marketplace.alerts.selectors import get_settings_by_user
from marketplace.alerts.services.senders import UndeliverableError, build_sender
from registry.protocol.messages import NO_MESSAGE, ProbeMessage, to_message
from registry.scheduler.clock import get_future_threshold, reset_future_rows
from registry.scheduler.leases import claim_due_rows
from registry.scheduler.runner import shutdown_event

# Webhooks stay below the usual limit of 1,024 open files. Retries may use half of each limit.
MAX_CONCURRENT: dict[str, int] = {Delivery.Channel.WEBHOOK: 800, Delivery.Channel.EMAIL: 20}
# For one user and channel. The limit is 1 until a delivery has succeeded.
MAX_CONCURRENT_PER_USER = 4
CLAIM_BATCH_SIZE = 100
POLL_SECONDS = 0.5
SHUTDOWN_TIMEOUT_SECONDS = 3
CLOCK_CHECK_SECONDS = 5
LEASE = timedelta(seconds=90)
RETRY_DELAYS = tuple(timedelta(seconds=delay) for delay in (5, 30, 120, 600, 3600, 4 * 3600, 12 * 3600, 24 * 3600))
RETRY_PERIOD = sum(RETRY_DELAYS, timedelta())
MIN_ATTEMPTS = 3


def send_due_deliveries() -> None:
    """Send until no delivery is due or in progress, or until the worker stops."""
    _reset_future_deliveries()
    if not _select_sendable().exists():
        return
    with start_blocking_portal() as portal:
        dispatcher = Dispatcher(portal)
        try:
            dispatcher.run_until_idle()
        finally:
            dispatcher.release_unfinished()


class Dispatcher:
    """Uses the database in the calling thread, and the network in the event loop of `portal`."""

    def __init__(self, portal: BlockingPortal) -> None:
        self.portal = portal
        self.in_progress: dict[Future[None], Delivery] = {}
        self.responsive_user_ids: dict[str, set[int]] = defaultdict(set)  # By channel: their last delivery succeeded.

    def run_until_idle(self) -> None:
        next_clock_check = time.monotonic() + CLOCK_CHECK_SECONDS
        while not shutdown_event.is_set():
            if time.monotonic() > next_clock_check:
                _reset_future_deliveries()
                next_clock_check = time.monotonic() + CLOCK_CHECK_SECONDS
            started_count = sum(self._start_deliveries(channel) for channel in MAX_CONCURRENT)
            if not self.in_progress:
                return
            self._record_results(wait(self.in_progress, 0 if started_count else POLL_SECONDS, FIRST_COMPLETED).done)
        self._record_results(wait(self.in_progress, SHUTDOWN_TIMEOUT_SECONDS).done)

    def release_unfinished(self) -> None:
        """Cancel what is in progress, so that the next worker need not wait for its lease."""
        for future in self.in_progress:
            future.cancel()
        for delivery in self.in_progress.values():
            Delivery.objects.filter(pk=delivery.pk, due_at=delivery.due_at).update(due_at=timezone.now())

    def _start_deliveries(self, channel: str) -> int:
        ids = self._select_delivery_ids(channel)
        if not ids:
            return 0
        leased = claim_due_rows(Delivery.objects.filter(pk__in=ids).only("due_at"), len(ids), LEASE)
        claimed = Delivery.objects.filter(pk__in=[row.pk for row in leased]).order_by("id")
        claimed = claimed.select_related("alert__user", "alert__server")
        deliveries = list(claimed.defer("alert__server__readme", "alert__server__readme_html"))
        settings_by_user = get_settings_by_user({delivery.alert.user_id for delivery in deliveries})
        for delivery in deliveries:
            sender = build_sender(delivery, settings_by_user[delivery.alert.user_id])
            self.in_progress[self.portal.start_task_soon(sender)] = delivery
        return len(deliveries)

    def _select_delivery_ids(self, channel: str) -> list[int]:
        """Return the ids that fit the limits of `channel` and of each user, with first attempts before retries."""
        active = [delivery for delivery in self.in_progress.values() if delivery.channel == channel]
        counts = Counter(delivery.alert.user_id for delivery in active)
        free_count = min(MAX_CONCURRENT[channel] - len(active), CLAIM_BATCH_SIZE)
        free_retry_count = MAX_CONCURRENT[channel] // 2 - sum(delivery.attempts > 0 for delivery in active)

        def has_capacity(user_id: int) -> bool:
            return counts[user_id] < (MAX_CONCURRENT_PER_USER if user_id in self.responsive_user_ids[channel] else 1)

        busy_user_ids = [user_id for user_id in counts if not has_capacity(user_id)]
        sendable = _select_sendable().filter(channel=channel).exclude(alert__user__in=busy_user_ids)
        candidates = sendable.order_by("attempts", "id").values_list("id", "alert__user", "attempts")
        ids = []
        for delivery_id, user_id, attempts in candidates[:free_count]:
            if has_capacity(user_id) and (not attempts or free_retry_count > 0):
                ids.append(delivery_id)
                counts[user_id] += 1
                free_retry_count -= attempts > 0
        return ids

    def _record_results(self, futures: set[Future[None]]) -> None:
        if not futures:
            return
        now, ids_by_update = timezone.now(), defaultdict(list)
        for future in futures:
            delivery, error = self.in_progress.pop(future), future.exception()
            message = _get_error_message(error) if error else NO_MESSAGE
            ids_by_update[delivery.due_at, _get_retry_time(delivery, error, now), message].append(delivery.pk)
            responsive = self.responsive_user_ids[delivery.channel]
            (responsive.discard if error else responsive.add)(delivery.alert.user_id)
        with transaction.atomic():
            for (lease_end, retry_at, message), ids in ids_by_update.items():
                leased = Delivery.objects.filter(pk__in=ids, due_at=lease_end)
                leased.update(attempts=F("attempts") + 1, due_at=retry_at, retry_at=retry_at, error=message)


def _get_error_message(error: BaseException) -> ProbeMessage:
    if error.args and isinstance(error.args[0], ProbeMessage):
        return error.args[0]
    return to_message((str(error) or repr(error))[:300])


def _select_sendable() -> QuerySet[Delivery]:
    pending = Delivery.objects.filter(due_at__isnull=False)
    earlier = pending.filter(ordering_key=OuterRef("ordering_key"), id__lt=OuterRef("id"))
    return Delivery.objects.filter(~Exists(earlier), due_at__lte=timezone.now())


def _get_retry_delay(attempts: int) -> timedelta:
    return RETRY_DELAYS[min(attempts, len(RETRY_DELAYS)) - 1]


def _get_retry_time(delivery: Delivery, error: BaseException | None, now: datetime) -> datetime | None:
    attempts = delivery.attempts + 1
    # By age, since a later alert brings retries forward, and a backlog must not take RETRY_PERIOD for each alert.
    is_expired = attempts >= MIN_ATTEMPTS and now - delivery.alert.occurred_at >= RETRY_PERIOD
    is_retryable = error and not isinstance(error, UndeliverableError) and not is_expired
    return now + _get_retry_delay(attempts) if is_retryable else None


def _reset_future_deliveries() -> None:
    future = Delivery.objects.filter(due_at__gt=get_future_threshold() + LEASE)
    for attempts in set(future.values_list("attempts", flat=True)):
        reset_future_rows(future.filter(attempts=attempts), _get_retry_delay(attempts) if attempts else LEASE)
