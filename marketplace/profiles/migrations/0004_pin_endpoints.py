import orjson
from django.db import migrations

from registry.hosts.connection_options import find_connection_option
from registry.hosts.messages import ConfigError
from registry.monitor.endpoint_specs import get_option_specs


def assign_endpoints(apps, schema_editor):
    """The monitor schedules the endpoints created here, and marks those of a latest release as current."""
    entries = apps.get_model("profiles", "Entry")._base_manager
    endpoints = apps.get_model("monitor", "Endpoint").objects
    releases = apps.get_model("catalog", "Release")._base_manager
    for release_id, option_id in list(entries.filter(disabled_at=None).values_list("release", "way").distinct()):
        release = releases.get(pk=release_id)
        document = orjson.loads(release.document)
        try:
            option = find_connection_option(document, option_id)
        except ConfigError:
            continue
        spec = get_option_specs(document, [option])[option.id]
        key = {"server_id": release.server_id, **spec.key._asdict()}
        endpoint = endpoints.filter(**key).first() or endpoints.create(
            **key, is_current=False, release_key=release_id, transport=spec.transport, package=spec.package
        )
        entries.filter(release=release_id, way=option_id, disabled_at=None).update(endpoint=endpoint)


def mark_entries_with_all_tools_disabled(apps, schema_editor):
    entries = apps.get_model("profiles", "Entry")._base_manager
    rows = entries.exclude(snapshot=None).exclude(disabled_tools_json="[]")
    for entry_id, disabled_json, content in rows.values_list("id", "disabled_tools_json", "snapshot__content").iterator(100):
        names = {tool["name"] for tool in orjson.loads(content)["tools"]}
        if names and names <= set(orjson.loads(disabled_json)):
            entries.filter(pk=entry_id).update(disables_new_tools=True)


class Migration(migrations.Migration):
    dependencies = [("profiles", "0003_entry_endpoint"), ("monitor", "0006_endpoint_keys")]

    operations = [
        migrations.RunPython(assign_endpoints, migrations.RunPython.noop),
        migrations.RunPython(mark_entries_with_all_tools_disabled, migrations.RunPython.noop),
    ]
