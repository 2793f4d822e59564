from datetime import timedelta

import pytest
import time_machine
from django.http import QueryDict
from django.utils import timezone

from registry.search.query import FILTERS, SORTS, InvalidQueryError, Query
from registry.search.selectors import search_servers
from tests.registry.search.support import build_tool, search_names, set_server_fields
from tests.support.catalog import build_record, import_test_records

pytestmark = pytest.mark.django_db

NPM = [{"registryType": "npm", "identifier": "x", "version": "1.0.0", "transport": {"type": "stdio"}}]
A, B, C, EMPTY = "com.a/x", "com.b/x", "com.c/x", "com.empty/x"
with_and_without_text = pytest.mark.parametrize("text", ["", "forecasts"])


@pytest.fixture
def catalog():
    def build_official_meta(year):
        return {"status": "active", "publishedAt": f"{year}-01-01T00:00:00Z"}

    big, small = (tool | {"inputSchema": {}} for tool in (build_tool("big", "word " * 300), {"name": "small"}))
    import_test_records(
        build_record(A, category="finance", tools=[big], official=build_official_meta(2025)),
        build_record(B, category="finance", url=None, packages=NPM, tools=[small], official=build_official_meta(2024)),
        build_record(C, category="travel", packages=NPM, official=build_official_meta(2026)),
        build_record(EMPTY, url=None),
    )
    set_server_fields(A, status="up", auth="none", uptime=90.0, popularity=1, prompt_count=1, resource_count=1)
    set_server_fields(B, popularity=9, prompt_count=1)
    set_server_fields(C, status="auth_required", auth="oauth", uptime=99.5)


def parse_query_string(text, parameters):
    return Query.parse(QueryDict(f"q={text}&{parameters}"))


@with_and_without_text
@pytest.mark.parametrize(
    ("parameters", "names"),
    [
        ("", {A, B, C}),
        ("category=Finance", {A, B}),
        ("category=finance,travel&where=local", {B, C}),
        ("status=up&status=auth_required", {A, C}),
        ("status=unknown", {B, EMPTY}),
        ("status=all", {A, B, C, EMPTY}),
        ("where=none", {EMPTY}),
        ("auth=required", {C}),
        ("package=npm", {B, C}),
        ("has=prompts", {A, B}),
        ("has=prompts,resources", {A}),
        ("max_tokens=100", {B}),
        ("namespace=COM.a", {A}),
    ],
)
def test_filters_select_matching_servers(catalog, text, parameters, names):
    assert set(search_names(**vars(parse_query_string(text, parameters)))) == names


@with_and_without_text
@pytest.mark.parametrize(
    "other_filters", [{}, {"category": ("finance",)}, {"package": ("npm",), "status": ("unknown",)}]
)
def test_facet_count_equals_result_count_of_filter(catalog, text, other_filters):
    counts = search_servers(Query(text, other_filters)).facet_counts
    for name, values in FILTERS.items():
        for value in values:
            assert counts[name].get(value, 0) == search_servers(Query(text, other_filters | {name: (value,)})).count, (
                name,
                value,
            )


@with_and_without_text
@pytest.mark.parametrize(
    ("sort", "names"),
    [
        ("popularity", [B, A, C]),
        ("newest", [C, A, B]),
        ("uptime", [C, A, B]),
        ("tokens", [B, A, C]),
        ("added", [A, B, C]),
    ],
)
def test_sort_orders_results(catalog, text, sort, names):
    assert search_names(text, sort=sort) == names


@with_and_without_text
def test_server_down_for_one_day_is_excluded_until_recovery(catalog, text):
    set_server_fields(A, status="down")
    assert A in search_names(text)
    with time_machine.travel(timezone.now() + timedelta(hours=25)):
        assert A not in search_names(text)
        assert search_servers(Query(text)).unavailable_count == 2
        assert search_names(text, filters={"status": ("down",)}) == [A]
        set_server_fields(A, status="up")
        assert A in search_names(text)


@with_and_without_text
@pytest.mark.parametrize("sort", SORTS)
def test_offset_and_cursor_pages_cover_all_results(text, sort):
    import_test_records(*(build_record(f"com.s{n % 3}/x{n}") for n in range(11)))
    all_hits = search_servers(Query(text, sort=sort)).hits
    by_offset = [
        hit for start in (0, 4, 8, 12) for hit in search_servers(Query(text, sort=sort, limit=4, offset=start)).hits
    ]
    page = search_servers(Query(text, sort=sort, limit=4))
    by_cursor = page.hits
    while page.next_cursor:
        page = search_servers(Query(text, sort=sort, limit=4, cursor=page.next_cursor))
        by_cursor += page.hits
    assert len(set(all_hits)) == 11
    assert by_offset == by_cursor == all_hits


def test_cursor_is_stable_if_earlier_result_is_removed(catalog):
    first = search_servers(Query(sort="added", limit=1))
    set_server_fields(A, is_visible=False)
    assert search_names(sort="added", cursor=first.next_cursor) == [B, C]


@pytest.mark.parametrize(
    "parameters", ["category=nope", "sort=best", "limit=0", "limit=x", "offset=-1", "max_tokens=²", "cursor=x"]
)
def test_invalid_query_error_names_parameter(parameters):
    with pytest.raises(InvalidQueryError, match=parameters.partition("=")[0]):
        search_servers(parse_query_string("", parameters))


def test_empty_catalog_returns_no_results():
    assert search_names() == search_names("weather") == []
