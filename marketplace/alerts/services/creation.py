"""Creates alerts from the change log. They commit with the consumer's offset, so none is lost or duplicated."""

from datetime import timedelta
from functools import partial
from uuid import uuid4

from django.db.models import CharField, Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Cast, Concat
from django.urls import reverse
from django.utils import timezone

from marketplace.accounts.models import User
from marketplace.alerts.models import RETENTION_PERIOD, Alert, EndpointState
from marketplace.alerts.selectors import Recipients, load_recipients
from marketplace.alerts.services import content_changes, outages
from marketplace.alerts.services.content_changes import DiffCache, is_content_change
from marketplace.alerts.services.outbox import build_alerts, create_alerts, exclude_existing_alerts, queue_deliveries
from marketplace.moderation.services.reports import get_hidden_message
from registry.catalog import change_log
from registry.catalog.models import Change, ConsumerOffset, Server
from registry.monitor.models import Endpoint
from registry.scheduler.clock import get_future_threshold

CONSUMER_NAME = "alerts"
BATCH_SIZE = 500
MAX_DEFERRAL = timedelta(minutes=10)
HIDDEN_EVENT_PREFIX = "hidden:"


def process_changes() -> bool:
    # Selected first, so that the results of their probes are in the change log when it is read.
    ready_ids = list(_select_ready_alerts().values_list("pk", flat=True))
    if change_log.consume_changes(CONSUMER_NAME, partial(_handle_changes, _compute_diffs()), BATCH_SIZE):
        return True
    if ready_ids:
        with change_log.acquire_write_lock():
            deferred = Alert.objects.filter(pk__in=ready_ids, is_deferred=True)
            queue_deliveries(list(deferred.order_by("id")))
            deferred.update(is_deferred=False)
    outages.send_due_summaries()
    return False


def delete_expired_rows() -> None:
    cutoff = timezone.now() - RETENTION_PERIOD
    # The alerts of a server that is still hidden record whom to notify when it is restored.
    Alert.objects.filter(occurred_at__lt=cutoff).exclude(event_key__startswith=HIDDEN_EVENT_PREFIX).delete()
    is_obsolete = Q(is_down=False) | ~Exists(Endpoint.objects.filter(pk=OuterRef("pk")))
    EndpointState.objects.filter(is_obsolete, changed_at__lt=cutoff).delete()


def create_test_alert(user: User) -> None:
    with change_log.acquire_write_lock():
        create_alerts(build_alerts(Alert.Kind.TEST, f"test:{uuid4()}", {user.pk: reverse("alerts:list")}))


def _select_ready_alerts() -> QuerySet[Alert]:
    now = timezone.now()
    scheduled = Endpoint.objects.filter(server=OuterRef("server"), due_at__isnull=False)
    unprobed = scheduled.filter(Q(checked_at=None) | Q(checked_at__lt=OuterRef("occurred_at")))
    is_probed = Q(send_at=None) & (~Exists(unprobed) | Q(occurred_at__lt=now - MAX_DEFERRAL))
    is_ready = is_probed | Q(send_at__lte=now) | Q(occurred_at__gt=get_future_threshold())
    return Alert.objects.filter(is_ready, is_deferred=True)


def _compute_diffs() -> DiffCache:
    diffs = DiffCache()
    offset = ConsumerOffset.objects.filter(name=CONSUMER_NAME).values_list("offset", flat=True).first() or 0
    changes = list(filter(is_content_change, change_log.get_changes_after(offset, BATCH_SIZE)))
    recipients = load_recipients(Server.objects.filter_visible(), {change.server_id for change in changes})
    for change in changes:
        if change.server_id in recipients:
            diffs.compute_diffs(change, recipients[change.server_id])
    return diffs


def _handle_changes(diffs: DiffCache, changes: list[Change]) -> None:
    edited_ids = {change.server_id for change in changes if change.kind in (Change.Kind.RELEASE, Change.Kind.METADATA)}
    _create_restored_alerts(edited_ids)
    for server_recipients in load_recipients(Server.objects.all(), edited_ids).values():
        if server_recipients.server.hidden:
            _create_hidden_alerts(server_recipients)
        else:
            content_changes.handle_release_statuses(server_recipients)
    events = [*outages.select_relevant_changes(changes), *filter(is_content_change, changes)]
    server_ids = {change.server_id for change in events}
    recipients = load_recipients(Server.objects.filter_visible(), server_ids)
    outages.clear_outages(server_ids - recipients.keys())
    for change in sorted(events, key=lambda change: change.pk):
        if change.server_id not in recipients:
            continue
        if change.kind == Change.Kind.STATUS:
            outages.handle_status_change(change, recipients[change.server_id])
        elif change.kind == Change.Kind.RELEASE:
            content_changes.handle_release(change, recipients[change.server_id], diffs)
        else:
            content_changes.handle_snapshot_change(change, recipients[change.server_id], diffs)


def _create_hidden_alerts(recipients: Recipients) -> None:
    """A hidden server may be malware that is still configured in a user's hosts."""
    server = recipients.server
    paths = {entry.profile.owner_id: entry.get_absolute_url() for entry in recipients.entries}
    paths |= recipients.get_maintainer_paths()
    event_key = f"{HIDDEN_EVENT_PREFIX}{server.pk}"
    alerts = build_alerts(Alert.Kind.HIDDEN, event_key, paths, server=server, details=get_hidden_message(server))
    create_alerts(exclude_existing_alerts(alerts))


def _create_restored_alerts(server_ids: set[int]) -> None:
    """Alert the users who received a `hidden` alert for one of `server_ids` that is no longer hidden."""
    hidden_alerts = Alert.objects.filter(server__in=server_ids, event_key__startswith=HIDDEN_EVENT_PREFIX)
    outdated, alerts = hidden_alerts.filter(server__hidden=False), []
    for alert in outdated.filter(user__is_active=True):
        paths = {alert.user_id: alert.path}
        alerts += build_alerts(Alert.Kind.RESTORED, f"restored:{alert.pk}", paths, server_id=alert.server_id)
    outdated.update(event_key=Concat(Value("was-hidden:"), Cast("id", CharField())))  # Frees the key for reuse.
    create_alerts(alerts)
