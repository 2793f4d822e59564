"""Creates alerts for new releases, changed tool definitions and deprecations."""

from functools import cache

from marketplace.alerts.models import Alert
from marketplace.alerts.selectors import Recipients
from marketplace.alerts.services.damping import create_damped_alerts, merge_into_deferred_alerts
from marketplace.alerts.services.outbox import build_alerts, exclude_existing_alerts
from registry.analysis.diffs import diff_capabilities, diff_releases, format_differences
from registry.catalog.models import Change, Lifecycle, Release, Snapshot


class DiffCache:
    """The diffs of one batch of changes, so that they can be computed before the write lock is acquired."""

    def __init__(self) -> None:
        self.get_snapshot_diff = cache(_compute_snapshot_diff)
        self.get_release_diff = cache(_compute_release_diff)

    def compute_diffs(self, change: Change, recipients: Recipients) -> None:
        if change.kind == Change.Kind.RELEASE:
            for entry in recipients.entries:
                self.get_release_diff(entry.release_id, recipients.server.latest_id)
        else:
            self.get_snapshot_diff(change.detail["from"], change.detail["to"])


def _compute_snapshot_diff(old_id: int, new_id: int) -> str | None:
    """Return None if a snapshot has been pruned, which happens if the capabilities change on every probe."""
    old, new = (Snapshot.objects.filter(pk=pk).first() for pk in (old_id, new_id))
    return "\n".join(format_differences(diff_capabilities(old.data, new.data))) if old and new else None


def _compute_release_diff(old_id: int, new_id: int | None) -> str:
    if new_id is None or old_id == new_id:
        return ""
    old, new = (Release.objects.get(pk=pk) for pk in (old_id, new_id))
    return "\n".join(format_differences(diff_releases(old.data, new.data)))


def is_content_change(change: Change) -> bool:
    return change.kind == Change.Kind.RELEASE or change.detail.get("first") is False


def handle_snapshot_change(change: Change, recipients: Recipients, diffs: DiffCache) -> None:
    details = diffs.get_snapshot_diff(change.detail["from"], change.detail["to"])
    if details == "":
        return
    server, entries = recipients.server, recipients.get_entries_enabled_before(change.created_at)
    paths = recipients.get_maintainer_paths("servers:history")
    paths |= {entry.profile.owner_id: entry.get_absolute_url() for entry in entries}
    fields = {"server": server, "occurred_at": change.created_at, "details": details or ""}
    alerts = build_alerts(Alert.Kind.CHANGED, f"change:{change.pk}", paths, **fields)
    # A release's alert is deferred until its probe, so that it includes the changed tools.
    remaining = merge_into_deferred_alerts(alerts, Alert.objects.filter(server=server, kind=Alert.Kind.CHANGED))
    create_damped_alerts(remaining, [Alert.Kind.CHANGED])


def handle_release(change: Change, recipients: Recipients, diffs: DiffCache) -> None:
    """Alert the users who pinned another release. Owners and maintainers published this one."""
    server, alerts = recipients.server, []
    fields = {"server": server, "occurred_at": change.created_at, "is_deferred": True}
    for entry in recipients.get_entries_enabled_before(change.created_at):
        if details := diffs.get_release_diff(entry.release_id, server.latest_id):
            paths = {entry.profile.owner_id: entry.get_absolute_url()}
            alerts += build_alerts(Alert.Kind.CHANGED, f"release:{server.latest_id}", paths, details=details, **fields)
    create_damped_alerts(exclude_existing_alerts(alerts), [Alert.Kind.CHANGED])


def handle_release_statuses(recipients: Recipients) -> None:
    """Alert the users whose pinned release is deprecated or withdrawn."""
    pinned, alerts = Release.objects.filter(pk__in={entry.release_id for entry in recipients.entries}), []
    for release in pinned.exclude(status=Lifecycle.ACTIVE).defer("document"):
        kind = Alert.Kind.WITHDRAWN if release.status == Lifecycle.DELETED else Alert.Kind.DEPRECATED
        changed_at = release.status_changed_at
        entries = recipients.get_entries_enabled_before(changed_at)
        paths = {row.profile.owner_id: row.get_absolute_url() for row in entries if row.release_id == release.pk}
        fields = {"server": recipients.server, "occurred_at": changed_at, "details": release.status_message}
        alerts += build_alerts(kind, f"lifecycle:{release.pk}:{changed_at:%Y%m%d%H%M%S%f}", paths, **fields)
    create_damped_alerts(exclude_existing_alerts(alerts), [Alert.Kind.DEPRECATED, Alert.Kind.WITHDRAWN])
