import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.search import names
from registry.search.tokenizer import get_index_terms, get_query_terms


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("getUserProfile", "user profiles"),
        ("list_s3_buckets", "S3 bucket"),
        ("parseHTTPResponse", "http"),
        ("PostgreSQL", "postgresql"),
        ("Café", "cafe"),
        ("ＰＤＦ", "pdf"),
        ("Compiles C++.", "c++"),
        ("查询数据库的表", "数据库"),
        ("查詢資料庫", "数据库"),
        ("天气预报", "天氣"),
        ("天气预报", "weather"),
    ],
)
def test_index_terms_include_all_query_terms(text, query):
    assert get_query_terms(query)
    assert set(get_query_terms(query)) <= set(get_index_terms(text).split())


@pytest.mark.parametrize(("text", "query"), [("SEC filings", "files"), ("C#", "C++"), ("stock market", "marketing")])
def test_unrelated_words_share_no_term(text, query):
    assert not set(get_query_terms(query)) & set(get_index_terms(text).split())


@given(st.text(st.characters()))
def test_query_terms_contain_no_whitespace(text):
    assert all(term.split() == [term] for term in get_query_terms(text))


@pytest.mark.parametrize(
    ("name", "publisher", "is_tenant"),
    [
        ("com.acme/mcp", "acme", False),
        ("com.acme.mcp/docs", "acme", False),
        ("io.github.Acme/weather", "acme", False),
        ("uk.co.acme/mcp", "acme", False),
        ("com.squatter.acme/mcp", "squatter", True),
    ],
)
def test_publisher_is_verified_part_of_namespace(name, publisher, is_tenant):
    assert (names.get_publisher(name), names.is_tenant_subdomain(name)) == (publisher, is_tenant)
