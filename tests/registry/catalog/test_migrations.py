from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import call_command
from django.utils import timezone

from marketplace.publishing.models import Claim
from registry.catalog.json_stream import ParsedRecord
from registry.catalog.models import Release, Server
from registry.catalog.services import metadata
from registry.catalog.services.importer import import_records
from tests.support.catalog import add_server, build_record, import_test_records

pytestmark = pytest.mark.django_db


def get_migration(name):
    return import_module(f"registry.catalog.migrations.{name}")


def test_migration_replaces_oversized_html_with_source():
    oversized, ordinary = add_server("com.example/oversized"), add_server("com.example/ordinary")
    Server.objects.filter(pk=oversized.pk).update(readme="<b>|a", readme_html="<td></td>" * 100_000)
    Server.objects.filter(pk=ordinary.pk).update(readme="*a*", readme_html="<em>a</em>")
    get_migration("0007_oversized_readme_html").replace_oversized_html(apps, None)
    assert dict(Server.objects.values_list("readme", "readme_html")) == {
        "<b>|a": "<pre>&lt;b&gt;|a</pre>",
        "*a*": "<em>a</em>",
    }


def test_migration_clears_token_cost_of_incomplete_tools():
    add_server("com.example/names", tools=["read_file"])
    add_server("com.example/schemas", tools=[{"name": "read_file", "inputSchema": {}}])
    Server.objects.update(token_cost=83)
    get_migration("0005_unknown_token_cost").clear_incomplete_token_costs(apps, None)
    assert list(Server.objects.order_by("name").values_list("token_cost", flat=True)) == [None, 83]


def test_migration_restores_overwritten_seed_title():
    seed_record = build_record(title="Weather Service")
    seed_record["_meta"]["local.plaza/catalog"] = {"starter": True}
    import_test_records(seed_record)
    import_test_records(build_record())
    Server.objects.update(title="weather", default_title="")
    get_migration("0009_backfill_import_sources").restore_starter_titles(apps, None)
    assert Server.objects.values_list("title", "default_title").get() == ("Weather Service", "Weather Service")


def test_backfilled_release_applies_only_newer_withdrawals():
    def import_status(name, status, day):
        timestamps = {"publishedAt": "2026-01-01T00:00:00Z", "updatedAt": f"2026-01-0{day}T00:00:00Z"}
        import_test_records(build_record(name, official={"status": status, **timestamps}))

    import_status("com.example/restored", "active", 1)
    import_status("com.example/updated", "active", 5)
    changed_at = timezone.now()
    Release.objects.filter(server__name="com.example/restored").update(updated_at=changed_at, stored_at=changed_at)
    Release.objects.update(source_status="", source_updated_at=None)
    get_migration("0009_backfill_import_sources").backfill_source_status(apps, None)
    import_status("com.example/restored", "deleted", 3)
    import_status("com.example/updated", "deleted", 3)
    assert Server.objects.filter_visible().get().name == "com.example/updated"


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_backfilled_metadata_follows_mirror_unless_server_is_claimed():
    names = ["com.example/claimed", "com.example/unclaimed"]
    for name in names:
        metadata.update_metadata(add_server(name), category="travel")
    Claim.objects.create(server=Server.objects.get(name=names[0]), verified_at=timezone.now())
    # The backfill uses models and fields that were renamed later, so it must run in its historical state.
    try:
        call_command("migrate", "mirror", "0002_skip_reasons", verbosity=0)
    finally:
        call_command("migrate", verbosity=0)
    records = [ParsedRecord(1, build_record(name, category="location")) for name in names]
    import_records(records, "tests", is_mirror=True)
    assert list(Server.objects.order_by("name").values_list("category", flat=True)) == ["travel", "location"]
