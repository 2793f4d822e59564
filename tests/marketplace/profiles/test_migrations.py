import pytest
from django.core.management import call_command

from marketplace.profiles.models import ProfileServer
from registry.monitor.models import Endpoint
from registry.monitor.services.endpoints import consume_all_changes, sync_pinned_endpoints
from tests.marketplace.profiles.support import PACKAGE
from tests.support.catalog import add_server, build_record, import_test_records

OLD_URL = "http://127.0.0.1:9/old"


@pytest.mark.django_db(transaction=True)
@pytest.mark.slow
def test_migration_assigns_endpoints_and_keeps_all_tools_disabled(api):
    add_server(url=OLD_URL, packages=[PACKAGE], tools=["forecast"])
    api.enable_server(disabled_tools=["forecast"])
    api.enable_server(profile="package", way="npm")
    api.enable_server(add_server("com.example/empty", url=None).name)
    import_test_records(build_record(version="2.0.0", packages=[PACKAGE]))
    consume_all_changes()
    ProfileServer.objects.update(endpoint=None, disables_new_tools=False)
    sync_pinned_endpoints()
    assert not Endpoint.objects.filter(address=OLD_URL).exists()

    call_command("migrate", "profiles", "0003", verbosity=0)
    call_command("migrate", verbosity=0)
    sync_pinned_endpoints()

    rows = ProfileServer.objects.order_by("id").values_list(
        "endpoint__address", "endpoint__is_current", "disables_new_tools"
    )
    assert list(rows) == [(OLD_URL, False, True), ("npm:weather-mcp", True, False), (None, None, False)]
    assert Endpoint.objects.get(address=OLD_URL).due_at
