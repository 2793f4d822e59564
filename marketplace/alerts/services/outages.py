"""Creates `down` and `recovered` alerts from endpoint transitions.

`down` is never delayed. After a repeated outage, `recovered` waits until the endpoint is stable, so a flapping
endpoint stays one outage, which ends in a summary.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from uuid import uuid4

from django.db.models import Q
from django.utils import timezone

from marketplace.alerts.models import Alert, AnnouncedOutage, EndpointState
from marketplace.alerts.selectors import Recipients, load_recipients
from marketplace.alerts.services.damping import get_base_delay
from marketplace.alerts.services.outbox import build_alerts, create_alerts
from registry.catalog import change_log
from registry.catalog.models import Change, Server
from registry.monitor.models import Endpoint
from registry.monitor.state_machine import AVAILABLE_STATUSES
from registry.monitor.transitions import EndpointTransition, get_endpoint_transitions
from registry.protocol.result import Status
from registry.scheduler.clock import get_future_threshold

MAX_DELAY_EXPONENT = 4
# Damping is reset once an endpoint has been up for this multiple of its delay.
RESET_FACTOR = 4
SUMMARY_BATCH_SIZE = 100


class EndpointWatchers:
    """Owners and maintainers watch every endpoint of the latest release. A user watches the one that is pinned."""

    def __init__(self, recipients: Recipients, now: datetime) -> None:
        self.recipients, self.now = recipients, now

    @cached_property
    def paths_by_user(self) -> dict[int, dict[int, str]]:
        """The path that an alert links to, by user id and then by endpoint id."""
        paths: dict[int, dict[int, str]] = defaultdict(dict)
        server = self.recipients.server
        server_path = server.get_absolute_url()
        for entry in self.recipients.get_entries_enabled_before(self.now):
            if entry.endpoint_id:
                # The server's page shows its overall status, which may differ from the pinned endpoint's.
                path = server_path if server.status == Status.DOWN else entry.get_absolute_url()
                paths[entry.profile.owner_id][entry.endpoint_id] = path
        current_ids = Endpoint.objects.filter(server=server, is_current=True).values_list("id", flat=True)
        for user_id, path in self.recipients.get_maintainer_paths().items():
            paths[user_id] |= dict.fromkeys(current_ids, path)
        return dict(paths)

    def get_user_ids(self, endpoint_id: int) -> set[int]:
        return {user_id for user_id, paths in self.paths_by_user.items() if endpoint_id in paths}

    def create_state_alerts(self, state: EndpointState, user_ids: Iterable[int]) -> None:
        kind = Alert.Kind.DOWN if state.is_down else Alert.Kind.RECOVERED
        paths = {user_id: self.paths_by_user[user_id][state.endpoint_id] for user_id in sorted(user_ids)}
        fields = {"server_id": state.server_id, "subject": state.address, "event_count": max(state.outage_count, 1)}
        error = {"error_code": state.error_code, "error_message": state.error_message} if state.is_down else {}
        alerts = build_alerts(kind, f"status:{uuid4()}", paths, occurred_at=self.now, **fields, **error)
        for alert in alerts:
            alert.has_sibling_endpoints = len(self.paths_by_user[alert.user_id]) > 1
        create_alerts(alerts)


def handle_status_change(change: Change, recipients: Recipients) -> None:
    watchers = EndpointWatchers(recipients, change.created_at)
    for transition in get_endpoint_transitions(change):
        if transition.new_status != Status.DOWN and transition.new_status not in AVAILABLE_STATUSES:
            continue  # An inconclusive status neither starts nor ends an outage.
        new_state = EndpointState(pk=transition.endpoint_id, server_id=change.server_id, changed_at=change.created_at)
        state = EndpointState.objects.filter(pk=transition.endpoint_id).first() or new_state
        state.address = transition.address
        if transition.old_status == Status.UNKNOWN:
            _resolve_replaced_outages(state, watchers, is_down=transition.new_status == Status.DOWN)
        if transition.new_status == Status.DOWN:
            _open_outage(state, transition, watchers)
        elif state.is_down:
            _close_outage(state, watchers)


def select_relevant_changes(changes: Sequence[Change]) -> list[Change]:
    """Return the status changes that may start or end an outage. Most are a healthy server's first probe."""
    status_changes = [change for change in changes if change.kind == Change.Kind.STATUS]
    states = EndpointState.objects.filter(server__in={change.server_id for change in status_changes}, is_down=True)
    server_ids = set(states.values_list("server", flat=True))
    for change in status_changes:
        if any(transition.new_status == Status.DOWN for transition in get_endpoint_transitions(change)):
            server_ids.add(change.server_id)
    return [change for change in status_changes if change.server_id in server_ids]


def clear_outages(server_ids: Iterable[int]) -> None:
    """For servers without recipients, whose transitions are ignored. An invisible server's outage remains open."""
    EndpointState.objects.filter(server__in=server_ids, server__is_visible=True).delete()


def send_due_summaries() -> None:
    """Announce the state of each flapping endpoint that has become stable."""
    is_due = Q(due_at__lte=timezone.now()) | Q(changed_at__gt=get_future_threshold())
    due = EndpointState.objects.filter(is_due, due_at__isnull=False)
    if not due.exists():
        return
    with change_log.acquire_write_lock():
        states = list(due[:SUMMARY_BATCH_SIZE])
        recipients = load_recipients(Server.objects.filter_visible(), {state.server_id for state in states})
        for state in states:
            state.due_at = None
            if state.server_id in recipients:
                _report_final_state(state, EndpointWatchers(recipients[state.server_id], timezone.now()))
            else:
                state.is_down = True  # The outage remains open until the server is visible and probed again.
            state.save()


def _get_stable_delay(state: EndpointState) -> timedelta:
    return get_base_delay() * 2 ** min(max(state.announced_count - 2, 0), MAX_DELAY_EXPONENT)


def _open_outage(state: EndpointState, transition: EndpointTransition, watchers: EndpointWatchers) -> None:
    if not state.is_down:
        if state.due_at:
            state.due_at = watchers.now + _get_stable_delay(state)
        elif watchers.now - state.changed_at > RESET_FACTOR * _get_stable_delay(state):
            state.outage_count, state.announced_count = 0, 1
        else:
            state.announced_count += 1
        state.is_down, state.changed_at, state.outage_count = True, watchers.now, state.outage_count + 1
    state.error_code, state.error_message = transition.error_code, transition.error_message
    state.save()
    user_ids = watchers.get_user_ids(state.endpoint_id) - _get_notified_user_ids(state)
    AnnouncedOutage.objects.bulk_create(AnnouncedOutage(state=state, user_id=user_id) for user_id in user_ids)
    watchers.create_state_alerts(state, user_ids)


def _close_outage(state: EndpointState, watchers: EndpointWatchers) -> None:
    state.is_down, state.changed_at = False, watchers.now
    if state.outage_count > 1:
        state.due_at = watchers.now + _get_stable_delay(state)
    else:
        _report_final_state(state, watchers)
    state.save()


def _report_final_state(state: EndpointState, watchers: EndpointWatchers) -> None:
    watchers.create_state_alerts(state, watchers.get_user_ids(state.endpoint_id) & _get_notified_user_ids(state))
    if state.is_down:
        state.announced_count += 1
    else:
        state.announcements.all().delete()


def _resolve_replaced_outages(state: EndpointState, watchers: EndpointWatchers, is_down: bool) -> None:
    """A new URL or package version ends the outage of the endpoint that it replaced."""
    user_ids, paths = watchers.get_user_ids(state.endpoint_id), watchers.paths_by_user
    announced = AnnouncedOutage.objects.filter(state__server=state.server_id).exclude(state=state.pk)
    replaced = [row for row in announced if row.user_id in user_ids and row.state_id not in paths[row.user_id]]
    AnnouncedOutage.objects.filter(pk__in=[outage.pk for outage in replaced]).delete()
    if not is_down and not state.is_down:
        watchers.create_state_alerts(state, {outage.user_id for outage in replaced})


def _get_notified_user_ids(state: EndpointState) -> set[int]:
    return set(state.announcements.values_list("user", flat=True))
