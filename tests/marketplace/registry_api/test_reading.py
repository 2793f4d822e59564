import re

import pytest
from django.utils import timezone

from marketplace.profiles.services import profiles
from registry.catalog import json_stream
from registry.catalog.models import Server
from registry.catalog.services import importer, metadata, releases
from tests.marketplace.accounts.support import make_user, make_user_client
from tests.marketplace.registry_api.support import OFFICIAL, iter_pages, list_versions, load_official_validator
from tests.support.catalog import add_server, build_document, build_record, import_test_records
from tests.support.needs import SHARED_DIRECTORY

pytestmark = pytest.mark.django_db
EQUAL_TIMESTAMPS = {"publishedAt": "2026-01-01T00:00:00Z", "updatedAt": "2026-01-01T00:00:00Z"}
VERSIONS = ("1.0.0", "1.1.0+b", "2.0.0")


@pytest.fixture
def catalog():
    descriptions = {"rain": "Weather radar.", "snow": "Weather in winter.", "bank": "Accounts."}
    import_test_records(
        *(
            build_record(
                f"com.example/{name}", version=version, description=descriptions[name], official=EQUAL_TIMESTAMPS
            )
            for name in descriptions
            for version in VERSIONS
        )
    )


def get_server(name):
    return Server.objects.get(name=f"com.example/{name}")


@pytest.mark.parametrize("limit", [1, 2, 3, 9, 500])
def test_pagination_returns_each_record_once_with_equal_timestamps(client, catalog, limit):
    expected = [f"{name} {version}" for name in ("bank", "rain", "snow") for version in VERSIONS]
    assert list_versions(client.get, f"limit={limit}") == expected
    assert list_versions(client.get, f"limit={limit}&updated_since=2025-01-01T00:00:00Z") == expected
    assert list_versions(client.get, f"limit={limit}&version=latest") == expected[2::3]
    assert sorted(list_versions(client.get, f"limit={limit}&search=weather")) == expected[3:]
    assert sorted(list_versions(client.get, f"limit={limit}&search=weather&version=latest")) == expected[5::3]
    assert list_versions(client.get, f"limit={limit}&search=EXAMPLE/ra&version=1.1.0%2Bb") == ["rain 1.1.0+b"]


def test_name_fragment_search_finds_new_server(client, catalog):
    assert list_versions(client.get, "search=.example/s&version=latest") == ["snow 2.0.0"]
    add_server("org.Example/Sleet", description="Built on Node.js.")
    assert list_versions(client.get, "search=.example/S&version=latest&limit=1") == ["snow 2.0.0", "Sleet 1.0.0"]
    assert list_versions(client.get, "search=node.js") == ["Sleet 1.0.0"]
    assert list_versions(client.get, "search=com.example/.*") == list_versions(client.get, "search=com.weather") == []


def test_version_is_served_under_both_prefixes_and_encodings(client, catalog):
    response = client.get("/v0/servers/com.example%2Frain/versions/1.1.0%2Bb")
    assert (response.json()["server"]["version"], response.json()["_meta"][OFFICIAL]["isLatest"]) == ("1.1.0+b", False)
    assert response.json()["_meta"]["local.plaza/observed"]["status"] == "unknown"
    assert response["Access-Control-Allow-Origin"] == "*"
    assert client.get("/v0.1/servers/com.example/rain/versions/latest/").json()["server"]["version"] == "2.0.0"
    assert client.get("/v0.1/servers/com.example/rain/versions").json()["metadata"] == {"count": 3}
    assert client.get("/v0.1/servers/com.example/rain/versions/9").json()["status"] == 404


def test_updated_since_includes_withdrawals_takedowns_and_newly_imported_records(client, catalog):
    since = f"updated_since={timezone.now():%Y-%m-%dT%H:%M:%S.%fZ}"
    assert list_versions(client.get, since) == list_versions(client.get, "updated_since=2026-01-01T00:00:00Z") == []
    releases.set_release_status(get_server("rain"), "deleted", version="2.0.0")
    metadata.update_metadata(get_server("snow"), hidden=True)
    import_test_records(build_record("com.example/late", official=EQUAL_TIMESTAMPS))
    assert list_versions(client.get, "version=latest") == ["bank 2.0.0", "late 1.0.0", "rain 1.1.0+b"]
    changed = client.get(f"/v0.1/servers?{since}")
    assert [record["_meta"][OFFICIAL]["status"] for record in changed.json()["servers"]] == ["active"] + ["deleted"] * 4
    assert "winter" not in changed.text
    assert client.get("/v0.1/servers/com.example/snow/versions/latest").status_code == 404


@pytest.mark.parametrize(
    "query",
    [
        *("limit=0", "limit=x", "cursor=x", "cursor=WzFd", "search=%00", "include_deleted=maybe"),
        *("updated_since=today", "updated_since=2026-01-01T00:00:00Z&include_deleted=false"),
    ],
)
def test_invalid_parameter_returns_400(client, query):
    response = client.get(f"/v0.1/servers?{query}")
    assert response.status_code == 400
    assert response.json()["error"] == response.json()["detail"] != ""


@pytest.mark.needs("shared")
@pytest.mark.one_database
@pytest.mark.slow
def test_real_records_conform_to_official_openapi_schema(client):
    for name in ("registry-versions", "registry-latest"):
        with (SHARED_DIRECTORY / "data" / f"{name}.jsonl.gz").open("rb") as file:
            counts = importer.import_records(json_stream.read_records(file), name)
        assert counts.skipped == 0
    pages = list(iter_pages(client.get, "limit=100&include_deleted=true"))
    assert sum(page["metadata"]["count"] for page in pages) == 2861 + 1741
    for page in pages:
        load_official_validator("ServerList").validate(page)


def test_shared_profile_lists_only_approved_releases(client, settings):
    profile = profiles.get_or_create_profile(make_user("ada"), "team")
    profiles.enable_server(profile, add_server())
    add_server("com.example/other")
    import_test_records({"server": build_document(version="2.0.0")})
    profile.share_key = "shared"
    profile.save()
    assert list_versions(client.get, "version=latest&search=weather", "/r/shared") == ["weather 1.0.0"]
    latest = client.get("/r/shared/v0.1/servers/com.example%2Fweather/versions/latest").json()
    assert (latest["server"]["version"], latest["_meta"][OFFICIAL]["isLatest"]) == ("1.0.0", True)
    assert client.get("/r/shared/v0.1/servers/com.example%2Fother/versions").status_code == 404
    settings.PLAZA_PRIVATE = True
    assert client.get("/r/shared/v0.1/servers").status_code == 404


def test_private_site_is_readable_through_base_url_until_revoked(client, settings):
    settings.PLAZA_PRIVATE = True
    add_server()
    ada = make_user("ada")
    base = re.search(r"/r/[\w-]{32}", make_user_client(ada).post("/account/registries").text)[0]
    assert client.get("/v0.1/servers").status_code == 401
    assert client.options("/v0.1/servers")["Access-Control-Allow-Headers"] == "Authorization, Content-Type"
    assert list_versions(client.get, base=base) == ["weather 1.0.0"]
    assert client.delete(f"{base}/v0.1/servers/com.example/weather/versions/1.0.0").status_code == 405

    revoke = f"/account/registries/{ada.registry_links.get().pk}/revoke"
    assert make_user_client(make_user("bob")).post(revoke).status_code == 404
    make_user_client(ada).post(revoke)
    assert client.get(f"{base}/v0.1/servers").status_code == 404


@pytest.mark.parametrize(
    ("method", "path", "status", "headers"),
    [
        ("get", "/v0/servers", 200, {"Cache-Control": "no-cache, public", "Allow": None}),
        ("get", "/v0/publish", 405, {"Allow": "POST, OPTIONS"}),
        ("post", "/v0/servers", 405, {"Allow": "GET, HEAD, OPTIONS", "Cache-Control": "no-store"}),
        ("post", "/v0/publish", 401, {"WWW-Authenticate": 'Bearer realm="plaza"'}),
        ("post", "/v0/validate", 400, {"Content-Type": "application/json"}),
    ],
)
def test_status_and_headers_of_anonymous_request_without_body(client, method, path, status, headers):
    response = client.generic(method.upper(), path)
    assert (response.status_code, {name: response.get(name) for name in headers}) == (status, headers)


def test_read_ignores_invalid_token(client):
    assert client.get("/v0/servers", headers={"Authorization": "Bearer other"}).status_code == 200
