from collections import defaultdict
from collections.abc import Callable, Iterator

from registry.catalog import json_stream, serializers
from registry.catalog.models import Origin, Release, Server


def export_lines(on_omitted_snapshot: Callable[[Server], object] = lambda server: None) -> Iterator[bytes]:
    """Yield each release as a JSON line, by name and date. Omit a snapshot that would exceed the import size limit."""
    servers = Server.objects.exclude(origin=Origin.BUILTIN).select_related("snapshot").order_by("name")
    last_name = ""
    while page := list(servers.filter(name__gt=last_name)[:200]):
        # `prefetch_related` creates reference cycles, which keep snapshots in memory until a full collection.
        releases = defaultdict(list)
        for release in Release.objects.filter(server__in=page).order_by("published_at", "version"):
            releases[release.server_id].append(release)
        for server in page:
            for release in releases[server.pk]:
                line = serializers.serialize_record(release, server)
                if len(line) > json_stream.MAX_RECORD_BYTES and server.snapshot and release.pk == server.latest_id:
                    line = serializers.serialize_record(release, server, with_observed=False)
                    on_omitted_snapshot(server)
                yield line + b"\n"
        last_name = page[-1].name
