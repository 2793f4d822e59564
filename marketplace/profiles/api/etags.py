import hashlib
from importlib.metadata import version

import orjson
from django.db.models import F
from django.utils.translation import get_language

from marketplace.profiles.models import Profile
from marketplace.profiles.services.approvals import pin_first_snapshots
from registry.monitor.models import Endpoint
from registry.protocol.result import Status

# An upgrade may change the messages or the generated config.
_VERSION = version("mcp-plaza")
# Every column that the response depends on. Releases and snapshots are immutable, so their ids suffice.
_STATE_COLUMNS = (
    *("id", "changed_at", "snapshot", "is_imported", "release", "release__status", "endpoint__status"),
    *("server__latest", "server__snapshot", "server__snapshot_source", "server__hidden", "server__lifecycle"),
)


def compute_sync_etag(profile: Profile, *parameters: object) -> str:
    """Return an ETag that changes whenever the sync response would. It takes one query if no change is pending."""
    state = profile.entries.order_by("key").values_list(*_STATE_COLUMNS, named=True)
    measured = (row for row in state if row.server__snapshot and not row.server__snapshot_source)
    if any(row.is_imported or not row.snapshot for row in measured) and pin_first_snapshots(profile.entries.all()):
        state = state.all()
    # Statuses select the replacement of a pinned endpoint that the latest release dropped.
    statuses = []
    if any(row.release != row.server__latest for row in state):
        outdated = profile.entries.exclude(release=F("server__latest")).values("server")
        endpoints = Endpoint.objects.filter(server__in=outdated, is_current=True).exclude(status=Status.UNKNOWN)
        statuses = list(endpoints.order_by("id").values_list("id", "status"))
    context = [_VERSION, profile.pk, profile.name, profile.pause_when_down, get_language(), parameters]
    return f'"{hashlib.sha256(orjson.dumps([*context, list(map(tuple, state)), statuses])).hexdigest()[:32]}"'
