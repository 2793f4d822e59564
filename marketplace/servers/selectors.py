import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import zip_longest

import orjson
from django.db.models import QuerySet
from django.http import Http404, HttpRequest

from marketplace.servers.result_cache import release_thread_if_large
from registry.analysis.diffs import Difference, diff_capabilities, diff_releases
from registry.catalog.models import Release, Server, Snapshot
from registry.catalog.selectors import get_visible_server
from registry.hosts.connection_options import ConnectionOption, list_connection_options, select_connection_option
from registry.monitor.models import Endpoint
from registry.monitor.selectors import history
from registry.monitor.selectors.connection_status import get_option_endpoints, select_default_option

MAX_RELEASE_CHANGES = 200
CHANGES_PAGE_SIZE = 10


def get_server_for_page(request: HttpRequest, name: str) -> Server:
    """A withdrawn server keeps its page, which shows a notice. A hidden server has a page only for staff."""
    is_staff = request.user.is_staff
    if server := get_visible_server(name, include_withdrawn=True, include_hidden=is_staff, with_readme_html=True):
        return server
    raise Http404


def get_releases(server: Server) -> QuerySet[Release]:
    return server.releases.defer("document").order_by("-published_at", "-id")


@dataclass(frozen=True)
class ServerOptions:
    """The connection options of a server's latest release."""

    options: list[ConnectionOption]
    endpoints: Mapping[str, Endpoint]  # By option id.
    document_digest: str

    def select_option(self, option_id: str = "") -> ConnectionOption:
        """Return the option `option_id`, or else the one with the best status. Raise ConfigError if there is none."""
        if option_id:
            return select_connection_option(self.options, option_id)
        return select_default_option(self.options, self.endpoints)


@lru_cache(maxsize=32)
def _parse_document(document: str) -> tuple[list[ConnectionOption], str]:
    return list_connection_options(orjson.loads(document)), hashlib.sha256(document.encode()).hexdigest()


def load_server_options(server: Server) -> ServerOptions:
    options, digest = _parse_document(server.latest.document if server.latest else "{}")
    if len(options) > 1:
        return ServerOptions(options, get_option_endpoints(server, options), digest)
    # The server's row summarizes its only endpoint, which saves a query.
    endpoints = {option.id: Endpoint(status=server.status, auth=server.auth) for option in options}
    return ServerOptions(options, endpoints, digest)


@dataclass
class SnapshotChange:
    id: int
    changed_at: datetime
    snapshot: Snapshot
    previous: Snapshot | None  # None for the oldest stored snapshot.

    @property
    def cache_key(self) -> str:
        return f"{self.previous and self.previous.digest}/{self.snapshot.digest}"

    def compute_differences(self) -> list[Difference]:
        if not self.previous:
            return []
        with release_thread_if_large(self.previous.content, self.snapshot.content):
            # Not `Snapshot.data`, which would keep all parsed snapshots of a page in memory at once.
            return diff_capabilities(orjson.loads(self.previous.content), orjson.loads(self.snapshot.content))

    @property
    def token_cost_delta(self) -> int:
        if self.previous is None or self.previous.token_cost is None or self.snapshot.token_cost is None:
            return 0
        return self.snapshot.token_cost - self.previous.token_cost


@dataclass
class ReleaseChange:
    id: int
    changed_at: datetime
    release: Release
    previous: Release | None

    @property
    def cache_key(self) -> str:
        """A release is immutable, and `stored_at` distinguishes a reused id."""
        return "/".join(f"{row.pk}@{row.stored_at.timestamp()}" for row in (self.previous, self.release) if row)

    def compute_differences(self) -> list[Difference]:
        if not self.previous:
            return []
        with release_thread_if_large(self.previous.document, self.release.document):
            return diff_releases(self.previous.data, self.release.data)


Change = SnapshotChange | ReleaseChange


def list_changes(server: Server, of_releases: bool = False) -> list[Change]:
    """Return the changes of the server's snapshot, or those of its releases, newest first."""
    if of_releases:
        releases = list(get_releases(server)[: MAX_RELEASE_CHANGES + 1])
        pairs = zip_longest(releases[:MAX_RELEASE_CHANGES], releases[1:])
        return [ReleaseChange(release.pk, release.published_at, release, previous) for release, previous in pairs]
    revisions = history.get_revisions(server)
    return [
        SnapshotChange(revision.pk, revision.observed_at, revision.snapshot, previous.snapshot if previous else None)
        for revision, previous in zip_longest(revisions, revisions[1:])
    ]
