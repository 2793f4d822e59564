import numpy as np
import pytest
from filelock import FileLock

from registry.catalog.models import Server
from registry.catalog.services import metadata
from registry.search import services
from registry.search.categories.services import categorize_servers
from registry.search.query import Query
from registry.search.selectors import find_similar_servers, search_servers
from registry.search.status import get_index_status
from registry.search.vectors import embedding
from registry.search.vectors.model import normalize_vector
from registry.search.vectors.reader import VectorPaths
from registry.search.vectors.storage import PAGE_ROWS, ServerEmbeddings
from tests.registry.search.support import build_tool, search_names, set_server_fields
from tests.support.catalog import build_record, import_test_records

SKY, CARS, MAIL = "com.example/sky", "com.example/cars", "com.example/post"
TOOLS = [
    build_tool("get_forecast", "Weather forecast for a city"),
    build_tool("list_stations", "List measuring stations"),
]


@pytest.fixture
def catalog(db, embedded_texts):
    import_test_records(
        build_record(SKY, description="Data from a national agency.", tools=TOOLS),
        build_record(CARS, description="Prices of used cars."),
        build_record(MAIL, description="Send and read email."),
        build_record("com.other/meteo", description="Temperature, wind and precipitation outlook."),
    )


def test_vector_search_matches_without_shared_keywords(catalog):
    task = "will I need an umbrella in Paris tomorrow or is it sunny"
    assert search_names("automobile") == search_names(task) == []
    embedding.embed_backlog()
    assert search_names("automobile") == [CARS]
    assert SKY in search_names(task)[:2]
    assert ("get_forecast",) in [hit.tools for hit in search_servers(Query("rain outlook for my town")).hits]
    assert {CARS, MAIL} == set(
        search_names("find a cheap second-hand vehicle and then message my brother about it")[:2]
    )
    assert search_names("xqzzyk") == search_names("魑魅魍魉") == []
    assert find_similar_servers(Server.objects.get(name=SKY))[0].name == "com.other/meteo"
    categorize_servers()
    assert Server.objects.get(name=MAIL).category == "communication"
    metadata.update_metadata(Server.objects.get(name=CARS), hidden=True)
    assert CARS not in search_names("automobile")


def test_backlog_embeds_metadata_first_and_each_text_once(catalog, embedded_texts):
    assert embedding.embed_backlog(timeout_seconds=0)
    assert (get_index_status().servers_embedded, get_index_status().tool_lists_embedded) == (1, 0)
    assert search_names("email") == [MAIL]
    embedding.embed_backlog()
    assert embedded_texts[-2:] == [
        "get forecast: Weather forecast for a city",
        "list stations: List measuring stations",
    ]
    assert (
        get_index_status().servers_embedded,
        get_index_status().tool_lists_embedded,
        get_index_status().vectors_off,
    ) == (4, 1, "")

    embedded_texts.clear()
    set_server_fields(SKY, status="down")
    embedding.embed_backlog()
    assert embedded_texts == []
    updated_record = build_record(SKY, description="Data from a national agency.", tools=[*TOOLS, build_tool("tides")])
    updated_record["_meta"]["local.plaza/observed"]["observedAt"] = "2026-02-01T00:00:00Z"
    import_test_records(updated_record)
    embedding.prune_vectors()
    embedding.embed_backlog()
    assert embedded_texts == ["tides: "]
    metadata.update_metadata(Server.objects.get(name=SKY), tags=["sea"])
    embedding.embed_backlog()
    assert (len(embedded_texts), get_index_status().tool_lists_embedded) == (2, 1)


@pytest.mark.parametrize("name", ["gists", "blocks.sqlite3*", "model.json", "*"])
def test_corrupt_vector_index_is_rebuilt(catalog, search_directory, name):
    embedding.embed_backlog()
    assert search_names("automobile") == [CARS]
    for path in search_directory.glob(f"vectors-*/{name}"):
        path.unlink()
        path.write_bytes(b"junk" * 100)
    assert search_names("cars")[0] == CARS
    embedding.embed_backlog()
    assert search_names("automobile") == [CARS]
    assert SKY in search_names("rain outlook for my town")


@pytest.mark.django_db(transaction=True)
def test_update_vectors_respects_lock_and_drains_backlog(embedded_texts):
    import_test_records(build_record(CARS, description="Prices of used cars."))
    with FileLock(VectorPaths.from_settings().directory.with_suffix(".lock")):
        assert (services.update_vectors(), embedded_texts) == (False, [])
    while services.update_vectors():
        pass
    assert search_names("automobile") == [CARS]


def test_find_nearest_scans_all_pages(tmp_path):
    generator = np.random.default_rng(1)
    ids = np.arange(0, 2 * PAGE_ROWS, 7)
    vectors = generator.normal(size=(len(ids), 384)).astype(np.float32)
    writer = ServerEmbeddings(tmp_path / "gists", 384, capacity=2 * PAGE_ROWS)
    for server_id, vector in zip(ids, vectors, strict=True):
        writer.write_embedding(server_id, normalize_vector(vector), 1, 0)
    query_vector = normalize_vector(vectors[-1] + generator.normal(size=384))
    reader = ServerEmbeddings(tmp_path / "gists", 384)
    nearest = reader.find_nearest(query_vector, reader.get_column("metadata_key", 3 * PAGE_ROWS) == 1, 5)
    assert ids[-1] in nearest
    assert set(nearest) < set(ids)
    assert reader.compute_cosines(ids[-1:], query_vector[None])[0] == pytest.approx(
        normalize_vector(vectors[-1]) @ query_vector, abs=0.01
    )
