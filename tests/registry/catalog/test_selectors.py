import pytest

from registry.catalog.selectors import get_visible_server, get_visible_servers
from registry.catalog.services import metadata, releases
from tests.support.catalog import add_server

pytestmark = pytest.mark.django_db
ACTIVE, WITHDRAWN, HIDDEN = "com.example/active", "com.example/withdrawn", "com.example/hidden"


@pytest.mark.parametrize(
    ("options", "expected_names"),
    [
        ({}, {ACTIVE}),
        ({"include_withdrawn": True}, {ACTIVE, WITHDRAWN}),
        ({"include_hidden": True}, {ACTIVE, WITHDRAWN, HIDDEN}),
    ],
)
def test_selectors_apply_visibility_options(options, expected_names):
    add_server(ACTIVE)
    releases.set_release_status(add_server(WITHDRAWN), "deleted")
    metadata.update_metadata(add_server(HIDDEN), hidden=True)
    assert {server.name for server in get_visible_servers(**options)} == expected_names
    names = (ACTIVE, WITHDRAWN, HIDDEN, "com.example/missing")
    assert {name for name in names if get_visible_server(name, **options)} == expected_names
