import pytest

from tests.support.catalog import build_record, import_test_records

NPM_PACKAGES = [{"registryType": "npm", "identifier": "notes-mcp", "version": "1.0.0", "transport": {"type": "stdio"}}]


@pytest.fixture
def catalog(db):
    forecast = {"name": "get_forecast", "description": "Rain and wind for a city."}
    import_test_records(
        build_record("com.example/weather", title="Weather", category="location", tools=[forecast, "list_stations"]),
        build_record("org.example/tides", title="Tides", description="Tide tables and sea weather.", category="travel"),
        build_record("net.example/notes", title="Notes", description="Keeps notes.", url=None, packages=NPM_PACKAGES),
        build_record("io.example/husk", title="Husk", description="Nothing here runs.", url=None),
    )
