import pytest

from registry.catalog.models import Server
from tests.support.catalog import build_document, import_test_records

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    "source",
    [
        ("|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250 + "\n") * 2,
        f"[a]: http://a.example/{'b' * 5000}\n\n" + "[a] " * 1000,
        f"<p><a href='{'b' * 5000}'>" + "<p>a" * 1000,
    ],
    ids=["sparse tables", "repeated reference", "unclosed link"],
)
def test_readme_page_size_is_bounded(client, source):
    import_test_records({"server": build_document(), "_meta": {"local.plaza/catalog": {"readme": source}}})
    assert len(client.get("/servers/com.example/weather/readme").content) < 100_000
    assert Server.objects.get().readme == source


def test_readme_page_keeps_deeply_nested_text(client):
    source = "".join(f"{'  ' * depth}- item{depth}\n" for depth in range(15))
    import_test_records({"server": build_document(), "_meta": {"local.plaza/catalog": {"readme": source}}})
    assert "item14" in client.get("/servers/com.example/weather/readme").text
