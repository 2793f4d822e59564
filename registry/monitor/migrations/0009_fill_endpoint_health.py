from collections import defaultdict

import orjson
from django.db import migrations
from django.db.models import Count, F, OuterRef, Subquery, Sum
from django.utils import timezone

from registry.monitor.endpoint_specs import parse_endpoint_specs

BATCH_SIZE = 500
RANK_BY_STATUS = {"up": 0, "auth_required": 1, "throttled": 2, "unknown": 3, "degraded": 4, "down": 5}


def iterate_server_batches(apps):
    """Yield a batch of server ids, with their current endpoints by server id."""
    server_ids = list(apps.get_model("catalog", "Server").objects.exclude(latest=None).values_list("id", flat=True))
    current = apps.get_model("monitor", "Endpoint").objects.filter(is_current=True).order_by("position")
    for offset in range(0, len(server_ids), BATCH_SIZE):
        batch = server_ids[offset : offset + BATCH_SIZE]
        endpoints = defaultdict(list)
        for row in current.filter(server__in=batch).values_list(
            "id", "server_id", "kind", "address", "status", named=True
        ):
            endpoints[row.server_id].append(row)
        yield batch, endpoints


def fill_required_secrets(apps, schema_editor):
    servers = apps.get_model("catalog", "Server").objects
    for batch, endpoints in iterate_server_batches(apps):
        endpoint_ids, server_ids = set(), []
        for server_id, document in servers.filter(id__in=batch).values_list("id", "latest__document").iterator(20):
            specs = parse_endpoint_specs(orjson.loads(document))
            for row in endpoints[server_id]:
                spec = specs[row.kind].get(row.address)
                if spec and spec.requires_secret:
                    endpoint_ids.add(row.id)
            best = min(endpoints[server_id], key=lambda row: RANK_BY_STATUS[row.status], default=None)
            if best and best.id in endpoint_ids:
                server_ids.append(server_id)
        apps.get_model("monitor", "Endpoint").objects.filter(id__in=endpoint_ids).update(requires_secret=True)
        servers.filter(id__in=server_ids, auth__in=("", "none")).update(auth="token")


def fill_errors(apps, schema_editor):
    endpoints = apps.get_model("monitor", "Endpoint").objects
    endpoints.filter(status__in=("degraded", "down", "throttled")).update(
        error_status=F("status"), error_cause=F("cause"), error_reason=F("reason"), error_since=F("status_since")
    )
    down = endpoints.filter(status="down", is_current=True)
    count = down.filter(server=OuterRef("pk")).values("server").annotate(count=Count("id")).values("count")
    servers = apps.get_model("catalog", "Server").objects
    servers.filter(id__in=down.values("server")).update(down_endpoint_count=Subquery(count))


def copy_uptime_of_sole_remotes(apps, schema_editor):
    """A server's rollups since its latest release are those of its remote, if it has only one."""
    EndpointRollup = apps.get_model("monitor", "EndpointRollup")
    first_hour = (int(timezone.now().timestamp()) // 86_400 - 29) * 24
    recent = apps.get_model("monitor", "Rollup").objects.filter(hour__gte=first_hour)
    for batch, endpoints in iterate_server_batches(apps):
        remotes = {key: [row.id for row in rows if row.kind == "remote"] for key, rows in endpoints.items()}
        releases = apps.get_model("catalog", "Server").objects.filter(id__in=batch)
        first_days = {
            server_id: int(stored_at.timestamp()) // 86_400
            for server_id, stored_at in releases.values_list("id", "latest__stored_at")
            if len(remotes.get(server_id, ())) == 1
        }
        days = recent.filter(server__in=first_days).annotate(day=F("hour") / 24).values_list("server_id", "day")
        EndpointRollup.objects.bulk_create(
            EndpointRollup(
                endpoint_id=remotes[server_id][0],
                day=day,
                available_seconds=available_seconds,
                down_seconds=down_seconds,
                probe_count=0,
                failed_probe_count=0,
            )
            for server_id, day, available_seconds, down_seconds in days.annotate(
                available_seconds=Sum(F("up") + F("auth_required") + F("degraded")), down_seconds=Sum("down")
            )
            if day >= first_days[server_id]
        )


class Migration(migrations.Migration):
    dependencies = [("monitor", "0008_endpoint_health"), ("catalog", "0006_down_endpoint_count")]

    operations = [
        migrations.RunPython(fill_required_secrets, migrations.RunPython.noop),
        migrations.RunPython(fill_errors, migrations.RunPython.noop),
        migrations.RunPython(copy_uptime_of_sole_remotes, migrations.RunPython.noop),
    ]
